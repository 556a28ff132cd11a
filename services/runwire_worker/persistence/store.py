"""LangGraph's store on JetStream. All threads and agents share it, so it is not fenced."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from langgraph.store.base import (
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from runwire.bus.jetstream import Bus
from runwire.bus.values import Values

# This many levels of a namespace are subject tokens, which narrows a search to its prefix.
_LEVELS = 8


class _Item(msgspec.Struct, frozen=True):
    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


_decode = msgspec.json.Decoder(_Item).decode


class JetStreamStore(AsyncBatchedBaseStore):
    def __init__(self, bus: Bus) -> None:
        super().__init__()
        self._names = bus.names
        self._values = Values(bus, "store")

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return [await self._run(op) for op in ops]

    async def _run(self, op: Op) -> Result:
        match op:
            case GetOp():
                item = await self._get(op)
                return Item(**msgspec.structs.asdict(item)) if item else None
            case PutOp():
                await self._put(op)
                return None
            case SearchOp():
                return await self._search(op)
            case ListNamespacesOp():
                return _in_memory(await self._under(())).batch([op])[0]

    def _subject(self, op: GetOp | PutOp) -> str:
        whole = msgspec.json.encode([op.namespace, op.key]).decode()
        return self._names.subject("store", *op.namespace[:_LEVELS], whole)

    async def _get(self, op: GetOp | PutOp) -> _Item | None:
        value = await self._values.get(self._subject(op))
        return None if value is None else _decode(value)

    async def _put(self, op: PutOp) -> None:
        if op.value is None:
            return await self._values.delete(self._subject(op))
        old, now = await self._get(op), datetime.now(UTC)
        item = _Item(op.namespace, op.key, dict(op.value), old.created_at if old else now, now)
        return await self._values.put(self._subject(op), msgspec.json.encode(item))

    async def _under(self, prefix: tuple[str, ...]) -> list[_Item]:
        values = await self._values.find(self._names.under("store", *prefix[:_LEVELS]))
        return sorted(map(_decode, values), key=lambda item: (item.namespace, item.key))

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        items = {
            (item.namespace, item.key): item for item in await self._under(op.namespace_prefix)
        }
        found = _in_memory(items.values()).search(
            op.namespace_prefix, filter=op.filter, limit=op.limit, offset=op.offset
        )
        return [SearchItem(**msgspec.structs.asdict(items[f.namespace, f.key])) for f in found]


def _in_memory(items: Iterable[_Item]) -> InMemoryStore:
    """LangGraph's own store does the filtering and paging, so that the rules are the same."""
    store = InMemoryStore()
    store.batch(PutOp(item.namespace, item.key, item.value) for item in items)
    return store

"""LangGraph's store on JetStream. All threads and agents share it, so it is not fenced."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore

from runwire.nats.key_value import KeyValue
from runwire.storage.bus import Bus

# This many levels of a namespace are subject tokens, which narrows a search to its prefix.
_LEVELS = 8

log = logging.getLogger("runwire.worker")


class _Item(msgspec.Struct, frozen=True):
    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime


_decode = msgspec.json.Decoder(_Item).decode


class JetStreamStore(BaseStore):
    """Each caller's operations run by themselves, so that one that fails affects no other."""

    # A `ttl` is accepted with a warning, so that code written for another store still runs.
    supports_ttl = True
    _warned_of_ttl = False

    def __init__(self, bus: Bus) -> None:
        self._loop = asyncio.get_running_loop()
        self._subjects = bus.subjects
        self._values = KeyValue(bus, "store")

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        with suppress(RuntimeError):
            if asyncio.get_running_loop() is self._loop:
                raise asyncio.InvalidStateError(
                    "A synchronous call to the store would block the worker's event loop."
                    " In async code, use `await store.aget(...)`, `aput` or `asearch`."
                )
        return asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop).result()

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop)
            )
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
        return self._subjects.of("store", *op.namespace[:_LEVELS], whole)

    async def _get(self, op: GetOp | PutOp) -> _Item | None:
        value = await self._values.get(self._subject(op))
        return None if value is None else _decode(value)

    async def _put(self, op: PutOp) -> None:
        if op.value is None:
            return await self._values.delete(self._subject(op))
        if op.ttl is not None and not self._warned_of_ttl:
            self._warned_of_ttl = True
            log.warning(
                "The store on JetStream keeps items until they are deleted, and ignores `ttl`"
            )
        old, now = await self._get(op), datetime.now(UTC)
        item = _Item(op.namespace, op.key, dict(op.value), old.created_at if old else now, now)
        return await self._values.put(self._subject(op), msgspec.json.encode(item))

    async def _under(self, prefix: tuple[str, ...]) -> list[_Item]:
        values = await self._values.find(self._subjects.under("store", *prefix[:_LEVELS]))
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

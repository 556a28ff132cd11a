"""The store's operations."""

import asyncio
import copy
import itertools
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from cachetools import LRUCache
from langchain_core.embeddings import Embeddings
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    ensure_embeddings,
    get_text_at_path,
)
from msgspec.structs import replace

from runwire.nats.connection import StoreFull
from runwire.nats.journal import Journal, format_of
from runwire.nats.key_value import KeyValue
from runwire.storage.bus import Bus
from runwire.tasks import Tasks, run_from_thread
from runwire_worker.persistence.store.expiry import sweep_forever
from runwire_worker.persistence.store.filters import list_namespaces, literal_prefix
from runwire_worker.persistence.store.items import (
    LEVELS,
    StoredItem,
    decode_item,
    encode_item,
    headers_of,
    subject_of,
)
from runwire_worker.persistence.store.mirror import MIRROR_BYTES, Mirror, NamespaceMirror
from runwire_worker.persistence.store.search import search
from runwire_worker.persistence.store.vectors import pack_vector

_SWEEP_MINUTES = 5
# A read renews an item only once this share of its time to live has passed, to save writes.
_RENEW_AFTER = 0.01


class JetStreamStore(BaseStore):
    """Each caller's operations run by themselves, so that one that fails affects no other."""

    supports_ttl = True

    def __init__(self, bus: Bus) -> None:
        self._loop = asyncio.get_running_loop()
        self._bus = bus
        self._values = KeyValue(bus, "store")
        self._mirrors: LRUCache[tuple[type[Mirror], tuple[str, ...]], Mirror]
        self._mirrors = LRUCache(MIRROR_BYTES, lambda mirror: mirror.size)
        self._sweeper = Tasks()
        self._embeddings: Embeddings | None = None
        self._fields: list[str] = []

    def configured(self, index: IndexConfig | None, ttl: TTLConfig | None) -> "JetStreamStore":
        """The same items, with a project's settings for search by meaning and for expiry."""
        store = copy.copy(self)
        store.ttl_config = ttl
        if index:
            store._embeddings = ensure_embeddings(index.get("embed"))
            store._fields = index.get("fields") or ["$"]
        if ttl:
            store.start_sweeping()
        return store

    async def close(self) -> None:
        await self._sweeper.cancel()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run_from_thread(self._loop, lambda: self.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        if asyncio.get_running_loop() is not self._loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop)
            )
        return [await self._run(op) for op in ops]

    async def has_items_before(self, stored_format: int) -> bool:
        """Whether any item was last written in an earlier format. The oldest one shows that."""
        oldest = await Journal.of_stream(self._bus, "store").next(0)
        return oldest is not None and format_of(oldest) < stored_format

    async def copy_item(self, item: Item, namespace: tuple[str, ...]) -> None:
        """Store an item under a namespace too, with its times, its expiry and its vectors.

        With the item's own namespace, that only renews its format.
        """
        if stored := await self._get(GetOp(item.namespace, item.key)):
            moved = replace(stored, namespace=namespace)
            subject, data = self._subject(moved), encode_item(moved)
            if moved == stored:
                await self._values.swap(subject, data, data, headers_of(moved))
            else:
                await self._values.create(subject, data, headers_of(moved))

    async def import_item(self, item: Item) -> bool:
        """Store an item from elsewhere with its own times. False if this store's is as new."""
        op = PutOp(
            item.namespace, item.key, item.value, ttl=(self.ttl_config or {}).get("default_ttl")
        )
        if (old := await self._get(op)) and old.updated_at >= item.updated_at:
            return False
        await self._put(op, (item.created_at, item.updated_at))
        return True

    async def put_if_unchanged(self, op: PutOp, updated_at: datetime) -> bool:
        """Store a value in one step with the check that its item was last written at that time."""
        vectors, subject = await self._embed(op), self._subject(op)
        while (stored := await self._values.get(subject)) is not None:
            old = decode_item(stored)
            if old.updated_at != updated_at or not old.is_live(time.time()):
                break
            item, data = await self._admitted(op, vectors, old)
            if await self._values.swap(subject, stored, data, headers_of(item)):
                return True
            await asyncio.sleep(0.01)  # A read has renewed it, or a write is under way.
        return False

    async def delete_expired(self, prefix: tuple[str, ...]) -> None:
        """Overwrite those under a prefix, which no search finds, ahead of the next sweep."""
        mirror = await self._mirror(NamespaceMirror, prefix)
        for held in list(mirror.held.values()):
            if held.item.namespace[: len(prefix)] == prefix and not held.item.is_live(time.time()):
                journal = Journal(self._bus, "store", held.subject)
                await journal.overwrite_each(await journal.seqs_before(held.seq + 1))

    async def _run(self, op: Op) -> Result:
        match op:
            case GetOp():
                item = await self._get(op)
                if item and op.refresh_ttl:
                    await self._renew(item)
                return item.to_item() if item else None
            case PutOp():
                await self._put(op)
                return None
            case SearchOp():
                return await self._search(op)
            case ListNamespacesOp():
                mirror = await self._mirror(NamespaceMirror, literal_prefix(op))
                items, now = mirror.held.values(), time.time()
                return list_namespaces((h.item.namespace for h in items if h.item.is_live(now)), op)

    def _subject(self, named: GetOp | PutOp | StoredItem) -> str:
        return subject_of(self._bus.subjects, named.namespace, named.key)

    async def _get(self, op: GetOp | PutOp | StoredItem) -> StoredItem | None:
        value = await self._values.get(self._subject(op))
        item = None if value is None else decode_item(value)
        return item if item and item.is_live(time.time()) else None

    async def _put(self, op: PutOp, times: tuple[datetime, datetime] | None = None) -> None:
        subject = self._subject(op)
        if op.value is None:
            await self._values.delete(subject)
            lengths = range(min(len(op.namespace), LEVELS) + 1)
            for kind, length in itertools.product((Mirror, NamespaceMirror), lengths):
                if mirror := self._mirrors.get((kind, op.namespace[:length])):
                    mirror.forget(subject)
            return
        vectors = await self._embed(op)
        item, data = await self._admitted(op, vectors, await self._get(op), times)
        await self._values.put(subject, data, headers_of(item))

    async def _admitted(
        self,
        op: PutOp,
        vectors: list[bytes],
        old: StoredItem | None,
        times: tuple[datetime, datetime] | None = None,
    ) -> tuple[StoredItem, bytes]:
        """The item that a write stores and its bytes, if there is room for those."""
        now, value = datetime.now(UTC), dict(op.value or {})
        created, updated = times or (old.created_at if old else now, now)
        item = StoredItem(op.namespace, op.key, value, created, updated, vectors=vectors)
        if op.ttl is not None:
            item = replace(item, ttl=op.ttl * 60, expires_at=time.time() + op.ttl * 60)
        await self._bus.capacity.admit_item(len(data := encode_item(item)))
        return item, data

    async def _embed(self, op: PutOp) -> list[bytes]:
        if self._embeddings is None or op.index is False:
            return []
        paths = self._fields if op.index is None else op.index
        texts = [text for path in paths for text in get_text_at_path(op.value, path)]
        return (
            list(map(pack_vector, await self._embeddings.aembed_documents(texts))) if texts else []
        )

    async def _search(self, op: SearchOp) -> list[SearchItem]:
        query = None
        if op.query and self._embeddings:
            query = list(await self._embeddings.aembed_query(op.query))
        mirror = await self._mirror(Mirror, op.namespace_prefix)
        matches = await search(mirror, op, query, time.time(), self._get)
        for item, _ in matches if op.refresh_ttl else ():
            await self._renew(item)
        return [item.to_result(score) for item, score in matches]

    async def _renew(self, item: StoredItem) -> None:
        """Start an item's time to live again, unless someone has written it meanwhile."""
        if item.ttl is None or item.expires_at is None:
            return
        if (expires_at := time.time() + item.ttl) - item.expires_at > item.ttl * _RENEW_AFTER:
            old, new = encode_item(item), replace(item, expires_at=expires_at)
            with suppress(StoreFull):  # A read must work all the same.
                await self._values.swap(self._subject(item), old, encode_item(new), headers_of(new))

    async def _mirror(self, kind: type[Mirror], prefix: tuple[str, ...]) -> Mirror:
        key = kind, tuple(prefix[:LEVELS])
        mirror = self._mirrors.get(key)
        if mirror is None:
            mirror = self._mirrors[key] = kind(self._bus, key[1])
        try:
            await mirror.update()
        finally:
            self._mirrors[key] = mirror  # The cache notes a size only when an entry is set.
        return mirror

    def start_sweeping(self) -> None:
        """The first call sets the interval. An item can have a `ttl` in a project that has none."""
        if not len(self._sweeper):
            minutes = (self.ttl_config or {}).get("sweep_interval_minutes") or _SWEEP_MINUTES
            self._sweeper.start_loop(
                "expire store items", partial(sweep_forever, self._bus, minutes * 60)
            )

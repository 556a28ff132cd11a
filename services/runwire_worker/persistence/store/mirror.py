"""A worker's copy of the items under one namespace prefix, so that a search reads only what is new.

The rules:

1. Before each use, the copy reads the messages that were added since its last one. So a search sees
   every write that was finished before it began, on any worker.
2. A deletion adds no message. But the stream's last sequence less its count of messages is the
   number ever removed. If that has moved, the subjects under the prefix are counted, and if there
   are fewer than in the copy, they are listed.
3. After a reconnect the copy starts afresh. NATS may have come back from a backup, and that can
   also bring back deleted items.
4. Past `_VALUE_BYTES` it holds items without their values, and a search reads those that it needs.
"""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from runwire.nats.journal import Assembler, Journal, StoredMessage
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus
from runwire_worker.persistence.store.items import (
    EXPIRES_HEADER,
    LEVELS,
    StoredItem,
    decode_item,
    namespace_of,
)
from runwire_worker.persistence.store.vectors import VectorTable

# What an item takes in memory, for each byte that it takes in NATS, and on top of that.
_GROWTH, _OVERHEAD = 2, 1024
_VALUE_BYTES = 256 << 20
MIRROR_BYTES = 512 << 20


class Held(NamedTuple):
    item: StoredItem
    subject: str
    seq: int
    size: int
    stored_size: int = 0
    has_value: bool = True


class Mirror:
    _reads_bodies = True

    def __init__(self, bus: Bus, prefix: tuple[str, ...]) -> None:
        self._journal = Journal(bus, "store", bus.subjects.under("store", *prefix))
        self._updating = asyncio.Lock()
        self._tail = Tail(self._journal, self._take, self._start_over, bodies=self._reads_bodies)
        self._empty()

    def _empty(self) -> None:
        self.held: dict[str, Held] = {}
        self.size = _OVERHEAD
        self.has_expiring = False
        self._removed = self._stale_rows = 0
        self._assemblers: defaultdict[str, Assembler] = defaultdict(Assembler)
        self._sorted: list[Held] | None = None
        self._vectors: VectorTable | None = None

    def newest_first(self) -> list[Held]:
        if self._sorted is None:
            entries = reversed(self.held.values())
            self._sorted = sorted(entries, key=lambda entry: entry.item.updated_at, reverse=True)
        return self._sorted

    def vectors(self, dims: int) -> VectorTable:
        table = self._vectors
        if table is None or table.dims != dims or self._stale_rows > len(table) // 2:
            self._vectors, self._stale_rows = (table := VectorTable(dims)), 0
            for subject, entry in self.held.items():
                table.add(subject, entry.seq, entry.item.vectors)
        return table

    def forget(self, subject: str) -> None:
        if old := self.held.pop(subject, None):
            self.size -= old.size
            self._sorted, self._stale_rows = None, self._stale_rows + len(old.item.vectors)

    async def update(self) -> None:
        async with self._updating:
            state = await self._journal.stream_state()
            if self._tail.needs_check or state["last_seq"] < self._tail.seq:
                self._tail.start_again()
                self._empty()
            removed, had_items = state["last_seq"] - state["messages"], bool(self.held)
            count = (
                await self._journal.count_subjects()
                if had_items and removed != self._removed
                else None
            )
            await self._tail.catch_up(state["last_seq"])
            # An item that came after the count makes the copy look too large. That costs a listing.
            if count is not None and count != len(self.held):
                for subject in self.held.keys() - await self._journal.subjects():
                    self.forget(subject)
            self._removed = removed

    async def _take(self, page: list[StoredMessage]) -> None:
        for stored in page:
            if entry := self._assemblers[stored.subject].feed(stored):
                del self._assemblers[stored.subject]
                item, size = decode_item(entry.data), len(entry.data) * _GROWTH + _OVERHEAD
                if not (has_value := self.size + size <= _VALUE_BYTES):
                    item = replace(item, value={})
                    size = sum(map(len, item.vectors)) * _GROWTH + _OVERHEAD
                self._hold(Held(item, stored.subject, entry.seq, size, len(entry.data), has_value))

    async def _start_over(self) -> None:
        self._empty()

    def _hold(self, entry: Held) -> None:
        self.forget(subject := entry.subject)
        if self.size + entry.size > MIRROR_BYTES:
            raise ValueError(
                f"The items under this prefix need over {MIRROR_BYTES} bytes of memory, even"
                " without their values. Give a longer prefix."
            )
        self.held[subject], self.size, self._sorted = entry, self.size + entry.size, None
        self.has_expiring |= entry.item.expires_at is not None
        if self._vectors is not None:
            self._vectors.add(subject, entry.seq, entry.item.vectors)


class NamespaceMirror(Mirror):
    """Holds only each item's namespace and expiry, which it takes from subjects and headers."""

    _reads_bodies = False
    _ITEM_SIZE = 400
    _NO_TIME = datetime.fromtimestamp(0, UTC)

    async def _take(self, page: list[StoredMessage]) -> None:
        known: dict[str, tuple[str, ...]] = {}
        for stored in page:
            if stored.unfinished:
                continue
            # Under `LEVELS`, all items whose subjects begin alike are in one namespace.
            start = stored.subject.rpartition(".")[0]
            namespace = namespace_of(stored) or known.get(start) or await self._read(stored)
            if namespace is None:
                continue
            if len(namespace) < LEVELS:
                known[start] = namespace
            expires = stored.headers.get(EXPIRES_HEADER)
            times = self._NO_TIME, self._NO_TIME
            item = StoredItem(namespace, "", {}, *times, expires_at=float(expires or "inf"))
            self._hold(Held(item, stored.subject, stored.seq, self._ITEM_SIZE, has_value=False))

    async def _read(self, stored: StoredMessage) -> tuple[str, ...] | None:
        """0.2.0 wrote no header for the namespace. None if the item has gone."""
        last_piece = await self._journal.at(stored.seq)
        entry = last_piece and await self._journal.whole(last_piece)
        return decode_item(entry.data).namespace if entry else None

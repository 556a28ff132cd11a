"""A worker's copy of the items under one namespace prefix, so that a search reads only what is new.

The rules:

1. Before each use, the copy reads the messages that were added since its last one. So a search sees
   every write that was finished before it began, on any worker.
2. A deletion adds no message. But the stream's last sequence less its count of messages is the
   number ever removed. If that has moved, the subjects under the prefix are counted, and if there
   are fewer than in the copy, they are listed.
3. After a reconnect the copy starts afresh. NATS may have come back from a backup, and that can
   also bring back deleted items.
"""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from runwire.nats.journal import Assembler, Journal, StoredMessage
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus
from runwire_worker.persistence.store.items import StoredItem, decode_item
from runwire_worker.persistence.store.vectors import VectorTable

# What an item takes in memory, for each byte that it takes in NATS, and on top of that.
_GROWTH, _OVERHEAD = 2, 1024


class Held(NamedTuple):
    item: StoredItem
    seq: int
    size: int


class Mirror:
    def __init__(self, bus: Bus, prefix: tuple[str, ...]) -> None:
        self._journal = Journal(bus, "store", bus.subjects.under("store", *prefix))
        self._updating = asyncio.Lock()
        self._tail = Tail(self._journal, self._take, self._start_over)
        self._empty()

    def _empty(self) -> None:
        self.held: dict[str, Held] = {}
        self.size = _OVERHEAD
        self.has_expiring = False
        self._removed = self._stale_rows = 0
        self._assemblers: defaultdict[str, Assembler] = defaultdict(Assembler)
        self._sorted: list[StoredItem] | None = None
        self._vectors: VectorTable | None = None

    def newest_first(self) -> list[StoredItem]:
        if self._sorted is None:
            items = (entry.item for entry in reversed(self.held.values()))
            self._sorted = sorted(items, key=lambda item: item.updated_at, reverse=True)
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
                size = len(entry.data) * _GROWTH + _OVERHEAD
                self._hold(stored.subject, Held(decode_item(entry.data), entry.seq, size))

    async def _start_over(self) -> None:
        self._empty()

    def _hold(self, subject: str, entry: Held) -> None:
        self.forget(subject)
        self.held[subject], self.size, self._sorted = entry, self.size + entry.size, None
        self.has_expiring |= entry.item.expires_at is not None
        if self._vectors is not None:
            self._vectors.add(subject, entry.seq, entry.item.vectors)

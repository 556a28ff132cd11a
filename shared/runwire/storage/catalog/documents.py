"""Small JSON documents that edges change by compare-and-swap: assistants and crons, for example.

Each has a subject, whose last write is its value. An empty write says that it is deleted, so a
process keeps its copy of all of them current by reading only what is new.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from runwire.errors import Refusal
from runwire.nats.journal import Assembler, Conflict, Journal, StoredMessage
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus
from runwire.storage.room import making_room

Document = TypeVar("Document")

# Such a change, as to a cron's next time, is stored even if the store is nearly full.
_SMALL_CHANGE = 256
# Each edge holds all documents in memory.
_MOST_BYTES = 256 << 20


class Documents(Generic[Document]):
    def __init__(
        self,
        bus: Bus,
        kind: str,
        shape: type[Document],
        *,
        is_vital: bool = False,
        is_private: bool = False,
    ) -> None:
        """A document that `is_vital` is stored even if the store is nearly full.

        A delete overwrites the last value on disk. With `is_private`, so does each change.
        """
        self._is_vital, self._is_private = is_vital, is_private
        self.changed: Callable[[Document], None] = lambda _: None
        """Called with each value that is read into the copy."""
        self._bus, self._kind = bus, kind
        self._decode = msgspec.json.Decoder(shape).decode
        self._all = Journal.of_stream(bus, kind)
        self._copy: dict[str, Document] = {}
        self._tail = Tail(self._all, self._take, self._start_over)
        self._reading = asyncio.Lock()

    async def get(self, key: str) -> Document | None:
        return (await self._current(key))[1]

    async def change(
        self, key: str, decide: Callable[[Document | None], Document | None]
    ) -> Document | None:
        """Store what `decide` makes of the current value. None deletes it."""
        journal = self._journal(key)
        while True:
            seq, old = await self._current(key)
            if (new := decide(old)) == old:
                return new
            with suppress(Conflict):
                await self._store(journal, seq, old, new)
                if seq and (new is None or self._is_private):
                    await journal.overwrite_each(await journal.seqs_before(seq + 1))
                elif seq:
                    await journal.purge(before=seq + 1)
                return new

    async def all(self) -> Collection[Document]:
        async with self._reading:
            await self._tail.catch_up(await self._all.last_seq())
        return self._copy.values()

    async def _store(
        self, journal: Journal, after: int, old: Document | None, new: Document | None
    ) -> None:
        if new is None:
            with making_room(self._bus):
                await journal.append(b"", after, {})
            return
        data = msgspec.json.encode(new)
        grows = len(data) > _SMALL_CHANGE + len(msgspec.json.encode(old)) or old is None
        if grows and not self._is_vital:
            await self._bus.capacity.admit_item(len(data))
            if (await self._all.stream_state())["bytes"] + len(data) > _MOST_BYTES:
                message = f"All {self._kind} together may take {_MOST_BYTES} bytes. Delete some."
                raise Refusal(413, "too_large", message)
        await journal.append(data, after, {})

    async def _take(self, page: list[StoredMessage]) -> None:
        for stored in page:
            if stored.unfinished or (entry := await self._all.whole(stored)) is None:
                continue
            if entry.data:
                self._copy[stored.subject] = value = self._decode(entry.data)
                self.changed(value)
            else:
                self._copy.pop(stored.subject, None)

    async def _start_over(self) -> None:
        self._copy = {}

    def _journal(self, key: str) -> Journal:
        return Journal(self._bus, self._kind, self._bus.subjects.of(self._kind, key))

    async def _current(self, key: str) -> tuple[int, Document | None]:
        messages = await self._journal(key).read(0)
        entries = [entry for entry in map(Assembler().feed, messages) if entry]
        value = self._decode(entries[-1].data) if entries and entries[-1].data else None
        return messages[-1].seq if messages else 0, value

"""Small JSON documents that edges change by compare-and-swap: assistants and crons.

Each has a subject, whose last write is its value. An empty write says that it is deleted, so a
process keeps its copy of all of them current by reading only what is new.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from runwire.nats.headers import FORMAT_HEADER
from runwire.nats.journal import Assembler, Conflict, Journal, StoredMessage
from runwire.storage.bus import Bus

Document = TypeVar("Document")


class Documents(Generic[Document]):
    def __init__(self, bus: Bus, kind: str, shape: type[Document]) -> None:
        self.changed: Callable[[Document], None] = lambda _: None
        """Called with each value that is read into the copy."""
        self._bus, self._kind = bus, kind
        self._decode = msgspec.json.Decoder(shape).decode
        self._all = Journal(bus, kind, bus.subjects.under(kind))
        self._held: dict[str, Document] = {}
        self._read = self._read_on = 0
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
                data = b"" if new is None else msgspec.json.encode(new)
                await journal.append(data, seq, {FORMAT_HEADER: "2"})
                if seq:
                    await journal.purge(before=seq + 1)
                return new

    async def all(self) -> Collection[Document]:
        async with self._reading:
            if self._read_on != self._bus.connects:
                self._held, self._read, self._read_on = {}, 0, self._bus.connects
            end = (await self._all.stream_state())["last_seq"]
            while self._read < end:
                page, more = await self._all.page(self._read, until=end)
                for stored in page:
                    await self._take(stored)
                self._read = max(page[-1].seq if page else 0, 0 if more else end)
        return self._held.values()

    async def _take(self, stored: StoredMessage) -> None:
        if stored.unfinished or (entry := await self._all.whole(stored)) is None:
            return
        if entry.data:
            self._held[stored.subject] = value = self._decode(entry.data)
            self.changed(value)
        else:
            self._held.pop(stored.subject, None)

    def _journal(self, key: str) -> Journal:
        return Journal(self._bus, self._kind, self._bus.subjects.of(self._kind, key))

    async def _current(self, key: str) -> tuple[int, Document | None]:
        messages = await self._journal(key).read(0)
        entries = [entry for entry in map(Assembler().feed, messages) if entry]
        value = self._decode(entries[-1].data) if entries and entries[-1].data else None
        return messages[-1].seq if messages else 0, value

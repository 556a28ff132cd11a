"""A key-value store in which each key is a subject. Unlike NATS KV, a value can have any size."""

import asyncio
import weakref
from collections import defaultdict
from contextlib import suppress

from runwire.nats.jetstream import JetStream
from runwire.nats.journal import Assembler, Conflict, Journal


class KeyValue:
    def __init__(self, bus: JetStream, kind: str) -> None:
        self._bus = bus
        self._kind = kind
        self._writing: weakref.WeakValueDictionary[str, asyncio.Lock] = (
            weakref.WeakValueDictionary()
        )

    async def put(self, subject: str, value: bytes, headers: dict[str, str] | None = None) -> None:
        async with self._writing.setdefault(subject, asyncio.Lock()):
            await Journal(self._bus, self._kind, subject).replace(value, headers or {})

    async def swap(self, subject: str, old: bytes, new: bytes, headers: dict[str, str]) -> bool:
        """Replace a value if it is still `old`. Return whether it was."""
        journal, assembler = Journal(self._bus, self._kind, subject), Assembler()
        stored = await journal.read(0)
        whole = list(filter(None, map(assembler.feed, stored)))
        if not whole or whole[-1].data != old:
            return False
        last = stored[-1]
        if last.unfinished and await journal.is_followed(last.seq):
            return False
        with suppress(Conflict):
            await journal.append(new, last.seq, headers)
            await journal.purge(before=last.seq + 1)
            return True
        return False

    async def delete(self, subject: str) -> None:
        await Journal(self._bus, self._kind, subject).clear()

    async def create(
        self, subject: str, value: bytes, headers: dict[str, str] | None = None
    ) -> bytes:
        """Store a value unless the subject has one, and return the value that it then has."""
        while (stored := await self.get(subject)) is None:
            with suppress(Conflict):
                await Journal(self._bus, self._kind, subject).append(value, 0, headers or {})
        return stored

    async def get(self, subject: str) -> bytes | None:
        return next(iter(await self.find(subject)), None)

    async def find(self, pattern: str) -> list[bytes]:
        """The values of all subjects that match, oldest first."""
        assemblers: dict[str, Assembler] = defaultdict(Assembler)
        values: dict[str, bytes] = {}
        for stored in await Journal(self._bus, self._kind, pattern).read(0):
            if entry := assemblers[stored.subject].feed(stored):
                values[stored.subject] = entry.data
        return list(values.values())

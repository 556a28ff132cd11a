"""Removes the checkpoints of a copy whose edge died before it had created the new thread.

The rules:

1. An edge stores a note before it copies any checkpoint, and renews the note as it goes.
2. It renews the note once more just before it creates the thread. If that fails, it gives up.
3. Any edge that finds an old note appends to it, which makes rule 2 fail. It then removes the
   checkpoints, unless the thread exists, and last the note.
"""

import time
from contextlib import suppress

import msgspec

from runwire.nats.journal import Conflict, Journal
from runwire.storage.bus import Bus
from runwire.storage.room import making_room
from runwire.storage.threads.summary import summary_of

# No agent's name is stored as this token.
_NOTES = "~copying"
_RENEW_EVERY = 3.0
_ABANDONED_AFTER = 15.0
_SWEEP_EVERY = 10.0


class _Note(msgspec.Struct, frozen=True):
    agent: str
    thread_id: str
    incarnation: str
    at: float


def _journal(bus: Bus, incarnation: str) -> Journal:
    return Journal(bus, "checkpoints", f"{bus.subjects.of('checkpoints')}.{_NOTES}.{incarnation}")


class CopyNote:
    def __init__(self, bus: Bus, agent: str, thread_id: str, incarnation: str) -> None:
        self._bus = bus
        self._note = _Note(agent, thread_id, incarnation, at=0)
        self._journal = _journal(bus, incarnation)
        self._seq = 0

    async def keep_fresh(self) -> None:
        if time.time() > self._note.at + _RENEW_EVERY:
            await self.renew()

    async def renew(self) -> None:
        """Raises `Conflict` if another edge has taken the copy for abandoned."""
        self._note = msgspec.structs.replace(self._note, at=time.time())
        self._seq = await self._journal.append(msgspec.json.encode(self._note), self._seq, {})

    async def settle(self) -> None:
        """Call it once the thread is known to be created, or never to be."""
        await _settle(self._bus, self._note)


async def sweep_copies_forever(bus: Bus) -> None:
    async def sweep() -> float:
        for subject in await _journal(bus, "*").subjects():
            journal = Journal(bus, "checkpoints", subject)
            last = await journal.last()
            note = last and msgspec.json.decode(last.data, type=_Note)
            if last and note and time.time() > note.at + _ABANDONED_AFTER:
                with suppress(Conflict), making_room(bus):
                    await journal.append(last.data, last.seq, {})
                    await _settle(bus, note)
        return _SWEEP_EVERY

    await bus.repeat(sweep)


async def _settle(bus: Bus, note: _Note) -> None:
    record = await bus.thread_log(note.agent, note.thread_id).last()
    if record is None or summary_of(record).incarnation != note.incarnation:
        await bus.journal("checkpoints", note.agent, note.thread_id, note.incarnation).clear()
    await _journal(bus, note.incarnation).clear()

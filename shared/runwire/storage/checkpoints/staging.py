"""Checkpoints that are written before the record of the thread log that puts them to use.

A copy, a restore, an import and a pruning each write under a new key. If the writer dies before its
record, nothing refers to that key. So:

1. It stores a note before any checkpoint, and renews the note as it goes.
2. It renews the note once more just before it stores the record. If that fails, it gives up.
3. Any edge that finds an old note appends to it, which makes rule 2 fail. It then removes the
   checkpoints, unless the thread uses them, and last the note.
"""

import secrets
import time
from contextlib import suppress

import msgspec

from runwire.nats.headers import EPOCH_HEADER, KEY_HEADER
from runwire.nats.journal import Conflict, Journal
from runwire.storage.bus import Bus
from runwire.storage.room import making_room
from runwire.storage.threads.log import Decision, ThreadLog

# No agent's name is stored as this token.
_NOTES = "~copying"
_RENEW_EVERY = 3.0
_ABANDONED_AFTER = 15.0
_SWEEP_EVERY = 10.0


class _Note(msgspec.Struct, frozen=True):
    agent: str
    thread_id: str
    key: str
    at: float


def _notes(bus: Bus, key: str) -> Journal:
    return Journal(bus, "checkpoints", f"{bus.subjects.of('checkpoints')}.{_NOTES}.{key}")


class Staging:
    """Its methods raise `Conflict` if an edge has taken it for abandoned."""

    def __init__(self, bus: Bus, agent: str, thread_id: str, key: str = "") -> None:
        self.key = key or secrets.token_hex(6)
        self.journal = bus.journal("checkpoints", agent, thread_id, self.key)
        self._bus = bus
        self._note = _Note(agent, thread_id, self.key, at=0)
        self._note_seq = self._seq = 0

    async def keep_fresh(self) -> None:
        if time.time() > self._note.at + _RENEW_EVERY:
            await self.renew()

    async def renew(self) -> None:
        self._note = msgspec.structs.replace(self._note, at=time.time())
        data = msgspec.json.encode(self._note)
        self._note_seq = await _notes(self._bus, self.key).append(data, self._note_seq, {})

    async def append(self, data: bytes) -> int:
        """Store a record of the checkpoint log, and return its sequence."""
        await self.keep_fresh()
        headers = {KEY_HEADER: self.key, EPOCH_HEADER: "0"}
        self._seq = await self.journal.append(data, self._seq, headers)
        return self._seq

    async def commit(self, log: ThreadLog, decide: Decision) -> bool:
        """Store the record that uses the checkpoints, or remove them if `decide` gives none."""
        if self._note_seq:
            await self.renew()
        is_used = await log.append(decide) is not None
        if self._note_seq:
            await _finish(self._bus, self._note, is_used=is_used)
        return is_used

    async def settle(self) -> None:
        """For a writer that does not use `commit`, once its record is stored or never will be."""
        await _settle(self._bus, self._note)


async def sweep_staged_forever(bus: Bus) -> None:
    async def sweep() -> float:
        for subject in await _notes(bus, "*").subjects():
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
    thread = await ThreadLog(bus, note.agent, note.thread_id).refresh()
    await _finish(bus, note, is_used=bool(thread.runs) and thread.checkpoint_key == note.key)


async def _finish(bus: Bus, note: _Note, *, is_used: bool) -> None:
    if not is_used:
        await bus.journal("checkpoints", note.agent, note.thread_id, note.key).clear()
    notes = _notes(bus, note.key)
    await notes.delete_each(await notes.all_seqs())

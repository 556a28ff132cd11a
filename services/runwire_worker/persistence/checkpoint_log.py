"""The checkpoint log: a thread's checkpoints, read from memory and written to one fenced subject.

The rules for rewinding:

1. The thread log is the truth. Each "ended" record names a sequence in this log.
2. Every run first returns to the sequence that its plan names. If this log has later records, a
   `Revert` record makes them void.
3. A run returns before it stores its first event, and never after.

This is enough because an edge, which can end a run but cannot reach its graph, only has to name an
older sequence. Edits, regenerations and rollbacks do the same. By rule 3, a worker that takes over
knows from the events whether the return was made. A LangGraph fork would not do: it replays the old
answer to an interrupt, and loses the results of parallel tools that had finished.
"""

import asyncio
import threading
from dataclasses import dataclass, field

from runwire.core.records import CheckpointPosition
from runwire.nats.fencing import Admit, Fenced, FencedWriter
from runwire.nats.journal import Assembler, Journal
from runwire.storage.checkpoints.index import (
    Change,
    CheckpointIndex,
    Revert,
    decode_changes,
    encode_changes,
)
from runwire_worker.persistence.checkpoint_snapshots import read_snapshot

# A task's writes wait this many seconds for the checkpoint that usually follows them.
_MERGE_WAIT = 0.005


@dataclass
class LoadedCheckpoints:
    """What a worker keeps of a thread's checkpoints from one run to the next."""

    index: CheckpointIndex = field(default_factory=CheckpointIndex)
    seq: int = 0
    size: int = 0

    @property
    def memory(self) -> int:
        """An estimate in bytes. Its fixed part limits the number of small threads in a cache."""
        return 4 * self.size + (128 << 10)


class CheckpointLog:
    """One owner's access. Changes that come together are stored in one write."""

    def __init__(
        self,
        journal: Journal,
        key: str,
        epoch: int,
        loaded: LoadedCheckpoints,
        admit: Admit | None = None,
    ) -> None:
        self.loaded = loaded
        self._journal = journal
        self._writer = FencedWriter(journal, key, epoch, loaded.seq, admit=admit)
        self._loop = asyncio.get_running_loop()
        self._waiting: list[Change] = []
        self._ordering = threading.Lock()
        """A change can refer to any applied before it, so changes are stored in that order."""
        self._next: asyncio.Task[None] | None = None
        self._last: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.failure: BaseException | None = None

    @property
    def index(self) -> CheckpointIndex:
        return self.loaded.index

    async def load(self, *, from_snapshot: bool = False) -> None:
        """Read the records that are not in memory yet."""
        loaded, assembler = self.loaded, Assembler()
        if from_snapshot and not loaded.seq and (snapshot := await read_snapshot(self._journal)):
            loaded.index, loaded.size = CheckpointIndex(snapshot[0]), snapshot[1]
            loaded.seq = self._writer.last = loaded.index.seq
        messages = await self._journal.read(loaded.seq)
        for last in messages[-1:]:
            self._writer.check(last)
        for stored in messages:
            entry = assembler.feed(stored)
            if entry and entry.data:
                changes = decode_changes(entry.data)
                for change in changes:
                    if self.index.needs_older_records(change):
                        await self.load_older()
                    self.index.apply(change)
                self._stored(entry.seq, changes, len(entry.data))
            loaded.seq = self._writer.last = stored.seq

    async def load_older(self) -> None:
        """Read the records that a snapshot stands for, if the index began with one."""
        if end := self.index.first_seq:
            messages = [stored for stored in await self._journal.read(0) if stored.seq <= end]
            entries = [entry for entry in map(Assembler().feed, messages) if entry and entry.data]
            if self.index.first_seq:
                self.index.prepend([(entry.seq, decode_changes(entry.data)) for entry in entries])
                self.loaded.size += sum(len(entry.data) for entry in entries)

    async def reaches(self, position: CheckpointPosition) -> bool:
        """Whether the log has a position. Otherwise NATS has lost its tail."""
        if not position.seq or position.checkpoint_id is None:
            return True
        if position.seq < self.index.first_seq:
            await self.load_older()
        return self.index.has(position.seq, position.checkpoint_id)

    async def save(self, change: Change) -> None:
        self._apply(change)
        await self.flush()

    def save_with_next(self, change: Change) -> None:
        """Save in one write with the next change, unless that is slow to come."""
        self._apply(change)
        self._timer = self._timer or self._loop.call_later(_MERGE_WAIT, self._start_write)

    def save_soon(self, change: Change) -> None:
        """Save without waiting. A sync caller that waited could block the loop that writes."""
        self._apply(change)
        self._loop.call_soon_threadsafe(self._start_write)

    async def flush(self) -> None:
        self._start_write()
        if self._last:
            # A write that has begun goes on when its caller is cancelled.
            await asyncio.shield(self._last)
        if self.failure:
            raise self.failure

    async def revert(self, seq: int) -> None:
        if seq < self.index.first_seq:
            await self.load_older()
        if seq != self.index.seq:
            await self.save(Revert(seq))

    def refuse_writes(self) -> None:
        """Store nothing more, whatever a tool that is still running does."""
        self.failure = self.failure or Fenced(self._journal.subject)

    def _apply(self, change: Change) -> None:
        if self.failure:
            raise self.failure
        with self._ordering:
            self.index.apply(change)
            self._waiting.append(change)

    def _start_write(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._waiting and self._next is None:
            self._next = self._last = asyncio.create_task(self._write(self._last))

    async def _write(self, previous: asyncio.Task[None] | None) -> None:
        if previous:
            await previous
        with self._ordering:
            changes, self._waiting, self._next = self._waiting, [], None
        if self.failure:
            return
        try:
            data = encode_changes(changes)
            await self._writer.write(data, {})
        except Exception as error:
            self.failure = error
        else:
            self._stored(self._writer.last, changes, len(data))

    def _stored(self, seq: int, changes: list[Change], size: int) -> None:
        with self._ordering:
            self.index.stored(seq, changes)
        self.loaded.seq = seq
        self.loaded.size += size

"""Removes and overwrites the stored data that a record of a thread's log has made needless.

| Record      | Makes needless                                                                    |
|-------------|-----------------------------------------------------------------------------------|
| "deleted"   | The records before it, and all data of their thread                               |
| "rewritten" | The same, but for the data that the rewritten thread still uses                   |
| "pruned"    | The checkpoints under the old key                                                 |

Any process may do this at any time, and more than once. The thread log says where the other data
is, so its records are removed last, and the newest of them first.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field

from runwire.core.formats import decode_record
from runwire.core.records import Accepted, Imported, Pruned, Record, Rewritten, records_in
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT, Thread, thread_from
from runwire.nats.headers import KEY_HEADER
from runwire.nats.journal import Assembler, Journal, StoredMessage, format_of
from runwire.storage.bus import Bus
from runwire.storage.diagnostics.journals import FAILURES, PROMPTS, diagnostics_journal
from runwire.storage.outbox.feedback import feedback_journal
from runwire.storage.threads.segments import SEGMENTS, SNAPSHOT
from runwire.storage.threads.summary import DELETED, summary_of

PURGE_DELAY = 1.0
"""A purge starts this long after its record, so that a sink can read the thread's last run."""

Overwrite = Callable[[Journal, Sequence[int]], Awaitable[None]]
"""As `Journal.overwrite_each`, at the pace that the caller chooses."""


@dataclass
class _References:
    """The data that some records refer to."""

    runs: dict[str, Accepted] = field(default_factory=dict)
    """By key."""
    incarnations: set[str] = field(default_factory=set)
    checkpoint_keys: set[str] = field(default_factory=set)

    def add(self, incarnation: str, records: Iterable[Record]) -> None:
        self.incarnations.add(incarnation)
        self.checkpoint_keys.add(incarnation)
        for record in records:
            first = record.accepted if isinstance(record, Imported) else record
            if isinstance(first, Accepted):
                self.runs[first.key] = first
            elif isinstance(record, Pruned):
                self.checkpoint_keys.update(filter(None, (record.key, record.old_key)))

    def spare(self, thread: Thread) -> None:
        self.incarnations.discard(thread.incarnation)
        self.checkpoint_keys.discard(thread.checkpoint_key)
        for run in thread.runs:
            self.runs.pop(run.key, None)


class Purge:
    def __init__(
        self, bus: Bus, agent: str, thread_id: str, overwrite: Overwrite = Journal.overwrite_each
    ) -> None:
        self._bus, self._ids, self._overwrite = bus, (agent, thread_id), overwrite
        self._log = bus.thread_log(agent, thread_id)

    async def after_record(self, seq: int) -> None:
        """If the record is gone, the purge after a later one has done this work too."""
        stored = await self._log.at(seq)
        is_there = stored is not None and stored.subject == self._log.subject
        entry = await self._log.whole(stored) if stored and is_there else None
        if stored is None or entry is None:
            return
        if summary_of(stored).status == DELETED:
            await self.all_before(entry.first)
        elif isinstance(record := decode_record(entry.data, format_of(entry)), Rewritten):
            await self.all_before(entry.first, thread_from(*self._ids, record.records))
        elif isinstance(record, Pruned) and record.old_key:
            await self._checkpoints(record.old_key)

    async def all_before(self, seq: int, successor: Thread | None = None) -> None:
        """Remove the records before a sequence, and their data that `successor` does not use."""
        seqs, references, assembler = list[int](), _References(), Assembler()
        more = True
        while more:
            page, more = await self._log.page(seqs[-1] if seqs else 0, until=seq)
            for stored in page:
                if stored.seq >= seq:
                    more = False
                    break
                seqs.append(stored.seq)
                if (entry := assembler.feed(stored)) and summary_of(stored).status != DELETED:
                    record = decode_record(entry.data, format_of(entry))
                    references.add(summary_of(stored).incarnation, records_in(record))
        if self._ids[0] != NO_AGENT:  # Such a thread has nothing but its records.
            await self._data(references, successor)
        await self._overwrite(self._log, seqs[::-1])

    async def late_writes(self, thread: Thread, run: Run) -> None:
        """Remove what a run's owner wrote after its thread was purged.

        The first write to an empty subject has no earlier message to conflict with, so fencing
        cannot stop it.
        """
        last = await self._log.last()
        if last and summary_of(last).incarnation == thread.incarnation:
            return  # The thread was only rewritten, and goes on.
        await self._events(run.accepted)
        await self._checkpoints(thread.checkpoint_key)
        await self._incarnation(thread.incarnation)

    async def _data(self, references: _References, successor: Thread | None) -> None:
        if any(run.origin for run in references.runs.values()):
            await self._unbound_records()
        if successor and references.incarnations:
            references.spare(successor)
            await self._clear(self._segments(successor.incarnation))
        for run in references.runs.values():
            await self._events(run)
        for key in references.checkpoint_keys:
            await self._checkpoints(key)
        for incarnation in references.incarnations:
            await self._incarnation(incarnation)

    async def _unbound_records(self) -> None:
        """The records from before the thread had an agent."""
        log = self._bus.thread_log(NO_AGENT, self._ids[1])
        records = await log.read(0)
        end = max((s.seq for s in records if summary_of(s).status == DELETED), default=0)
        await self._overwrite(log, [s.seq for s in reversed(records) if s.seq < end])

    async def _events(self, run: Accepted) -> None:
        def is_of_run(stored: StoredMessage) -> bool:
            return stored.headers[KEY_HEADER] == run.key

        for kind in ("events", "frames") if run.options.stream_modes else ("events",):
            journal = self._bus.journal(kind, *self._ids, run.run)
            after, more = 0, True
            while more:
                page, more = await journal.page(after, bodies=False)
                await self._overwrite(journal, [s.seq for s in filter(is_of_run, page)])
                after = page[-1].seq if page else after
        # 0.1.0 also stored a thread's title in the stream `listing`, which may still exist.
        if run.listed and await self._bus.has_stream("listing"):
            await Journal.of_stream(self._bus, "listing").overwrite_each(run.listed)

    async def _checkpoints(self, key: str) -> None:
        journal = self._bus.journal("checkpoints", *self._ids, key)
        await self._clear(journal.beside(SNAPSHOT))
        await self._clear(journal)

    async def _incarnation(self, incarnation: str) -> None:
        await self._clear(self._segments(incarnation))
        await self._clear(feedback_journal(self._bus, *self._ids, incarnation))
        for kind in (FAILURES, PROMPTS):
            await self._clear(diagnostics_journal(self._bus, *self._ids, incarnation, kind))

    def _segments(self, incarnation: str) -> Journal:
        return self._bus.journal("checkpoints", *self._ids, incarnation, SEGMENTS)

    async def _clear(self, journal: Journal) -> None:
        await self._overwrite(journal, await journal.all_seqs())


async def purge_late_writes(bus: Bus, thread: Thread, run: Run) -> None:
    await Purge(bus, thread.agent, thread.id).late_writes(thread, run)

"""Removes the stored data of a deleted thread.

Any process may do this at any time, and more than once. The thread log says where the other data
is, so its records are removed last.
"""

from runwire.core.formats import decode_record
from runwire.core.records import Accepted, Imported, Rated
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT, Thread
from runwire.nats.headers import KEY_HEADER
from runwire.nats.journal import Assembler, Journal, format_of
from runwire.storage.bus import Bus
from runwire.storage.diagnostics.journals import FAILURES, PROMPTS, diagnostics_journal
from runwire.storage.outbox.feedback import feedback_journal
from runwire.storage.threads.segments import SEGMENTS, SNAPSHOT
from runwire.storage.threads.summary import summary_of

PURGE_DELAY = 1.0
"""A purge starts this long after the delete, so that a sink can read the thread's last run."""


async def purge_thread(bus: Bus, agent: str, thread_id: str, tombstone: int) -> None:
    """Remove all that precedes a tombstone. A later thread with the same id is left alone."""
    log = bus.thread_log(agent, thread_id)
    earlier, assembler = [s for s in await log.read(0) if s.seq < tombstone], Assembler()
    summaries = {stored.seq: summary_of(stored) for stored in earlier}
    for entry in filter(None, map(assembler.feed, earlier)):
        record = decode_record(entry.data, format_of(entry))
        first = record.accepted if isinstance(record, Imported) else record
        if isinstance(first, Accepted):
            await _purge_events(bus, agent, thread_id, first)
            if summaries[entry.seq].incarnation == first.key:
                await _purge_incarnation(bus, agent, thread_id, first.key)
            await _purge_listing(bus, first)
        elif isinstance(record, Rated):
            await feedback_journal(bus, agent, thread_id, summaries[entry.seq].incarnation).clear()
    await log.delete_each([stored.seq for stored in earlier])


async def purge_unbound(bus: Bus, thread_id: str, last: int) -> None:
    """Remove the records up to `last` of a thread that never had an agent. It has nothing else."""
    log, after = bus.thread_log(NO_AGENT, thread_id), 0
    while after < last and (stored := await log.next(after)) and stored.seq <= last:
        await log.delete(after := stored.seq)


async def purge_late_writes(bus: Bus, thread: Thread, run: Run) -> None:
    """Remove what a run's owner wrote after its thread was purged.

    The first write to an empty subject has no earlier message to conflict with, so fencing cannot
    stop it.
    """
    await _purge_events(bus, thread.agent, thread.id, run.accepted)
    await _purge_incarnation(bus, thread.agent, thread.id, thread.incarnation)


async def _purge_events(bus: Bus, agent: str, thread_id: str, run: Accepted) -> None:
    for kind in ("events", "frames") if run.options.stream_modes else ("events",):
        journal = bus.journal(kind, agent, thread_id, run.run)
        after, more = 0, True
        while more:
            page, more = await journal.page(after, bodies=False)
            await journal.delete_each([s.seq for s in page if s.headers[KEY_HEADER] == run.key])
            after = page[-1].seq if page else after


async def _purge_incarnation(bus: Bus, agent: str, thread_id: str, incarnation: str) -> None:
    for part in ((), (SNAPSHOT,), (SEGMENTS,)):
        await bus.journal("checkpoints", agent, thread_id, incarnation, *part).clear()
    for kind in (FAILURES, PROMPTS):
        await diagnostics_journal(bus, agent, thread_id, incarnation, kind).clear()


async def _purge_listing(bus: Bus, run: Accepted) -> None:
    """0.1.0 also stored a thread's title in the stream `listing`, which may still exist."""
    if run.listed and await bus.has_stream("listing"):
        await Journal.of_stream(bus, "listing").delete_each(run.listed)

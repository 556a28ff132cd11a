"""Taking a run from whoever has it, and ending a run without its graph.

To seize is to claim, then fence the run's events and the thread's checkpoints, and only then
read. A takeover, an abort that no worker acts on, a timeout and the attempt limit all do this.
"""

import time
from contextlib import suppress

from runwire.bus.erasing import erase_late_writes
from runwire.bus.events import EventsGone, EventWriter, RunEvents
from runwire.bus.fence import Fenced, FencedWriter
from runwire.bus.jetstream import Bus
from runwire.bus.journal import Journal
from runwire.bus.threads import ThreadLog
from runwire.protocol.ending import cancelled, end_started, end_unstarted
from runwire.protocol.events import Event, Terminal
from runwire.protocol.plan import plan_run
from runwire.protocol.records import Claimed, Deleted, Ended, Record
from runwire.protocol.thread import Run, Thread


def checkpoint_journal(bus: Bus, thread: Thread) -> Journal:
    subject = bus.names.subject("checkpoints", thread.agent, thread.id, thread.incarnation)
    return Journal(bus, "checkpoints", subject)


def unchanged(thread: Thread, run: Run, epoch: int) -> bool:
    """Whether a run is still open, with no claim after `epoch`."""
    return thread.by_id.get(run.id) is run and run.ended is None and run.epoch == epoch


async def fence(thread: Thread, writer: EventWriter, epoch: int) -> list[Event]:
    """Shut out every earlier owner of a claimed run, and give the events that they stored."""
    await writer.fence()
    checkpoints = checkpoint_journal(writer.events.journal.bus, thread)
    await FencedWriter(checkpoints, thread.incarnation, epoch).fence(lambda _: {})
    events, _ = await writer.events.read()
    if len(events) != writer.count:
        raise Fenced(writer.events.journal.subject)
    return events


async def close_ended(log: ThreadLog) -> None:
    """See to it that each ended run has its terminal event."""
    thread = log.thread
    while thread.unclosed:
        run = thread.unclosed[0]
        await RunEvents(log.bus, thread, run).close()
        thread.closed(run)


async def force_end(log: ThreadLog, run: Run, terminal: Terminal, owner: str) -> None:
    """End a run, unless someone claims or ends it first."""
    seen, thread = run.epoch, log.thread

    def first_write(thread: Thread) -> Record | None:
        if not unchanged(thread, run, seen):
            return None
        if run.claim is None:
            return end_unstarted(thread, run, terminal)
        return Claimed(run=run.id, at=time.time(), owner=owner)

    epoch = await log.append(first_write)
    if epoch is not None and run.ended is None:
        with suppress(Fenced):
            await _end_claimed(log, thread, run, terminal, epoch)
        if run.ended is None or thread.deleted:
            await log.refresh()
        if thread.deleted:
            await erase_late_writes(log.bus, thread, run)
    await close_ended(log)


async def _end_claimed(
    log: ThreadLog, thread: Thread, run: Run, terminal: Terminal, epoch: int
) -> None:
    writer = EventWriter(RunEvents(log.bus, thread, run), epoch)
    try:
        events = await fence(thread, writer, epoch)
    except EventsGone:
        events = []

    def ended(thread: Thread) -> Ended | None:
        if not unchanged(thread, run, epoch):
            return None
        if not events:
            return end_unstarted(thread, run, terminal, stored=writer.count)
        rest = plan_run(thread, run).opening[len(events) :]
        view = thread.view_before(run).apply_all(events + rest)
        return end_started(thread, run, view, terminal, stored=len(events), unstored=rest)

    await log.append(ended)


async def bury(log: ThreadLog, thread: Thread, owner: str) -> int | None:
    """End a thread's runs, and store its tombstone. None if someone else deleted it first."""

    def tombstone(current: Thread) -> Deleted | None:
        idle = current is thread and not thread.pending and not thread.unclosed
        return thread.tombstone_at(time.time()) if idle else None

    while not thread.deleted:
        # The last first, so that no worker starts a queued one.
        for run in reversed(thread.pending.copy()):
            await force_end(log, run, cancelled(thread, run), owner)
        await close_ended(log)
        if seq := await log.append(tombstone):
            return seq
    return None

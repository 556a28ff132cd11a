"""Taking a run from its owner, either to run it or to end it.

A takeover after a crash, an abort that no worker acts on, a timeout and the attempt limit all
follow the same steps:

1. Append a claim to the thread log. Its sequence is the new epoch.
2. Fence the run's events and the thread's checkpoints with that epoch.
3. Only then read what the old owner stored.

This is enough because the compare-and-swap lets one claim win, and the old owner can append no
record after it. After step 2 it can store no event or checkpoint either, so what step 3 reads is
final. If the new owner dies on the way, the next one repeats the steps with a higher epoch.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from msgspec.structs import replace

from runwire.agui.events import Terminal
from runwire.agui.reports import model_calls, total_usage, usage_by_call
from runwire.core.ending import cancelled, end_again, end_started, end_unstarted
from runwire.core.lifecycle import Probe, ending_grace
from runwire.core.planning.planner import plan_run
from runwire.core.records import AbortAsked, Claimed, Deleted, Ended, Record
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.fencing import Fenced
from runwire.nats.headers import EPOCH_HEADER, KEY_HEADER
from runwire.nats.journal import Conflict
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.headers import OFFSET_HEADER
from runwire.storage.room import data_of_thread, making_room, unsettled_data_of_run
from runwire.storage.runs.lease import Ownership, ask_owner
from runwire.storage.runs.streams import EventsGone, RunEvents, kinds_of, stream_of
from runwire.storage.runs.writers import RunOutput
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.purge import purge_late_writes

EachStep = Callable[[], AbstractAsyncContextManager[None]]


async def probe_owner(thread_log: ThreadLog, run: Run) -> Probe:
    """Find out whether a claimed run's owner still holds it, and then read the thread afresh."""
    claim, epoch, answer = run.claim, run.epoch, Ownership.LOST
    assert claim is not None
    if claim.lease is not None:
        answer = await ask_owner(thread_log.bus, claim.worker_id, run.key)
    else:
        # An owner that only ends the run may be an edge, which cannot be asked. It is given time.
        until = time.monotonic() + ending_grace(run)
        while time.monotonic() < until and (await thread_log.refresh()).is_open_at(run, epoch):
            await asyncio.sleep(0.05)
    await thread_log.refresh()
    return Probe(run, epoch, answer is Ownership.HELD, answer is Ownership.SPARED)


async def lift_stale_fences(thread_log: ThreadLog, run: Run, epoch: int) -> bool:
    """After `Fenced`: return whether the claim at `epoch` is still the newest, and clear its way.

    A fence that no claim in the log accounts for comes from a part of the log that NATS has lost.
    The fences are read before the log, so the fence of a real later owner is never lifted.
    """
    bus, thread = thread_log.bus, thread_log.thread
    streams = [stream_of(bus, thread, run, kind) for kind in kinds_of(run)]
    journals = [checkpoint_journal(bus, thread), *(stream.journal for stream in streams)]
    fences = [await journal.last() for journal in journals]
    if not (await thread_log.refresh()).is_open_at(run, epoch):
        return False
    for journal, last, stream in zip(journals, fences, [None, *streams], strict=True):
        if last and int(last.headers[EPOCH_HEADER]) > epoch:
            headers = {KEY_HEADER: last.headers[KEY_HEADER], EPOCH_HEADER: str(epoch)}
            if stream:
                headers |= stream.headers | {OFFSET_HEADER: str(stream.count_at(last))}
            with suppress(Conflict):
                await journal.append(b"", last.seq, headers)
    return True


async def close_run_events(thread_log: ThreadLog, run: Run) -> None:
    """Store whatever is missing of an ended run's closing events."""
    thread = thread_log.thread
    with making_room(thread_log.bus):
        await RunEvents(thread_log.bus, thread, run).close()
    thread.mark_closed(run)


async def close_ended(thread_log: ThreadLog) -> None:
    while thread_log.thread.unclosed:
        await close_run_events(thread_log, thread_log.thread.unclosed[0])


async def force_end(
    thread_log: ThreadLog, run: Run, terminal: Terminal, worker_id: str, *, discard: bool = False
) -> None:
    """End a run, unless someone claims or ends it first. This works in a full store too.

    With `discard`, it leaves no trace in the thread, even if no "abort" record asks for that.
    """
    bus = thread_log.bus
    with making_room(bus, unsettled_data_of_run(bus, thread_log.thread, run)):
        await _force_end(thread_log, run, terminal, worker_id, discard)


async def _force_end(
    thread_log: ThreadLog, run: Run, terminal: Terminal, worker_id: str, discard: bool
) -> None:
    seen, thread = run.epoch, thread_log.thread

    def first_write(thread: Thread) -> Record | None:
        if not thread.is_open_at(run, seen):
            return None
        if run.claim is None:
            return end_unstarted(thread, run, terminal)
        return Claimed(run=run.id, at=time.time(), worker_id=worker_id)

    def rollback(thread: Thread) -> AbortAsked | None:
        is_open = epoch is not None and thread.is_open_at(run, epoch)
        return AbortAsked(run=run.id, at=time.time(), discard=True) if is_open else None

    epoch = await thread_log.append(first_write)
    if discard:
        await thread_log.append(rollback)
    if epoch is not None and run.ended is None:
        try:
            await _end_claimed(thread_log, thread, run, terminal, epoch)
        except Fenced:
            if not thread.deleted and await lift_stale_fences(thread_log, run, epoch):
                with suppress(Fenced):
                    await _end_claimed(thread_log, thread, run, terminal, epoch)
        if run.ended is None or thread.deleted:
            await thread_log.refresh()
        if thread.deleted:
            await purge_late_writes(thread_log.bus, thread, run)
    await close_ended(thread_log)


async def _end_claimed(
    thread_log: ThreadLog, thread: Thread, run: Run, terminal: Terminal, epoch: int
) -> None:
    output = RunOutput(thread_log.bus, thread, run, epoch)
    try:
        events = await output.take_over()
    except EventsGone:
        events = []

    def ended(thread: Thread) -> Ended | None:
        if not thread.is_open_at(run, epoch):
            return None
        if not events:
            return end_unstarted(thread, run, terminal, stored=output.events.count)
        if isinstance(events[-1], Terminal):
            return end_again(thread, run, events)
        rest = plan_run(thread, run).opening[len(events) :]
        view = thread.view_before(run).apply_all(events + rest)
        counted = replace(terminal, usage=total_usage(calls := model_calls(events)))
        record = end_started(thread, run, view, counted, stored=len(events), unstored=rest)
        return replace(record, model_calls=usage_by_call(calls))

    await thread_log.append(ended)


async def end_all_runs(
    thread_log: ThreadLog, thread: Thread, worker_id: str, each_step: EachStep = nullcontext
) -> None:
    """Cancel a thread's open runs, and store their closing events.

    There can be many runs, so a caller's time limit goes around `each_step`.
    """
    # The last first, so that no worker starts a queued one.
    for run in reversed(thread.pending.copy()):
        async with each_step():
            await force_end(thread_log, run, cancelled(thread, run), worker_id)
    async with each_step():
        await close_ended(thread_log)


async def delete_thread(
    thread_log: ThreadLog, thread: Thread, worker_id: str, each_step: EachStep = nullcontext
) -> int | None:
    """End a thread's runs, and store its tombstone. None if someone else deleted it first."""

    def tombstone(current: Thread) -> Deleted | None:
        idle = current is thread and not thread.pending and not thread.unclosed
        return thread.tombstone_at(time.time()) if idle else None

    with making_room(thread_log.bus, data_of_thread(thread_log.bus, thread)):
        while not thread.deleted:
            await end_all_runs(thread_log, thread, worker_id, each_step)
            async with each_step():
                if seq := await thread_log.append(tombstone):
                    return seq
            successor = thread_log.thread
            if thread.runs and successor.runs and successor.incarnation == thread.incarnation:
                thread = successor  # A pruning may have rewritten it.
    return None

"""Prunes a thread, so that what it stores is in line with its state and not with its age.

1. Its latest checkpoints are written under a new key. A "pruned" record then moves the thread to
   that key, unless a run has begun meanwhile. So a pruning takes no lock, and delays no run.
2. The runs whose events have expired are folded into one record, once they are half of all.

`purge.py` later removes what either step has left behind.
"""

import asyncio
import time

from runwire.core.records import Pruned, Rewritten
from runwire.core.rewriting import LEAST_DROPPED, without_old_runs
from runwire.core.thread import Thread
from runwire.nats.headers import AFTER_HEADER
from runwire.storage.bus import Bus
from runwire.storage.checkpoints.copying import entries_of
from runwire.storage.checkpoints.index import (
    CheckpointIndex,
    decode_changes,
    encode_changes,
)
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.checkpoints.staging import Staging
from runwire.storage.runs.takeover import close_ended
from runwire.storage.threads.log import RecordedLog, ThreadLog

_WAIT_FOR_GAP = 1.0


def is_running(thread: Thread) -> bool:
    return any(run.claim for run in thread.pending)


async def prune_thread(log: ThreadLog) -> bool:
    """Prune the thread as it was last read. False if a run is in the way, or it has gone."""
    bus, thread = log.bus, log.thread
    if not thread.runs or is_running(thread):
        return False
    state, staging = thread.state, Staging(bus, thread.agent, thread.id)
    record = Pruned(at=time.time())
    if _has_old_checkpoints(thread) and (data := await _latest_checkpoints(bus, thread)):
        old_key, seq = thread.checkpoint_key, await staging.append(data)
        record = Pruned(at=time.time(), key=staging.key, seq=seq, old_key=old_key)

    def unless_changed(current: Thread) -> Pruned | None:
        is_same = current is thread and thread.state is state
        return record if is_same and not is_running(thread) else None

    if not await staging.commit(log, unless_changed):
        return False
    await _drop_old_runs(log)
    return True


def _has_old_checkpoints(thread: Thread) -> bool:
    """A run that no worker could end goes on from checkpoints that no record names. They stay."""
    position = thread.state.position
    is_new = thread.pruned is None or thread.pruned.seq != position.seq
    return position.seq > 0 and is_new and not (position.retry and position.retry.from_head)


async def _latest_checkpoints(bus: Bus, thread: Thread) -> bytes | None:
    """None if NATS has lost them, or another edge has pruned them just now."""
    state, journal = thread.state, checkpoint_journal(bus, thread)
    entries = [entry async for entry in entries_of(journal, state.position.seq)]
    if not entries or entries[-1].seq != state.position.seq:
        return None
    if (first := await journal.next(0)) is None or first.headers[AFTER_HEADER] != "0":
        return None

    def build() -> bytes:
        index = CheckpointIndex()
        while entries:
            changes = decode_changes((entry := entries.pop(0)).data)
            for change in changes:
                index.apply(change)
            index.stored(entry.seq, changes)
        is_unfinished = bool(state.interrupts or state.position.retry or state.position.needs_seal)
        return encode_changes(index.latest_only(with_subgraph_calls=is_unfinished))

    return await asyncio.to_thread(build)


async def _drop_old_runs(log: ThreadLog) -> None:
    thread, before = log.thread, time.time() - log.bus.retention
    middle = thread.runs[len(thread.runs) // 2].ended if thread.runs else None
    if middle is None or middle.at >= before or len(thread.runs) <= LEAST_DROPPED:
        return
    whole = RecordedLog(log.bus, thread.agent, thread.id)
    await whole.refresh()
    # Reading a long log takes a while, in which a busy thread gets its next run.
    until = time.monotonic() + _WAIT_FOR_GAP
    while (await whole.refresh()).pending and time.monotonic() < until:
        await asyncio.sleep(_WAIT_FOR_GAP / 100)
    await close_ended(whole)

    def rewritten(current: Thread) -> Rewritten | None:
        # A run for later depends on the delivery of its own record.
        is_idle = not (current.pending or current.scheduled or current.unclosed)
        return without_old_runs(current, whole.records, before) if is_idle else None

    await whole.append(rewritten)

"""When a worker stores what lets a cold process load a long thread quickly."""

from contextlib import suppress

from runwire.core.run import Run
from runwire.nats.connection import BrokerError
from runwire.storage.checkpoints.index import CheckpointIndex
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.purge import purge_late_writes
from runwire.storage.threads.segments import pack_segment
from runwire_worker.persistence.checkpoint_log import LoadedCheckpoints
from runwire_worker.persistence.checkpoint_snapshots import SNAPSHOT_EVERY, store_snapshot


async def save_snapshots(thread_log: ThreadLog, run: Run, loaded: LoadedCheckpoints) -> None:
    """Call it when a run has ended. Both kinds are copies, so losing one only costs time."""
    bus, thread = thread_log.bus, thread_log.thread
    if (run.number + 1) % SNAPSHOT_EVERY or thread.by_id.get(run.id) is not run:
        return
    position = run.after.position
    is_settled = not (run.after.interrupts or position.needs_seal)
    with suppress(BrokerError):  # The store may be full.
        if is_settled and position.seq and position.seq == loaded.index.seq:
            snapshot = loaded.index.snapshot()
            # This also frees the memory of the older checkpoints.
            loaded.index = CheckpointIndex(snapshot)
            await store_snapshot(checkpoint_journal(bus, thread), snapshot)
        await pack_segment(bus, thread)
    if (await thread_log.refresh()) is not thread:
        await purge_late_writes(bus, thread, run)

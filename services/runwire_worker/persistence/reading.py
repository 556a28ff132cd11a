"""A thread's checkpoints as a run would find them now. Nothing can be written to them."""

import sys

from runwire.rpc.worker_queries import ThreadPlace
from runwire.storage.bus import Bus
from runwire.storage.checkpoints.index import Revert
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints
from runwire_worker.persistence.checkpoint_snapshots import SNAPSHOT_EVERY


async def read_checkpoints(
    bus: Bus, agent: str, place: ThreadPlace, current: LoadedCheckpoints | None = None
) -> CheckpointLog:
    """With `current`, they are in memory already."""
    journal = bus.journal("checkpoints", agent, place.thread_id, place.checkpoint_key)
    checkpoints = CheckpointLog(
        journal, place.checkpoint_key, sys.maxsize, current or LoadedCheckpoints()
    )
    checkpoints.refuse_writes()
    if current is None:
        await checkpoints.load(from_snapshot=place.runs >= SNAPSHOT_EVERY)
        if place.is_at_position and place.position.seq != checkpoints.index.seq:
            await checkpoints.load_older()
            checkpoints.index.apply(Revert(place.position.seq))
    return checkpoints

"""The checkpoints that a worker keeps in memory from one run of a thread to the next."""

from cachetools import LRUCache

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_worker.persistence.checkpoint_log import LoadedCheckpoints

_CACHE_BYTES = 128 << 20


class CheckpointCache:
    def __init__(self) -> None:
        # By their key: the checkpoints, and the epoch of the run that last wrote them.
        self._threads: LRUCache[str, tuple[LoadedCheckpoints, int]] = LRUCache(
            _CACHE_BYTES, lambda kept: min(kept[0].memory, _CACHE_BYTES)
        )

    def take(self, thread: Thread, run: Run) -> tuple[LoadedCheckpoints, bool]:
        """Return a thread's checkpoints, and whether nobody else can have written any since.

        They leave the cache, because an attempt that fails can leave them half updated.
        """
        loaded, written_at = self._threads.pop(thread.checkpoint_key, (LoadedCheckpoints(), 0))
        previous = next((r.epoch for r in reversed(thread.runs[: run.number]) if r.epoch), 0)
        # A copy, a restore and a pruning store checkpoints that no run has written.
        is_unread = thread.state.position.seq != 0 and not written_at
        return loaded, run.epoch == run.first_epoch and written_at == previous and not is_unread

    def peek(self, key: str) -> LoadedCheckpoints | None:
        return self._threads.get(key, (None, 0))[0]

    def put(self, thread: Thread, loaded: LoadedCheckpoints, epoch: int) -> None:
        self._threads[thread.checkpoint_key] = (loaded, epoch)

    def forget(self, key: str) -> None:
        self._threads.pop(key, None)

    def clear(self) -> None:
        self._threads.clear()

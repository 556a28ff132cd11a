"""Frees room in a store that is full, for the writes that end a run or delete something.

`nats/capacity.py` keeps Runwire from filling the store. But 0.2.0 or another program can have done
it. A write then gives up these, in order, and only until it fits:

1. What it makes needless: the data of the thread that it deletes, or the frames and the checkpoints
   of the run that it ends without its graph.
2. Snapshots and segments, which are only copies.
3. The oldest frames, and then the oldest events. Their readers are told, as when they expire.

The last two belong to other threads, so they stay if a few megabytes would not be enough.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.headers import EPOCH_HEADER, KEY_HEADER
from runwire.nats.jetstream import free_some_room
from runwire.nats.journal import Journal, StoredMessage
from runwire.storage.bus import Bus
from runwire.storage.runs.streams import kinds_of, stream_of
from runwire.storage.threads.checkpoints import checkpoint_journal
from runwire.storage.threads.purge import delete_each, purge_checkpoints
from runwire.storage.threads.segments import SEGMENTS, SNAPSHOT

log = logging.getLogger("runwire.bus")

# NATS takes one message beyond its limit. The size of the store is known only to a hundredth.
_MOST_EXCESS, _SIZE_ERROR = 8 << 20, 0.02
_PAGE = 64

Steps = AsyncIterator[None]
"""Each step removes something."""


@contextmanager
def making_room(bus: Bus, needless: Steps | None = None) -> Iterator[None]:
    """The writes in this context make room for themselves. An outer context comes first."""
    outer, steps, lock = free_some_room.get(), _steps(bus, needless), asyncio.Lock()

    async def free() -> bool:
        if outer and await outer():
            return True
        async with lock:
            return await anext(steps, False) is None

    token = free_some_room.set(free)
    try:
        yield
    finally:
        free_some_room.reset(token)


async def data_of_thread(bus: Bus, thread: Thread) -> Steps:
    if thread.runs:
        await purge_checkpoints(bus, thread.agent, thread.id, thread.incarnation)
        yield
    for run in thread.runs:
        for kind in reversed(kinds_of(run)):
            async for _ in _remove(stream_of(bus, thread, run, kind).journal, _written_for(run)):
                yield


async def unsettled_data_of_run(bus: Bus, thread: Thread, run: Run) -> Steps:
    """The thread never goes on from the checkpoints of a run that ends without its graph."""

    def is_of_run(stored: StoredMessage) -> bool:
        return int(stored.headers[EPOCH_HEADER]) >= run.first_epoch

    if run.starts and not run.ended:
        checkpoints, after = checkpoint_journal(bus, thread), thread.state.position.seq
        # All at once, since a later record can refer to an earlier one. The newest go first.
        await delete_each(checkpoints, (await _sequences(checkpoints, after, is_of_run))[::-1])
        yield
        for kind in kinds_of(run)[1:]:
            async for _ in _remove(stream_of(bus, thread, run, kind).journal, _written_for(run)):
                yield


def _written_for(run: Run) -> Callable[[StoredMessage], bool]:
    return lambda stored: stored.headers[KEY_HEADER] == run.key


async def _steps(bus: Bus, needless: Steps | None) -> Steps:
    if needless:
        async for _ in needless:
            yield
    if await bus.capacity.excess() > _MOST_EXCESS + _SIZE_ERROR * (bus.capacity.size or 0):
        return
    for shard in bus.shards["checkpoints"]:
        for kind in (SNAPSHOT, SEGMENTS):
            copies = Journal(bus, shard, f"{bus.subjects.of(shard)}.*.*.*.{kind}")
            while stored := await copies.next(0):
                await Journal(bus, shard, stored.subject).clear()
                yield
    for shard in (*bus.shards["frames"], *bus.shards["events"]):
        async for _ in _remove(Journal.of_stream(bus, shard), lambda _: True):
            log.warning("The store of NATS is full, so the oldest %s expire early", shard)
            yield


async def _remove(journal: Journal, wanted: Callable[[StoredMessage], bool]) -> Steps:
    after, more = 0, True
    while more:
        page, more = await journal.page(after, _PAGE, bodies=False)
        after = page[-1].seq if page else after
        if seqs := [stored.seq for stored in page if wanted(stored)]:
            await delete_each(journal, seqs)
            yield


async def _sequences(
    journal: Journal, after: int, wanted: Callable[[StoredMessage], bool]
) -> list[int]:
    seqs: list[int] = []
    more = True
    while more:
        page, more = await journal.page(after, bodies=False)
        seqs += [stored.seq for stored in page if wanted(stored)]
        after = page[-1].seq if page else after
    return seqs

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
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.runs.streams import kinds_of, stream_of
from runwire.storage.threads.segments import SEGMENTS, SNAPSHOT

log = logging.getLogger("runwire.bus")

# NATS takes one message beyond its limit. The size of the store is known only to a hundredth.
_MOST_EXCESS, _SIZE_ERROR = 8 << 20, 0.02
_PAGE = 64
_SIZE_HEADER = "Nats-Msg-Size"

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
        async for _ in _remove_newest(checkpoint_journal(bus, thread), 0, lambda _: True):
            yield
    for run in thread.runs:
        for kind in reversed(kinds_of(run)):
            journal = stream_of(bus, thread, run, kind).journal
            async for _ in _remove(journal, _written_for(run), overwrites=True):
                yield


async def unsettled_data_of_run(bus: Bus, thread: Thread, run: Run) -> Steps:
    """Only a retry goes on from the checkpoints of a run that ends without its graph.

    The run's first write stays, since that may be what has voided a rolled-back run's checkpoints.
    """
    has_kept_one = False

    def is_needless(stored: StoredMessage) -> bool:
        nonlocal has_kept_one
        if int(stored.headers[EPOCH_HEADER]) < run.first_epoch or _is_fence(stored):
            return False
        was_kept, has_kept_one = has_kept_one, has_kept_one or not stored.unfinished
        return was_kept

    if run.starts and not run.ended:
        checkpoints, after = checkpoint_journal(bus, thread), thread.state.position.seq
        async for _ in _remove_newest(checkpoints, after, is_needless):
            yield
        for kind in kinds_of(run)[1:]:
            journal = stream_of(bus, thread, run, kind).journal
            async for _ in _remove(journal, _written_for(run), overwrites=True):
                yield


def _is_fence(stored: StoredMessage) -> bool:
    """A fence is empty. A message that was read without its body has its size in a header."""
    return not (stored.data or int(stored.headers.get(_SIZE_HEADER, 0)))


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


async def _remove(
    journal: Journal, wanted: Callable[[StoredMessage], bool], *, overwrites: bool = False
) -> Steps:
    after, more = 0, True
    while more:
        page, more = await journal.page(after, _PAGE, bodies=False)
        after = page[-1].seq if page else after
        if seqs := [stored.seq for stored in page if wanted(stored)]:
            await (journal.overwrite_each if overwrites else journal.delete_each)(seqs)
            yield


async def _remove_newest(
    journal: Journal, after: int, wanted: Callable[[StoredMessage], bool]
) -> Steps:
    """A checkpoint can refer to earlier ones. So whenever this stops, what is left can be read."""
    seqs: list[int] = []
    more = True
    while more:
        page, more = await journal.page(after, bodies=False)
        seqs += [stored.seq for stored in page if wanted(stored)]
        after = page[-1].seq if page else after
    while seqs:
        for _ in range(min(_PAGE, len(seqs))):
            await journal.overwrite(seqs.pop())
        yield

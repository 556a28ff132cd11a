"""The threads that an edge watches while requests use them.

A watch follows the thread's log, and holds a feed for each stream that has viewers. It also carries
out the edge's steps of the life cycle, so that viewers see a run end even if no worker is alive.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from runwire.core.lifecycle import AsEdge, CloseRun, ForceEnd, Leave, next_step
from runwire.errors import quote
from runwire.nats.positions import Reconnects
from runwire.storage.runs.streams import StreamKind
from runwire.storage.runs.takeover import close_run_events, force_end
from runwire.storage.threads.cache import ThreadCache
from runwire.storage.threads.log import ThreadLog
from runwire.tasks import Tasks
from runwire_edge.fanout.feed import RunFeed
from runwire_edge.fanout.subscription import SharedSubscription


async def end_overdue(thread_log: ThreadLog) -> None:
    while isinstance(step := next_step(thread_log.thread, time.time(), AsEdge()), ForceEnd):
        await force_end(thread_log, step.run, step.terminal, worker_id="edge")


class ThreadWatch:
    def __init__(self, log: ThreadLog) -> None:
        self.log = log
        self.checking: asyncio.Task[None] | None = None
        self._feeds: dict[tuple[str, StreamKind], tuple[RunFeed, SharedSubscription]] = {}
        self._changed = asyncio.Event()
        self._checked_at = time.monotonic()
        self._reconnects = Reconnects(log.bus)

    def changed(self) -> None:
        self._changed.set()
        self._changed.clear()
        for feed, _ in self._feeds.values():
            feed.thread_changed()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    @asynccontextmanager
    async def feed(self, run_id: str, kind: StreamKind) -> AsyncIterator[RunFeed]:
        if (key := (run_id, kind)) not in self._feeds:
            bus, feed = self.log.bus, RunFeed()
            subject = kind.live_subject(bus, self.log.thread, run_id)
            subscribe = partial(bus.subscribe, subject, feed.receive)
            self._feeds[key] = feed, SharedSubscription(subscribe, partial(self._feeds.pop, key))
        feed, subscription = self._feeds[key]
        async with subscription:
            yield feed

    def needs_check(self, checked_before: float) -> bool:
        log, thread = self.log, self.log.thread
        if log.behind or self._reconnects.happened or self._checked_at < checked_before:
            return True
        if not (thread.pending or thread.unclosed or self._feeds):
            return False
        return next_step(thread, time.time(), AsEdge()) is not Leave.IDLE or any(
            feed.has_deleted_thread for feed, _ in self._feeds.values()
        )

    async def check(self) -> None:
        """Catch up on lost messages, and finish what dead workers and edges left undone."""
        self._checked_at = time.monotonic()
        self._reconnects.reset()
        await self.log.refresh()
        await end_overdue(self.log)
        while isinstance(step := next_step(self.log.thread, time.time(), AsEdge()), CloseRun):
            await close_run_events(self.log, step.run)
        for feed, _ in list(self._feeds.values()):
            await feed.check_tail()


class ThreadWatches:
    def __init__(self, threads: ThreadCache, tasks: Tasks) -> None:
        self._threads = threads
        self._tasks = tasks
        self._watches: dict[tuple[str, str], tuple[ThreadWatch, SharedSubscription]] = {}

    @asynccontextmanager
    async def of(self, agent: str, thread_id: str) -> AsyncIterator[ThreadWatch]:
        if (key := (agent, thread_id)) not in self._watches:
            watch = ThreadWatch(self._threads.get(*key))
            follow, forget = (
                partial(watch.log.follow, watch.changed),
                partial(self._watches.pop, key),
            )
            self._watches[key] = watch, SharedSubscription(follow, forget)
        watch, subscription = self._watches[key]
        async with subscription:
            yield watch

    def sweep(self, interval: float) -> None:
        due = time.monotonic() - interval
        for (_, thread_id), (watch, _) in self._watches.items():
            if (watch.checking is None or watch.checking.done()) and watch.needs_check(due):
                watch.checking = self._tasks.start(
                    f"check thread {quote(thread_id)}", watch.check()
                )

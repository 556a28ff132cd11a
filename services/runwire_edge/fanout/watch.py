"""The threads that an edge watches while requests use them.

A watch follows the thread's log, and holds a feed for each run that has viewers. It also carries
out the edge's steps of the life cycle, so that viewers see a run end even if no worker is alive.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from runwire.core.lifecycle import AsEdge, CloseRun, ForceEnd, Leave, next_step
from runwire.errors import quote
from runwire.nats.fast_client import Unsubscribe
from runwire.storage.takeover import close_run_events, force_end
from runwire.storage.thread_cache import ThreadCache
from runwire.storage.thread_log import ThreadLog
from runwire.tasks import Tasks
from runwire_edge.fanout.feed import RunFeed


async def end_overdue(thread_log: ThreadLog) -> None:
    while isinstance(step := next_step(thread_log.thread, time.time(), AsEdge()), ForceEnd):
        await force_end(thread_log, step.run, step.terminal, worker_id="edge")


class ThreadWatch:
    def __init__(self, log: ThreadLog) -> None:
        self.log = log
        self.references = 0
        self.unfollow: Unsubscribe | None = None
        self.checking: asyncio.Task[None] | None = None
        self._feeds: dict[str, RunFeed] = {}
        self._unsubscribes: dict[str, Unsubscribe] = {}
        self._feed_users: Counter[str] = Counter()
        self._changed = asyncio.Event()
        self._checked_at = time.monotonic()
        self._checked_on = log.bus.connects

    def changed(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    @asynccontextmanager
    async def feed(self, run_id: str) -> AsyncIterator[RunFeed]:
        self._feed_users[run_id] += 1
        try:
            if run_id not in self._feeds:
                feed = self._feeds[run_id] = RunFeed()
                bus, thread = self.log.bus, self.log.thread
                subject = bus.subjects.of("live", thread.agent, thread.id, run_id)
                self._unsubscribes[run_id] = await bus.subscribe(subject, feed.receive)
            yield self._feeds[run_id]
        finally:
            self._feed_users[run_id] -= 1
            if not self._feed_users[run_id]:
                del self._feed_users[run_id], self._feeds[run_id]
                if unsubscribe := self._unsubscribes.pop(run_id, None):
                    await unsubscribe()

    def needs_check(self, checked_before: float) -> bool:
        log, thread = self.log, self.log.thread
        if log.behind or self._checked_on != log.bus.connects or self._checked_at < checked_before:
            return True
        if not (thread.pending or thread.unclosed or self._feeds):
            return False
        return next_step(thread, time.time(), AsEdge()) is not Leave.IDLE or any(
            feed.events and feed.events.thread.deleted for feed in self._feeds.values()
        )

    async def check(self) -> None:
        """Catch up on lost messages, and finish what dead workers and edges left undone."""
        self._checked_at, self._checked_on = time.monotonic(), self.log.bus.connects
        await self.log.refresh()
        await end_overdue(self.log)
        while isinstance(step := next_step(self.log.thread, time.time(), AsEdge()), CloseRun):
            await close_run_events(self.log, step.run)
        for feed in list(self._feeds.values()):
            await feed.check_tail()


class ThreadWatches:
    def __init__(self, threads: ThreadCache, tasks: Tasks) -> None:
        self._threads = threads
        self._tasks = tasks
        self._watches: dict[tuple[str, str], ThreadWatch] = {}

    @asynccontextmanager
    async def of(self, agent: str, thread_id: str) -> AsyncIterator[ThreadWatch]:
        key = (agent, thread_id)
        first = key not in self._watches
        if first:
            self._watches[key] = ThreadWatch(self._threads.get(*key))
        watch = self._watches[key]
        watch.references += 1
        try:
            if first:
                watch.unfollow = await watch.log.follow(watch.changed)
            yield watch
        finally:
            watch.references -= 1
            if not watch.references:
                del self._watches[key]
                if watch.unfollow:
                    await watch.unfollow()

    def sweep(self, interval: float) -> None:
        due = time.monotonic() - interval
        for (_, thread_id), watch in self._watches.items():
            if (watch.checking is None or watch.checking.done()) and watch.needs_check(due):
                watch.checking = self._tasks.start(
                    f"check thread {quote(thread_id)}", watch.check()
                )

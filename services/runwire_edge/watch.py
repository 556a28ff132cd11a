"""The threads that an edge watches for its viewers. It also ends their runs that are overdue."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from runwire.bus.driver import Unsubscribe
from runwire.bus.seize import close_ended, force_end
from runwire.bus.threads import ThreadLog, Threads
from runwire.protocol.ending import OWNER_GRACE, overdue
from runwire.protocol.errors import quote
from runwire.tasks import Tasks
from runwire_edge.feed import Feed


async def end_overdue(log: ThreadLog) -> None:
    while found := overdue(log.thread, time.time()):
        await force_end(log, *found, owner="edge")


class Watch:
    def __init__(self, log: ThreadLog) -> None:
        self.log = log
        self.users = 0
        self.unfollow: Unsubscribe | None = None
        self.checking: asyncio.Task[None] | None = None
        self._feeds: dict[str, Feed] = {}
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
    async def feed(self, run_id: str) -> AsyncIterator[Feed]:
        self._feed_users[run_id] += 1
        try:
            if run_id not in self._feeds:
                feed = self._feeds[run_id] = Feed()
                bus, thread = self.log.bus, self.log.thread
                subject = bus.names.subject("live", thread.agent, thread.id, run_id)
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
        now = time.time()
        return (
            any(run.ended and now > run.ended.at + OWNER_GRACE for run in thread.unclosed)
            or overdue(thread, now) is not None
            or any(feed.events and feed.events.thread.deleted for feed in self._feeds.values())
        )

    async def check(self) -> None:
        """Make up for lost messages, and for workers and edges that died."""
        self._checked_at, self._checked_on = time.monotonic(), self.log.bus.connects
        await self.log.refresh()
        await end_overdue(self.log)
        await close_ended(self.log)
        for feed in list(self._feeds.values()):
            await feed.check_tail()


class Watches:
    def __init__(self, threads: Threads, tasks: Tasks) -> None:
        self._threads = threads
        self._tasks = tasks
        self._watches: dict[tuple[str, str], Watch] = {}

    @asynccontextmanager
    async def of(self, agent: str, thread_id: str) -> AsyncIterator[Watch]:
        key = (agent, thread_id)
        first = key not in self._watches
        if first:
            self._watches[key] = Watch(self._threads.get(*key))
        watch = self._watches[key]
        watch.users += 1
        try:
            if first:
                watch.unfollow = await watch.log.follow(watch.changed)
            yield watch
        finally:
            watch.users -= 1
            if not watch.users:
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

"""Deletes and prunes threads whose time has come. A run in progress is never cut short for that.

| Applies to                 | When                                      | What                   |
|----------------------------|-------------------------------------------|------------------------|
| All, with `--thread-ttl`   | It has been idle for that long            | It is deleted          |
| A thread that has a `ttl`  | As `core/expiry.py` says                  | As its strategy says   |
| A temporary thread         | Its events have expired                   | It is deleted          |
"""

import asyncio
import logging
import random
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from runwire.core.records import Deleted
from runwire.core.thread import Thread
from runwire.errors import NewerFormat, Refusal, quote
from runwire.nats.connection import BrokerError
from runwire.nats.journal import Conflict
from runwire.storage.room import making_room
from runwire.storage.threads.pruning import prune_thread
from runwire_edge.index.queries import longest_idle, oldest_temporary, past_ttl
from runwire_edge.index.rows import ThreadRow
from runwire_edge.threads.deleting import Deleter
from runwire_edge.threads.store import ThreadStore

log = logging.getLogger("runwire.edge")

_IDLE_POLL_EVERY = 5.0
_TTL_POLL_EVERY = 1.0
_TEMPORARY_POLL_EVERY = 60.0
_PAGE = 200


class Expirer:
    def __init__(self, store: ThreadStore, deleter: Deleter) -> None:
        self._store, self._deleter = store, deleter
        self._bus = store.resources.bus

    async def expire_idle(self) -> None:
        ttl = self._store.resources.settings.thread_ttl
        while True:
            await asyncio.sleep(min(_IDLE_POLL_EVERY, ttl / 4))
            with suppress(Refusal):  # The index is not ready.
                await self._expire_before(time.time() - ttl)

    async def apply_ttls(self) -> None:
        """This costs NATS nothing while none is due."""
        while True:
            # Edges that looked at the same moment would prune the same thread.
            await asyncio.sleep(_TTL_POLL_EVERY * random.uniform(0.5, 1.5))
            with suppress(Refusal, sqlite3.Error):
                due, after = partial(past_ttl, now=time.time(), limit=_PAGE), (0.0, 0)
                while rows := await self._store.index.ask_as_it_is(partial(due, after=after)):
                    for row in rows:
                        await _logging_failure(row, self._apply_ttl(row))
                    after = rows[-1].due or 0, rows[-1].id

    async def expire_temporary(self) -> None:
        """Until then the thread's run can be rejoined and analysed."""

        def is_over(thread: Thread) -> bool:
            return not thread.scheduled and thread.updated < time.time() - self._bus.retention

        while True:
            await asyncio.sleep(min(_TEMPORARY_POLL_EVERY, self._bus.retention / 2))
            with suppress(Refusal, BrokerError, NewerFormat):
                deleted = True
                while deleted:
                    limit, deleted = time.time() - self._bus.retention, False
                    for ids in await self._store.index.ask(partial(oldest_temporary, before=limit)):
                        deleted |= await self._delete_if(*ids, is_over)

    async def _expire_before(self, limit: float) -> None:
        def is_idle(thread: Thread) -> bool:
            return not thread.scheduled and thread.updated <= limit

        after = 0
        while rows := await self._store.index.ask(partial(longest_idle, after=after, limit=_PAGE)):
            for row in rows:
                if row.updated > limit:
                    return
                if row.status not in ("queued", "running"):
                    await _logging_failure(row, self._delete_if(row.agent, row.thread_id, is_idle))
            after = rows[-1].changed

    async def _apply_ttl(self, row: ThreadRow) -> None:
        thread_log = self._store.logs.get(row.agent, row.thread_id)
        if _is_due("keep_latest", await thread_log.refresh()):
            await prune_thread(thread_log)
            self._store.index.hurry()
        else:
            await self._delete_if(row.agent, row.thread_id, partial(_is_due, "delete"))

    async def _delete_if(self, agent: str, thread_id: str, test: Callable[[Thread], bool]) -> bool:
        deleted: list[Thread] = []

        def tombstone(thread: Thread) -> Deleted | None:
            deleted[:] = [thread]
            is_due = thread.runs and not thread.pending and test(thread)
            return thread.tombstone_at(time.time()) if is_due else None

        with making_room(self._bus):
            if await self._store.logs.get(agent, thread_id).append(tombstone) is None:
                return False
        await self._deleter.after_delete(deleted[0])
        return True


def _is_due(strategy: str, thread: Thread) -> bool:
    expiry = thread.expiry
    if expiry is None or expiry.due is None:
        return False
    return expiry.ttl.strategy == strategy and expiry.due <= time.time()


async def _logging_failure(row: ThreadRow, work: Awaitable[object]) -> None:
    try:
        await work
    except (BrokerError, NewerFormat, Conflict) as error:
        log.warning("The thread %s could not expire: %s", quote(row.thread_id), error)

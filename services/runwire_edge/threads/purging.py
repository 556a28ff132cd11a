"""Carries out the purges that the index says are owed, at a pace that leaves NATS to the runs.

The rules:

1. A purger overwrites one message at a time, and then rests in proportion to how long that took. It
   does not rest while the store is nearly full.
2. An edge has one purger for the deletes that come in bulk, as when a user is erased, and a faster
   one for all others. So a single delete does not wait behind a thousand.
3. Every edge knows of every purge. One that finds a message gone has met another edge at the same
   work, and stands back for a while. So more edges do not mean more load.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from cachetools import TTLCache

from runwire.errors import NewerFormat, Refusal, quote
from runwire.nats.capacity import is_nearly_full
from runwire.nats.connection import BrokerError
from runwire.nats.journal import Journal
from runwire.storage.threads.purge import PURGE_DELAY, Purge
from runwire_edge.index.purges import OwedPurge, next_owed
from runwire_edge.threads.store import ThreadStore

log = logging.getLogger("runwire.edge")

_REST_PER_WORK, _REST_PER_WORK_IN_BULK = 0.5, 4.0
_SHORTEST_REST = 0.005
_LOOK_EVERY = 0.25
_STAND_BACK = 2.0
_RETRY_AFTER = 60.0


class _Overtaken(Exception):
    """Another process has removed a message first."""


class Purger:
    def __init__(self, store: ThreadStore, *, in_bulk: bool) -> None:
        self._store, self._bus, self._in_bulk = store, store.resources.bus, in_bulk
        self._rest_per_work = _REST_PER_WORK_IN_BULK if in_bulk else _REST_PER_WORK
        self._owed_rest = 0.0
        self._failed: TTLCache[int, None] = TTLCache(10_000, _RETRY_AFTER)

    async def run(self) -> None:
        while True:
            with suppress(Refusal, sqlite3.Error):
                while owed := await self._next():
                    await self._purge(owed)
            await asyncio.sleep(_LOOK_EVERY)

    async def _next(self) -> OwedPurge | None:
        before, failed = time.time() - PURGE_DELAY, list(self._failed)
        find = partial(next_owed, in_bulk=self._in_bulk, apart_from=failed, before=before)
        return await self._store.index.ask_as_it_is(find)

    async def _purge(self, owed: OwedPurge) -> None:
        try:
            purge = Purge(self._bus, owed.agent, owed.thread_id, self._overwrite_each)
            await purge.after_record(owed.seq)
            await self._store.index.settle_purge(owed.seq)
        except _Overtaken:
            await asyncio.sleep(_STAND_BACK)
        except (BrokerError, NewerFormat) as error:
            self._failed[owed.seq] = None
            log.warning("The thread %s is not purged yet: %s", quote(owed.thread_id), error)

    async def _overwrite_each(self, journal: Journal, seqs: Sequence[int]) -> None:
        for seq in seqs:
            began = time.monotonic()
            if not await journal.overwrite(seq):
                raise _Overtaken
            await self._rest(time.monotonic() - began)

    async def _rest(self, worked: float) -> None:
        capacity = self._bus.capacity
        if capacity.size is None or not is_nearly_full(capacity.used, capacity.size):
            # A request that waited out an outage has not kept NATS busy for that long.
            self._owed_rest += self._rest_per_work * min(worked, 1.0)
        if self._owed_rest > _SHORTEST_REST:
            rest, self._owed_rest = self._owed_rest, 0.0
            await asyncio.sleep(rest)

"""Carries out the purges that the index says are owed, at a pace that leaves NATS to the runs.

The rules:

1. An edge overwrites one message at a time, and then rests for some times as long as that took.
   It does not rest while the store is nearly full.
2. One loop takes the oldest purge, and one the newest. So a single delete does not wait for the
   thousand threads of a user who is being erased, whichever came first.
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

_REST_PER_WORK = 2.0
_SHORTEST_REST = 0.005
_LOOK_EVERY = 0.25
_STAND_BACK = 2.0
_RETRY_AFTER = 60.0


class _Overtaken(Exception):
    """Another process has removed a message first."""


class Purger:
    def __init__(self, store: ThreadStore) -> None:
        self._store, self._bus = store, store.resources.bus
        self._turn = asyncio.Lock()
        self._owed_rest = 0.0
        self._active: set[tuple[int, str, str]] = set()
        self._failed: TTLCache[int, None] = TTLCache(10_000, _RETRY_AFTER)

    async def purge_forever(self, *, newest: bool) -> None:
        while True:
            with suppress(Refusal, sqlite3.Error):
                while owed := await self._next(newest):
                    await self._purge(owed)
            await asyncio.sleep(_LOOK_EVERY)

    async def _next(self, newest: bool) -> OwedPurge | None:
        taken = [*self._failed, *(seq for seq, _, _ in self._active)]
        before = time.time() - PURGE_DELAY
        find = partial(next_owed, newest=newest, apart_from=taken, before=before)
        owed = await self._store.index.ask_as_it_is(find)
        is_free = owed and all(active[1:] != owed[1:3] for active in self._active)
        return owed if is_free else None

    async def _purge(self, owed: OwedPurge) -> None:
        self._active.add(owed[:3])
        try:
            purge = Purge(self._bus, owed.agent, owed.thread_id, self._overwrite_each)
            await purge.after_record(owed.seq)
            await self._store.index.settle_purge(owed.seq)
        except _Overtaken:
            await asyncio.sleep(_STAND_BACK)
        except (BrokerError, NewerFormat) as error:
            self._failed[owed.seq] = None
            log.warning("The thread %s is not purged yet: %s", quote(owed.thread_id), error)
        finally:
            self._active.discard(owed[:3])

    async def _overwrite_each(self, journal: Journal, seqs: Sequence[int]) -> None:
        for seq in seqs:
            async with self._turn:
                began = time.monotonic()
                was_there = await journal.overwrite(seq)
                await self._rest(time.monotonic() - began)
            if not was_there:
                raise _Overtaken

    async def _rest(self, worked: float) -> None:
        capacity = self._bus.capacity
        if capacity.size is None or not is_nearly_full(capacity.used, capacity.size):
            # A request that waited out an outage has not kept NATS busy for that long.
            self._owed_rest += _REST_PER_WORK * min(worked, 1.0)
        if self._owed_rest > _SHORTEST_REST:
            rest, self._owed_rest = self._owed_rest, 0.0
            await asyncio.sleep(rest)

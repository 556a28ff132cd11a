"""Deletes threads that are idle for longer than `--thread-ttl`, and temporary ones in the end."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from runwire.core.records import Deleted
from runwire.core.thread import Thread
from runwire.errors import NewerFormat, Refusal
from runwire.nats.connection import BrokerError
from runwire.storage.room import making_room
from runwire.storage.threads.log import Decision
from runwire.storage.threads.purge import purge_thread
from runwire_edge.index.queries import longest_idle, oldest_temporary
from runwire_edge.index.rows import ThreadRow
from runwire_edge.threads.store import ThreadStore

log = logging.getLogger("runwire.edge")

_POLL_EVERY = 5.0

_TEMPORARY_POLL_EVERY = 60.0
_PAGE = 200


async def expire_idle(store: ThreadStore) -> None:
    ttl = store.resources.settings.thread_ttl
    while True:
        await asyncio.sleep(min(_POLL_EVERY, ttl / 4))
        with suppress(Refusal):  # The index is not ready.
            await _expire_before(store, time.time() - ttl)


async def _expire_before(store: ThreadStore, limit: float) -> None:
    after = 0
    while rows := await store.index.ask(partial(longest_idle, after=after, limit=_PAGE)):
        for row in rows:
            if row.updated > limit:
                return
            try:
                if row.status not in ("queued", "running"):
                    await _expire(store, row)
            except (BrokerError, NewerFormat) as error:
                log.warning("A thread could not expire: %s", error)
        after = rows[-1].changed


async def _expire(store: ThreadStore, row: ThreadRow) -> None:
    def tombstone(thread: Thread) -> Deleted | None:
        is_idle = (
            thread.runs
            and not (thread.pending or thread.scheduled)
            and thread.updated <= row.updated
        )
        return thread.tombstone_at(time.time()) if is_idle else None

    await _delete(store, row.agent, row.thread_id, tombstone)


async def _delete(store: ThreadStore, agent: str, thread_id: str, tombstone: Decision) -> bool:
    bus = store.resources.bus
    with making_room(bus):
        seq = await store.logs.get(agent, thread_id).append(tombstone)
    if seq:
        await purge_thread(bus, agent, thread_id, seq)
    return seq is not None


async def expire_temporary(store: ThreadStore) -> None:
    """Delete each temporary thread once its events have expired.

    Until then its run can be rejoined and analysed.
    """

    def tombstone(thread: Thread) -> Deleted | None:
        is_busy = thread.pending or thread.scheduled
        is_over = (
            thread.runs
            and not is_busy
            and thread.updated < time.time() - store.resources.bus.retention
        )
        return thread.tombstone_at(time.time()) if is_over else None

    while True:
        await asyncio.sleep(min(_TEMPORARY_POLL_EVERY, store.resources.bus.retention / 2))
        with suppress(Refusal, BrokerError, NewerFormat):
            deleted = True
            while deleted:
                limit, deleted = time.time() - store.resources.bus.retention, False
                for ids in await store.index.ask(partial(oldest_temporary, before=limit)):
                    deleted |= await _delete(store, *ids, tombstone)

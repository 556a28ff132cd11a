"""Deletes threads that have been idle for longer than `--thread-ttl`."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from runwire.core.records import Deleted
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.nats.connection import BrokerError
from runwire.nats.journal import NewerFormat
from runwire.storage.purge import purge_thread
from runwire_edge.edge import Edge
from runwire_edge.index.queries import longest_idle
from runwire_edge.index.rows import ThreadRow

log = logging.getLogger("runwire.edge")

_POLL_EVERY = 5.0
_PAGE = 200


async def expire_idle(edge: Edge) -> None:
    ttl = edge.settings.thread_ttl
    while True:
        await asyncio.sleep(min(_POLL_EVERY, ttl / 4))
        with suppress(Refusal):  # The index is not ready.
            await _expire_before(edge, time.time() - ttl)


async def _expire_before(edge: Edge, limit: float) -> None:
    after = 0
    while rows := await edge.index.ask(partial(longest_idle, after=after, limit=_PAGE)):
        for row in rows:
            if row.updated > limit:
                return
            try:
                if row.status not in ("queued", "running"):
                    await _expire(edge, row)
            except (BrokerError, NewerFormat) as error:
                log.warning("A thread could not expire: %s", error)
        after = rows[-1].changed


async def _expire(edge: Edge, row: ThreadRow) -> None:
    def tombstone(thread: Thread) -> Deleted | None:
        is_idle = thread.runs and not thread.pending and thread.updated <= row.updated
        return thread.tombstone_at(time.time()) if is_idle else None

    if seq := await edge.threads.get(row.agent, row.thread_id).append(tombstone):
        await purge_thread(edge.bus, row.agent, row.thread_id, seq)

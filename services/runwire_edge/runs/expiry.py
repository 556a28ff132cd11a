"""Deletes threads that have been idle for longer than `--thread-ttl`."""

import asyncio
import logging
import time
from urllib.parse import unquote

from runwire.core.records import Deleted
from runwire.core.thread import Thread
from runwire.nats.connection import BrokerError
from runwire.nats.journal import Journal, NewerFormat, StoredMessage
from runwire.storage.headers import AGENT_HEADER, THREAD_HEADER
from runwire.storage.purge import purge_thread
from runwire.storage.summary import DELETED, summary_of
from runwire_edge.edge import Edge

log = logging.getLogger("runwire.edge")

_POLL_EVERY = 5.0


async def expire_idle(edge: Edge) -> None:
    """Read the records of all threads, each one when it is as old as the time limit.

    If a record is then still the last of its thread, the thread has expired.
    """
    journal = Journal(edge.bus, "threads", edge.bus.subjects.under("threads"))
    read, ttl = 0, edge.settings.thread_ttl
    while True:
        page, more = await journal.page(read, bodies=False)
        for stored in page:
            try:
                await _expire(edge, stored, ttl)
            except (BrokerError, NewerFormat) as error:
                log.warning("A thread could not expire: %s", error)
            read = stored.seq
        if not more:
            await asyncio.sleep(min(_POLL_EVERY, ttl / 2))
            if (await journal.stream_state())["last_seq"] < read:
                read = 0


async def _expire(edge: Edge, stored: StoredMessage, ttl: float) -> None:
    summary = summary_of(stored)
    if summary.status == DELETED or summary.queued or summary.running:
        return
    await asyncio.sleep(summary.at + ttl - time.time())
    last = await Journal(edge.bus, "threads", stored.subject).last()
    if last is None or last.seq != stored.seq:
        return

    def tombstone(thread: Thread) -> Deleted | None:
        ends = [run.ended.at for run in thread.runs if run.ended]
        idle = ends and not thread.pending and max(ends) <= summary.at
        return thread.tombstone_at(time.time()) if idle else None

    ids = unquote(stored.headers[AGENT_HEADER]), unquote(stored.headers[THREAD_HEADER])
    if seq := await edge.threads.get(*ids).append(tombstone):
        await purge_thread(edge.bus, *ids, seq)

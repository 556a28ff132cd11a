"""Deleting threads: on request, and once they have been idle for too long."""

import asyncio
import logging
import time
from urllib.parse import unquote

from runwire.bus import names
from runwire.bus.connection import BrokerError
from runwire.bus.erasing import erase
from runwire.bus.journal import Journal, NewerFormat, Stored
from runwire.bus.seize import bury
from runwire.bus.summary import DELETED, summary_of
from runwire.bus.threads import ThreadLog
from runwire.protocol.records import Deleted
from runwire.protocol.thread import Thread
from runwire_edge.edge import Edge

log = logging.getLogger("runwire.edge")

_LOOK_EVERY = 5.0


async def delete(edge: Edge, thread_log: ThreadLog, thread: Thread) -> None:
    """The tombstone also wakes a worker, which finishes the clean-up if this edge dies."""
    if tombstone := await bury(thread_log, thread, "edge"):
        edge.tasks.start("erase a thread", erase(edge.bus, thread.agent, thread.id, tombstone))


async def expire_idle(edge: Edge) -> None:
    """Follow all logs at a distance of the time limit. A record that is still last has expired."""
    journal = Journal(edge.bus, "threads", edge.bus.names.under("threads"))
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
            await asyncio.sleep(min(_LOOK_EVERY, ttl / 2))
            if (await journal.stream_state())["last_seq"] < read:
                read = 0


async def _expire(edge: Edge, stored: Stored, ttl: float) -> None:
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

    ids = unquote(stored.headers[names.AGENT]), unquote(stored.headers[names.THREAD])
    if seq := await edge.threads.get(*ids).append(tombstone):
        await erase(edge.bus, *ids, seq)

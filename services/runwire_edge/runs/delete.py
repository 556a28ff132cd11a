"""Deleting a thread on request."""

import asyncio

from runwire.core.thread import NO_AGENT, Thread
from runwire.storage.purge import PURGE_DELAY, purge_thread
from runwire.storage.takeover import delete_thread
from runwire_edge.edge import Edge
from runwire_edge.runs.locate import remove_unbound
from runwire_edge.runs.thread_access import ThreadAccess


async def delete(access: ThreadAccess) -> None:
    """Store the tombstone, and purge in the background. If this edge dies, a worker purges."""
    await access.refresh()
    edge = access.edge
    thread = access.thread if access.thread.damaged else access.existing_thread()
    tombstone = await delete_thread(access.watch.log, thread, "edge", edge.nats.guard)
    async with edge.nats.guard():
        if edge.settings.langgraph_api and thread.agent != NO_AGENT:
            await remove_unbound(edge, thread.id)  # An edge may have died before it did that.
        await delete_crons(edge, thread)
    if tombstone:
        edge.tasks.start("purge a thread", _purge_soon(edge, thread, tombstone))


async def _purge_soon(edge: Edge, thread: Thread, tombstone: int) -> None:
    await asyncio.sleep(PURGE_DELAY)
    await purge_thread(edge.bus, thread.agent, thread.id, tombstone)


async def delete_crons(edge: Edge, thread: Thread) -> None:
    """If this is not reached, the scheduler deletes each cron when it is next due."""
    created = thread.origin.at if thread.runs else None
    for cron in list(await edge.crons.all()):
        if (cron.thread_id, cron.thread_created) == (thread.id, created):
            await edge.crons.change(cron.id, lambda _: None)

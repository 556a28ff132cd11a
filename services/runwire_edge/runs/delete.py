"""Deleting a thread on request."""

from runwire.storage.purge import purge_thread
from runwire.storage.takeover import delete_thread
from runwire_edge.runs.thread_access import ThreadAccess


async def delete(access: ThreadAccess) -> None:
    """Store the tombstone, and purge in the background. If this edge dies, a worker purges."""
    await access.refresh()
    edge = access.edge
    thread = access.thread if access.thread.damaged else access.existing_thread()
    tombstone = await delete_thread(access.watch.log, thread, "edge", edge.nats.guard)
    if tombstone:
        edge.tasks.start(
            "purge a thread", purge_thread(edge.bus, thread.agent, thread.id, tombstone)
        )

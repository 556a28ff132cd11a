"""Deletes a thread, whoever has decided that. `purging.py` then removes its data."""

from collections.abc import Awaitable, Callable
from functools import partial

from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal
from runwire.storage.room import data_of_thread, making_room
from runwire.storage.runs.takeover import delete_thread
from runwire.storage.threads.log import ThreadLog
from runwire_edge.index.holdings import Holding, held_for
from runwire_edge.threads.children import Children
from runwire_edge.threads.forgetting import forget_thread
from runwire_edge.threads.store import ThreadStore


class Deleter:
    """It checks no access."""

    def __init__(self, store: ThreadStore, children: Children) -> None:
        self._store, self._children = store, children
        self.on_delete: list[Callable[[Thread], Awaitable[None]]] = []
        """What else must go with a thread."""

    async def delete(self, log: ThreadLog, thread: Thread) -> bool:
        """Cancel its runs, and store its tombstone. False if someone else did that first."""
        nats = self._store.resources.nats
        try:
            if thread.runs and thread.agent != NO_AGENT:
                # The edge that gave the thread its agent may have died before it did this.
                with making_room(nats.bus, data_of_thread(nats.bus, thread)):
                    async with nats.guard():
                        await self._store.remove_unbound(thread)
            is_deleted = await delete_thread(log, thread, "edge", nats.guard) is not None
        except Refusal as refusal:
            if refusal.code != "store_full" or not thread.runs:
                raise
            async with nats.guard():
                await forget_thread(self._store, thread)
            return True
        if is_deleted or thread.agent != NO_AGENT:
            await self.after_delete(thread)
        return is_deleted

    async def after_delete(self, thread: Thread) -> None:
        self._store.index.hurry()
        async with self._store.resources.nats.guard():
            for delete_related in self.on_delete:
                await delete_related(thread)
        if any(run.descendants or run.accepted.lineage for run in thread.runs):
            self._children.look_now()

    async def held_for(self, user: str, after: Holding | None, limit: int) -> list[Holding]:
        """A page of the threads that hold a user's data."""
        return await self._store.index.ask(partial(held_for, user=user, after=after, limit=limit))

    async def read_held(self, holding: Holding) -> Thread | None:
        """None if it has gone. A damaged thread no longer says when it was created."""
        thread = await self._store.read(holding.agent, holding.thread_id)
        is_same = thread.damaged or (thread.runs and thread.origin.at == holding.created)
        return thread if is_same else None

    async def delete_held(self, holding: Holding) -> Thread | None:
        """Return the thread, unless it had gone before."""
        log = self._store.logs.get(holding.agent, holding.thread_id)
        if thread := await self.read_held(holding):
            return thread if await self.delete(log, thread) else None
        # An edge that deletes a thread in a full store cannot tell the index of every other.
        await self._store.index.drop_holding(holding)
        return None

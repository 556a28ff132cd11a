"""Bounds the runs that graphs start, and stops them with their ancestors.

Each such run has its lineage in its "accepted" record. Two rules follow from that:

1. Before a child's thread gets a run, it is counted in the log of the root run. That is one
   compare-and-swap, so the limit is exact on any number of edges.
2. A run that has not ended is aborted once one of its ancestors is deleted, or is told to stop its
   children. Every edge finds such runs in its index, so none is missed if an edge dies halfway.
"""

import asyncio
import sqlite3
import time
from contextlib import suppress

from runwire.core.lineage import Lineage
from runwire.core.records import AbortAsked, ChildrenStopped, ChildStarted
from runwire.core.thread import Thread
from runwire.errors import NewerFormat, Refusal
from runwire.nats.connection import BrokerError, StoreFull, Unavailable
from runwire.storage.room import making_room
from runwire.storage.runs.scheduled import start_scheduled
from runwire_edge.access.permissions import Permission
from runwire_edge.index.lineages import orphans
from runwire_edge.threads.store import ThreadStore
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.threads.watch import end_overdue

_LOOK_EVERY = 1.0


class Children:
    def __init__(self, store: ThreadStore) -> None:
        self._store = store
        self._has_orphans = asyncio.Event()

    async def admit(self, lineage: Lineage, agent: str, thread_id: str) -> Refusal | None:
        """Count a child's thread for its root run, or give the refusal. It is safe to repeat."""
        child, most = f"{agent}/{thread_id}", self._store.resources.settings.max_descendants
        refusal: Refusal | None = None

        def count(thread: Thread) -> ChildStarted | None:
            nonlocal refusal
            root, refusal = thread.root_of(lineage), None
            if root is None or root.stops_children:
                message = "The run that this one descends from was deleted, or was stopped."
                refusal = Refusal(409, "parent_stopped", message)
            elif child in root.descendants or child == f"{thread.agent}/{thread.id}":
                pass
            elif len(root.descendants) >= most:
                message = f"One run may start {most} threads, at any depth (--max-descendants)."
                refusal = Refusal(403, "too_many_descendants", message)
            else:
                return ChildStarted(run=root.id, at=time.time(), child=child)
            return None

        async with self._store.resources.nats.guard():
            await self._store.logs.get(lineage.agent, lineage.thread_id).append(count)
        return refusal

    async def stop(self, access: ThreadAccess, run_id: str) -> None:
        """Stop a run's descendants, and refuse it new ones. The run itself may have ended."""
        access.grant.require(Permission.UPDATE_THREAD)
        await access.refresh()
        run = access.run(run_id)

        def record(thread: Thread) -> ChildrenStopped | None:
            if thread.by_id.get(run.id) is not run or run.stops_children:
                return None
            earlier = run.accepted.earlier_keys
            return ChildrenStopped(run=run.id, at=time.time(), key=run.key, earlier_keys=earlier)

        with making_room(self._store.resources.bus):
            await access.append(record)
        self.look_now()

    def look_now(self) -> None:
        self._has_orphans.set()

    async def stop_orphans(self) -> None:
        """This costs NATS nothing while there are none."""
        index = self._store.index
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_orphans.wait(), _LOOK_EVERY)
            read = index.ask if self._has_orphans.is_set() else index.ask_as_it_is
            self._has_orphans.clear()
            with suppress(Refusal, sqlite3.Error):
                for orphan in await read(orphans):
                    with suppress(BrokerError, StoreFull, Unavailable, NewerFormat):
                        await self._abort(*orphan)

    async def _abort(self, agent: str, thread_id: str, run_id: str, key: str) -> None:
        def record(thread: Thread) -> AbortAsked | None:
            run = thread.by_id.get(run_id)
            is_open = run and run.key == key and not (run.ended or run.abort_at)
            return AbortAsked(run=run_id, at=time.time()) if is_open else None

        log = self._store.logs.get(agent, thread_id)
        with making_room(self._store.resources.bus):
            await start_scheduled(log, lambda scheduled: scheduled.accepted.key == key)
            await log.append(record)
        await end_overdue(log)

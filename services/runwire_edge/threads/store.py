"""All threads, with no check of access. Only this package may use it.

A thread of the LangGraph API has no agent until its first run. Until then it is unbound: it is
stored as a thread of `NO_AGENT`, with an empty history. Its first run creates the agent's thread
with the same owner, metadata and time of creation, and only then does the unbound one get its
tombstone. Its records stay until the thread is purged, since overwriting them costs far more.
"""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from runwire.core.expiry import Expiry
from runwire.core.records import Deleted, Patched
from runwire.core.thread import NO_AGENT, Thread
from runwire.nats.journal import Journal
from runwire.nats.subjects import subject_token
from runwire.storage.headers import AGENT_HEADER
from runwire.storage.threads.cache import ThreadCache
from runwire_edge.index.thread_index import ThreadIndex
from runwire_edge.resources import Resources
from runwire_edge.threads.watch import ThreadWatches

_UNBOUND_TOKEN = subject_token(NO_AGENT)
_SET_BY_FIRST_RUN = ("graph_id", "assistant_id")


class ThreadStore:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.logs = ThreadCache(resources.bus)
        self.watches = ThreadWatches(self.logs, resources.tasks)
        self.index = ThreadIndex(resources.nats, resources.settings.index_dir)

    async def read(self, agent: str, thread_id: str) -> Thread:
        async with self.resources.nats.guard():
            return await self.logs.get(agent, thread_id).refresh()

    async def holders(self, thread_id: str, wanted: Callable[[Thread], bool]) -> list[Thread]:
        """The wanted threads that have this id. An unbound one counts only if there is no other.

        One request lists the logs that have the id, so only those are read.
        """
        for _ in range(2):
            async with self.resources.nats.guard():
                agents = await self._agents_with(thread_id)
            bound = [await self.read(agent, thread_id) for agent in agents if agent != NO_AGENT]
            if threads := [thread for thread in bound if thread.exists and wanted(thread)]:
                return threads
            if NO_AGENT not in agents:
                break
            if (unbound := await self.read(NO_AGENT, thread_id)).exists:
                return [unbound] if wanted(unbound) else []
            # Its first run may have come since the listing. The next listing then has that.
        return []

    async def remove_unbound(self, bound: Thread) -> None:
        """Remove the unbound thread that this one began as, if it is still there."""
        log, first = self.logs.get(NO_AGENT, bound.id), bound.runs[0].accepted
        late_metadata: dict[str, Any] = {}
        late_expiry: Expiry | None = None

        def tombstone(unbound: Thread) -> Deleted | None:
            nonlocal late_metadata, late_expiry
            if not unbound.runs or unbound.origin != first.origin:
                return None
            taken = first.thread_metadata.items()
            late_expiry = None if unbound.expiry == first.expiry else unbound.expiry
            late_metadata = dict(item for item in unbound.metadata.items() if item not in taken)
            return replace(unbound.tombstone_at(time.time()), moved=True)

        def patch(thread: Thread) -> Patched | None:
            """Someone changed the unbound thread just as its first run was stored."""
            late = Patched(at=time.time(), metadata=late_metadata, expiry=late_expiry)
            return late if thread is bound else None

        if first.origin and await log.append(tombstone):
            late_metadata = {k: v for k, v in late_metadata.items() if k not in _SET_BY_FIRST_RUN}
            if late_metadata or late_expiry:
                await self.logs.get(bound.agent, bound.id).append(patch)

    async def _agents_with(self, thread_id: str) -> list[str]:
        bus = self.resources.bus
        of_any_agent = f"{bus.subjects.of('threads')}.*.{subject_token(thread_id)}"
        agents = []
        for subject in sorted(await Journal(bus, "threads", of_any_agent).subjects()):
            token = subject.split(".")[-2]
            if token == _UNBOUND_TOKEN:
                agents.append(NO_AGENT)
            elif token == subject_token(token):
                agents.append(token)
            elif last := await Journal(bus, "threads", subject).last():  # The token is a hash.
                agents.append(unquote(last.headers[AGENT_HEADER]))
        return agents

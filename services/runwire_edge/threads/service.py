"""Hands out threads, each only for a `Grant`."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import msgspec

from runwire.core.expiry import Ttl
from runwire.core.records import Imported
from runwire.core.requests import Turn
from runwire.core.thread import CREATED, NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire.nats.fast_client import Incoming
from runwire.nats.subjects import subject_token
from runwire.storage.threads.pruning import prune_thread
from runwire_edge.access.authorizer import Authorizer, Grant
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.agents import Agents, auth_not_applied
from runwire_edge.resources import Resources
from runwire_edge.threads.children import Children
from runwire_edge.threads.creating import create_once, empty_thread, new_first_run
from runwire_edge.threads.deleting import Deleter
from runwire_edge.threads.search import ThreadSearch
from runwire_edge.threads.store import ThreadStore
from runwire_edge.threads.thread_access import NewThread, ThreadAccess, unknown_thread
from runwire_edge.threads.upkeep import Upkeep
from runwire_edge.value_checks import check_metadata, ttl_from

_PRUNE_TIMEOUT = 60.0


class Threads:
    def __init__(self, resources: Resources, authorizer: Authorizer, agents: Agents) -> None:
        self._resources = resources
        self._authorizer = authorizer
        self._agents = agents
        self._store = ThreadStore(resources)
        self.search = ThreadSearch(self._store, agents)
        self.children = Children(self._store)
        self.deleter = Deleter(self._store, self.children)
        self.upkeep = Upkeep(
            self._store, self.children, self.deleter, has_project_auth=authorizer.has_project_auth
        )

    async def authorize(
        self,
        caller: Caller,
        permission: Permission,
        thread_id: str,
        value: dict[str, Any] | None = None,
    ) -> Grant:
        """`value` describes the action to the project's handlers, which may change it."""
        value = {} if value is None else value
        value.setdefault("thread_id", as_uuid(thread_id))
        return await self._authorizer.authorize(caller, permission, value, thread_id)

    async def authorize_search(
        self, caller: Caller, metadata: dict[str, Any], limit: int, **more: Any
    ) -> Grant:
        """`metadata` is what the caller filters by. The project's handlers also see `more`."""
        value = {"metadata": metadata, "values": {}, "status": None, "limit": limit, "offset": 0}
        return await self._authorizer.authorize(caller, Permission.SEARCH_THREADS, value | more)

    @asynccontextmanager
    async def open(self, grant: Grant, agent: str, thread_id: str) -> AsyncIterator[ThreadAccess]:
        """Watch an agent's thread while the context is open. The thread need not exist yet."""
        _require_for(grant, thread_id)
        await self._refuse_unguarded(agent)
        async with AsyncExitStack() as exits:
            async with self._resources.nats.guard():
                watch = await exits.enter_async_context(self._store.watches.of(agent, thread_id))
            yield ThreadAccess(grant, watch, self._store, exits)

    async def find_all(self, grant: Grant, thread_id: str) -> list[Thread]:
        """The threads of any agent that have this id, and that the grant covers."""
        _require_for(grant, thread_id)
        threads = await self._store.holders(thread_id, grant.sees)
        for thread in threads:
            await self._check_guarded(grant, thread)
        return threads

    async def find(self, grant: Grant, thread_id: str) -> Thread | None:
        """The one thread with this id that the grant covers, freshly read."""
        threads = await self.find_all(grant, thread_id)
        if len(threads) > 1:
            agents = " and ".join(quote(thread.agent) for thread in threads[:2])
            message = f"Both {agents} have a thread {quote(thread_id)}."
            raise Refusal(409, "thread_ambiguous", f"{message} Only AG-UI can tell them apart.")
        return threads[0] if threads else None

    async def is_taken(self, thread_id: str) -> bool:
        """Whether any agent has a thread with this id, whoever owns it."""
        return bool(await self._store.holders(thread_id, lambda _: True))

    async def is_unbound(self, thread_id: str) -> bool:
        """Whether a thread that has no agent yet has this id, whoever owns it."""
        return (await self._store.read(NO_AGENT, thread_id)).exists

    @asynccontextmanager
    async def locate(self, grant: Grant, thread_id: str) -> AsyncIterator[ThreadAccess]:
        """Open the thread that `find` gives, or refuse with 404."""
        while thread := await self.find(grant, thread_id):
            async with self.open(grant, thread.agent, thread_id) as access:
                if not (thread.deleted or access.is_known_to_exist):
                    await access.refresh()  # The cache has dropped it since it was found.
                if not thread.deleted:  # An unbound thread can move while it is being opened.
                    access.existing_thread()
                    yield access
                    return
        raise unknown_thread(thread_id)

    @asynccontextmanager
    async def locate_once_bound(self, grant: Grant, thread_id: str) -> AsyncIterator[ThreadAccess]:
        """As `locate`, but wait until the thread exists and has an agent."""
        bus, changed = self._resources.bus, asyncio.Event()

        async def note(_: Incoming) -> None:
            changed.set()

        of_any_agent = f"{bus.subjects.of('log')}.*.{subject_token(thread_id)}"
        unsubscribe = await bus.subscribe(of_any_agent, note)
        try:
            while (thread := await self.find(grant, thread_id)) is None or thread.agent == NO_AGENT:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), self._resources.settings.keepalive)
                changed.clear()
        finally:
            await unsubscribe()
        async with self.open(grant, thread.agent, thread_id) as access:
            await access.refresh()
            yield access

    async def permit_new(
        self,
        caller: Caller,
        thread_id: str,
        metadata: dict[str, Any],
        if_exists: str = "raise",
        ttl: Ttl | None = None,
    ) -> tuple[Grant, NewThread]:
        """Decide whether a caller may create a thread. The project's handlers can add metadata.

        They can also set the `ttl`.
        """
        value: dict[str, Any] = {"metadata": dict(metadata), "if_exists": if_exists}
        value |= {"ttl": {"ttl": ttl.minutes, "strategy": ttl.strategy}} if ttl else {}
        grant = await self.authorize(caller, Permission.CREATE_THREAD, thread_id, value)
        metadata = storable(value["metadata"])
        check_metadata(metadata, self._resources.settings.max_depth)
        ttl = ttl_from(value.get("ttl"))
        return grant, NewThread(metadata, expiry=ttl.starting(time.time()) if ttl else None)

    async def permit_binding(self, access: ThreadAccess) -> NewThread | None:
        """If the id of an agent's new thread is that of an unbound one, what it takes over."""
        unbound = await self._store.read(NO_AGENT, access.thread_id)
        if not unbound.runs:
            return None
        if not access.grant.sees(unbound):
            raise unknown_thread(unbound.id)
        await self._check_guarded(access.grant, unbound)
        return NewThread(unbound.metadata, unbound.origin, unbound.expiry)

    async def create_unbound(
        self, grant: Grant, thread_id: str, new_thread: NewThread, *, is_random: bool = False
    ) -> Thread | None:
        """Create a thread that has no agent yet. The result is None if the id is taken.

        `is_random` says that the id was made up just now, so that no other thread can have it.
        """
        if not is_random and await self.is_taken(thread_id):
            return None
        async with self._resources.nats.guard():
            size = len(msgspec.json.encode(new_thread.metadata))
            await self._resources.bus.capacity.admit_input(size)
        first, created = new_first_run(CREATED, Turn(), grant.caller.identity), list[Thread]()
        if ttl := await self._agents.ttl_for_unbound(new_thread.metadata.get("graph_id")):
            first = msgspec.structs.replace(first, expiry=ttl.starting(first.at))

        def record(thread: Thread) -> Imported:
            created[:] = [thread]
            return empty_thread(thread, first)

        async with self.open(grant, NO_AGENT, thread_id) as access:
            return created[0] if await create_once(access, record, new_thread) else None

    async def delete(self, access: ThreadAccess) -> None:
        access.grant.require(Permission.DELETE_THREAD)
        await access.refresh()
        thread = access.thread if access.thread.damaged else access.existing_thread()
        if not await self.deleter.delete(access.log, thread) and thread.agent == NO_AGENT:
            await self.delete(access)  # Its first run may have moved it.

    async def prune(self, access: ThreadAccess) -> None:
        """Remove all checkpoints but the latest."""
        access.grant.require(Permission.DELETE_THREAD)
        await access.refresh()
        access.existing_thread()
        async with self._resources.nats.guard(_PRUNE_TIMEOUT):
            if not await prune_thread(access.log):
                message = f"The thread {quote(access.thread_id)} has a run in progress."
                raise Refusal(409, "thread_busy", f"{message} Prune it once that has ended.")
        self._store.index.hurry()

    async def _refuse_unguarded(self, agent: str) -> None:
        if agent != NO_AGENT and await self._agents.is_refused(agent):
            raise auth_not_applied(agent)

    async def _check_guarded(self, grant: Grant, thread: Thread) -> None:
        """An unbound thread may be meant for any agent, so only its own user is sure to have it."""
        await self._refuse_unguarded(thread.agent)
        if thread.agent == NO_AGENT and thread.user != grant.caller.account:
            for agent in await self._agents.refused_for_all():
                raise auth_not_applied(agent)


def _require_for(grant: Grant, thread_id: str) -> None:
    if grant.thread_id != thread_id:
        raise TypeError("A grant opens only the thread that `Threads.authorize` was asked about.")

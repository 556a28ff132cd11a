"""Finding a thread by its id alone, as the LangGraph API names it.

Such a thread has no agent until its first run. Until then it is stored as a thread of `NO_AGENT`,
with an empty history. Its first run takes over its owner, metadata and time of creation.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from runwire.agui.view import View
from runwire.core.ending import imported
from runwire.core.records import Accepted, CheckpointPosition, Imported, RunRequest
from runwire.core.thread import CREATED, NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire.storage.agent_registry import AgentInfo
from runwire.storage.purge import purge_thread
from runwire.telemetry.spans import new_trace
from runwire_edge.access.caller import Caller
from runwire_edge.access.project_auth import ThreadAction, as_uuid, storable
from runwire_edge.edge import Edge
from runwire_edge.nats_guard import store_full
from runwire_edge.runs.admission import check_metadata
from runwire_edge.runs.thread_access import ThreadAccess, unknown_thread, watch_thread

UNBOUND = AgentInfo(name=NO_AGENT, state={}, tools=[], capabilities={})


async def holders_of(edge: Edge, thread_id: str) -> list[tuple[AgentInfo, Thread]]:
    """Every thread with this id, whoever owns it."""

    async def held_by(agents: list[AgentInfo]) -> list[tuple[AgentInfo, Thread]]:
        logs = [edge.threads.get(agent.name, thread_id) for agent in agents]
        async with edge.nats.guard():
            threads = await asyncio.gather(*(log.refresh() for log in logs))
        return [
            pair for pair in zip(agents, threads, strict=True) if pair[1].runs or pair[1].damaged
        ]

    known = await edge.all_agents()
    if found := await held_by(known):
        return found
    # The first run stores the agent's thread before it deletes the other, so look in that order.
    if found := await held_by([UNBOUND]):
        return found
    return await held_by(await edge.all_agents(fresh=True))


@asynccontextmanager
async def locate_thread(
    edge: Edge,
    caller: Caller,
    thread_id: str,
    action: ThreadAction,
    details: dict[str, Any] | None = None,
) -> AsyncIterator[ThreadAccess]:
    """Open the one thread with this id that the caller can see. It is freshly read."""
    details = {} if details is None else details
    details["thread_id"] = as_uuid(thread_id)
    caller = await edge.authorize(caller, action, details)
    if (agent := await agent_of(edge, caller, thread_id)) is None:
        raise unknown_thread(thread_id)
    async with watch_thread(edge, caller, agent, thread_id) as access:
        access.existing_thread()
        yield access


async def agent_of(edge: Edge, caller: Caller, thread_id: str) -> AgentInfo | None:
    agents = [agent for agent, thread in await holders_of(edge, thread_id) if caller.sees(thread)]
    if len(agents) > 1:
        names = " and ".join(quote(agent.name) for agent in agents[:2])
        message = f"Both {names} have a thread {quote(thread_id)}. Only AG-UI can tell them apart."
        raise Refusal(409, "thread_ambiguous", message)
    return agents[0] if agents else None


def empty_thread(thread: Thread, accepted: Accepted) -> Imported:
    """The record that creates a thread with no history."""
    first = replace(accepted, run=CREATED, key=secrets.token_hex(6), request=RunRequest())
    first = replace(first, notifies=False, supersedes=None)
    return imported(thread.agent, thread.id, first, View(state={}), [], CheckpointPosition())


async def create_thread(
    edge: Edge, caller: Caller, thread_id: str, metadata: dict[str, Any], if_exists: str
) -> bool:
    """Create a thread with no agent. Return False if the id is taken."""
    details = {"thread_id": as_uuid(thread_id), "metadata": metadata, "if_exists": if_exists}
    caller = await edge.authorize(caller, "create", details)
    metadata = storable(cast(dict[str, Any], details["metadata"]))
    check_metadata(metadata, edge.settings.max_depth)
    if await holders_of(edge, thread_id):
        return False
    now = time.time()
    accepted = Accepted(
        run=CREATED,
        at=now,
        key="",
        request=RunRequest(),
        start_by=now,
        trace=new_trace(),
        identity=caller.identity,
        thread_metadata=metadata,
    )
    async with edge.nats.guard():
        if not await edge.capacity.fits(len(msgspec.json.encode(metadata))):
            raise store_full()
        log = edge.threads.get(NO_AGENT, thread_id)
        return bool(await log.append(lambda t: None if t.runs else empty_thread(t, accepted)))


async def remove_unbound(edge: Edge, thread_id: str) -> None:
    log = edge.threads.get(NO_AGENT, thread_id)
    if seq := await log.append(lambda t: t.tombstone_at(time.time()) if t.runs else None):
        await purge_thread(edge.bus, NO_AGENT, thread_id, seq)

"""What the console shows around a thread: its agent's graph, its cost and its linked threads."""

import asyncio
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from runwire.core.run import Run
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal
from runwire.storage.worker_queries import Describe, ask_worker
from runwire_edge.access.caller import Caller
from runwire_edge.access.project_auth import as_uuid
from runwire_edge.edge import Edge
from runwire_edge.index.queries import Query
from runwire_edge.index.rows import ThreadRow
from runwire_edge.index.terms import match_any_of
from runwire_edge.runs.assistants import read_assistant
from runwire_edge.runs.locate import holders_of
from runwire_edge.runs.search import find_threads

# Deep Agents writes this key into the metadata of an async subagent's thread.
_PARENT = "parent_thread_id"
_MOST_CHILDREN = 200


@dataclass(frozen=True)
class AgentDetails:
    takes_messages: bool
    input_schema: dict[str, Any] | None
    context_schema: dict[str, Any] | None
    settable: list[str]
    """The keys of the context that this caller may set."""
    graph: dict[str, Any]


async def describe_agent(edge: Edge, caller: Caller, name: str) -> AgentDetails:
    agent = await edge.agent(name)
    await read_assistant(edge, caller, name)

    async def ask(what: Literal["schemas", "graph"]) -> Any:
        query = Describe(identity=caller.identity, what=what)
        return msgspec.json.decode(await ask_worker(edge.bus, name, query))

    schemas, graph = await ask("schemas"), await ask("graph")
    keys = (schemas["context_schema"] or {}).get("properties", ())
    given = schemas["input_schema"] or {}
    return AgentDetails(
        takes_messages=agent.needs_message or "messages" in given.get("properties", ()),
        input_schema=schemas["input_schema"],
        context_schema=schemas["context_schema"],
        settable=[key for key in keys if edge.client_keys.may_set(key, caller)],
        graph=graph,
    )


async def price_runs(edge: Edge, runs: list[Run]) -> dict[str, float | None]:
    """The dollars of each ended run, by its id. A long thread takes a while, so a thread works."""
    used = [(run, run.terminal.usage or []) for run in runs if run.terminal]

    def price() -> dict[str, float | None]:
        estimate = edge.prices.estimate
        return {run.id: estimate(usage, int(run.accepted.at * 1000)) for run, usage in used}

    return await asyncio.to_thread(price)


async def find_parent(edge: Edge, caller: Caller, child: Thread) -> tuple[str, Thread] | None:
    """The agent and the thread that started an async subagent, if the caller may read them."""
    parent_id = child.metadata.get(_PARENT)
    if not isinstance(parent_id, str) or not 0 < len(parent_id) <= edge.settings.max_id_length:
        return None
    try:
        caller = await edge.authorize(caller, "read", {"thread_id": as_uuid(parent_id)})
    except Refusal:
        return None
    holders = await holders_of(edge, parent_id)
    return next(
        ((agent.name, one) for agent, one in holders if one.runs and caller.sees(one)), None
    )


async def find_children(edge: Edge, caller: Caller, parent: Thread) -> list[ThreadRow]:
    query = Query(conditions=[match_any_of(_PARENT, [parent.id])], limit=_MOST_CHILDREN)
    page = await find_threads(edge, caller, query, {_PARENT: parent.id})
    return [row for row in page.items if row.agent != NO_AGENT]

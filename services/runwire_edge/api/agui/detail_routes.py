"""The routes for an agent's graph, and for a thread's cost and links."""

from typing import Any, Literal

import msgspec
from aiohttp import web

from runwire.core.thread import Thread
from runwire.rpc.worker_queries import Describe, ask_worker
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.opening import THREAD, thread_of
from runwire_edge.api.http.params import CALLER, EDGE, path_id
from runwire_edge.api.http.responses import JsonBody, json_response
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.index.rows import ThreadRow
from runwire_edge.threads.links import find_children, find_parent
from runwire_edge.threads.reading import read_thread

routes = RouteTable()


class GraphBody(JsonBody, frozen=True, kw_only=True):
    takes_messages: bool
    input_schema: dict[str, Any] | None
    context_schema: dict[str, Any] | None
    settable: list[str]
    """The keys of the context that this caller may set."""
    graph: dict[str, Any]


class CostBody(JsonBody, frozen=True, kw_only=True):
    cost_usd: float | None
    runs: dict[str, float | None]


class ThreadLink(JsonBody, frozen=True, kw_only=True):
    agent: str
    thread_id: str
    title: str
    status: str


class LinksBody(JsonBody, frozen=True, kw_only=True):
    parent: ThreadLink | None
    children: list[ThreadLink]


@routes.add(
    "GET /agents/{agent}/graph",
    Permission.READ_ASSISTANT,
    "An agent's graph and schemas",
    {200: GraphBody},
)
async def get_graph(request: web.Request) -> web.Response:
    edge, caller = request.app[EDGE], request[CALLER]
    agent = await edge.agents.get(path_id(request, "agent"))
    await edge.assistants.read(caller, agent.name)

    async def ask(what: Literal["schemas", "graph"]) -> Any:
        query = Describe(principal=caller.principal, what=what)
        return msgspec.json.decode(await ask_worker(edge.resources.bus, agent.name, query))

    schemas = await ask("schemas")
    input_keys = (schemas["input_schema"] or {}).get("properties", ())
    context_keys = (schemas["context_schema"] or {}).get("properties", ())
    body = GraphBody(
        takes_messages=agent.needs_message or "messages" in input_keys,
        input_schema=schemas["input_schema"],
        context_schema=schemas["context_schema"],
        settable=[key for key in context_keys if edge.guards.client_keys.may_set(key, caller)],
        graph=await ask("graph"),
    )
    return json_response(body)


@routes.add(
    f"GET {THREAD}/cost", Permission.READ_THREAD, "What a thread and its runs cost", {200: CostBody}
)
async def get_cost(request: web.Request) -> web.Response:
    async with thread_of(request, Permission.READ_THREAD) as access:
        runs = await request.app[EDGE].figures.price((await read_thread(access)).runs)
    known = [cost for cost in runs.values() if cost is not None]
    return json_response(
        CostBody(cost_usd=sum(known) if len(known) == len(runs) else None, runs=runs)
    )


@routes.add(
    f"GET {THREAD}/links",
    (Permission.READ_THREAD, Permission.SEARCH_THREADS),
    "A thread's parent and async subagents",
    {200: LinksBody},
)
async def get_links(request: web.Request) -> web.Response:
    threads, caller = request.app[EDGE].threads, request[CALLER]
    async with thread_of(request, Permission.READ_THREAD) as access:
        thread = await read_thread(access)
        if caller.read_scope:  # Such a token shows nothing of other threads.
            return json_response(LinksBody(parent=None, children=[]))
        parent = await find_parent(threads, access)
    children = [_link(row, row.thread_id) for row in await find_children(threads, caller, thread)]
    return json_response(
        LinksBody(parent=_link(parent, parent.id) if parent else None, children=children)
    )


def _link(thread: Thread | ThreadRow, thread_id: str) -> ThreadLink:
    return ThreadLink(
        agent=thread.agent, thread_id=thread_id, title=thread.title, status=thread.status
    )

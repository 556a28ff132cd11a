"""The routes for an agent's graph, and for a thread's cost and links."""

from typing import Any

from aiohttp import web

from runwire_edge.api.agui.thread_routes import THREAD
from runwire_edge.api.params import CALLER, EDGE, path_id, thread_of
from runwire_edge.api.responses import JsonBody, json_response
from runwire_edge.api.route_table import RouteTable
from runwire_edge.runs import details
from runwire_edge.runs.lookup import read_thread

routes = RouteTable()


class GraphBody(JsonBody, frozen=True, kw_only=True):
    takes_messages: bool
    input_schema: dict[str, Any] | None
    context_schema: dict[str, Any] | None
    settable: list[str]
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


@routes.add("GET /agents/{agent}/graph", "An agent's graph and schemas", {200: GraphBody})
async def get_graph(request: web.Request) -> web.Response:
    edge, name = request.app[EDGE], path_id(request, "agent")
    return json_response(
        GraphBody(**vars(await details.describe_agent(edge, request[CALLER], name)))
    )


@routes.add(f"GET {THREAD}/cost", "What a thread and its runs cost", {200: CostBody})
async def get_cost(request: web.Request) -> web.Response:
    async with thread_of(request, "read") as access:
        runs = await details.price_runs(access.edge, (await read_thread(access)).runs)
    known = [cost for cost in runs.values() if cost is not None]
    return json_response(
        CostBody(cost_usd=sum(known) if len(known) == len(runs) else None, runs=runs)
    )


@routes.add(f"GET {THREAD}/links", "A thread's parent and async subagents", {200: LinksBody})
async def get_links(request: web.Request) -> web.Response:
    if request[CALLER].read_scope:  # Such a token shows nothing of other threads.
        return json_response(LinksBody(parent=None, children=[]))
    async with thread_of(request, "read") as access:
        edge, thread, parent = access.edge, await read_thread(access), None
        if found := await details.find_parent(edge, request[CALLER], thread):
            agent, one = found
            parent = ThreadLink(agent=agent, thread_id=one.id, title=one.title, status=one.status)
    children = [
        ThreadLink(agent=row.agent, thread_id=row.thread_id, title=row.title, status=row.status)
        for row in await details.find_children(edge, request[CALLER], thread)
    ]
    return json_response(LinksBody(parent=parent, children=children))

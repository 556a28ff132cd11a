"""The routes that say who the caller is, and how the deployment is doing.

They are under /runwire, so that they take no path from a project's own application.
"""

from aiohttp import web

from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.opening import admin_grant
from runwire_edge.api.http.params import CALLER, EDGE
from runwire_edge.api.http.responses import JsonBody, json_response
from runwire_edge.api.http.route_table import Open, RouteTable

routes = RouteTable()


class CallerBody(JsonBody, frozen=True, kw_only=True):
    user_id: str | None
    is_admin: bool
    is_approver: bool
    needs_approver: list[str]
    """The tools that only another user, who is an approver or an admin, can approve."""


class AgentLoad(JsonBody, frozen=True, kw_only=True):
    name: str
    queued: int
    running: int


class StoreUse(JsonBody, frozen=True, kw_only=True):
    used_bytes: int
    size_bytes: int | None
    is_nearly_full: bool


class DeploymentBody(JsonBody, frozen=True, kw_only=True):
    agents: list[AgentLoad]
    store: StoreUse


@routes.add("GET /runwire/caller", Open.TO_ANY_CALLER, "Who the caller is", {200: CallerBody})
async def get_caller(request: web.Request) -> web.Response:
    edge, caller = request.app[EDGE], request[CALLER]
    body = CallerBody(
        user_id=caller.identity.sub if caller.identity else None,
        is_admin=edge.guards.authorizer.may_operate(caller),
        is_approver=caller.is_approver,
        needs_approver=edge.settings.approvers_tools,
    )
    return json_response(body)


@routes.add(
    "GET /runwire/deployment",
    Permission.OPERATE,
    "Each agent's runs, and how full the store is",
    {200: DeploymentBody},
)
async def get_deployment(request: web.Request) -> web.Response:
    await admin_grant(request)
    edge = request.app[EDGE]
    counts, capacity = edge.figures.run_counts, edge.resources.bus.capacity
    async with edge.resources.nats.guard():
        await counts.update()
        is_nearly_full = await capacity.is_nearly_full()
    refused = await edge.agents.refused()
    agents = [
        AgentLoad(name=name, queued=queued, running=counts.running[name])
        for name, queued in counts.queued.items()
        if name not in refused
    ]
    use = StoreUse(
        used_bytes=capacity.used, size_bytes=capacity.size, is_nearly_full=is_nearly_full
    )
    return json_response(DeploymentBody(agents=agents, store=use))

"""The routes that only admins may use: an agent's versions and rollout, and a run's prompts."""

from typing import Annotated, Any

import msgspec
from aiohttp import web

from runwire.agui.input import parse_body
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.opening import RUN, admin_grant, thread_of
from runwire_edge.api.http.long_lists import list_answer
from runwire_edge.api.http.params import EDGE, body_of, path_id
from runwire_edge.api.http.responses import JsonBody, json_response
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.runs.diagnostics import prompts_of
from runwire_edge.threads.reading import read_run

routes = RouteTable()

Weight = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class VersionBody(JsonBody, frozen=True, kw_only=True):
    version: str
    workers: int
    weight: float | None
    running: int
    waiting: int


class VersionList(JsonBody, frozen=True, kw_only=True):
    versions: list[VersionBody]


class RolloutRequest(JsonBody, frozen=True, kw_only=True, forbid_unknown_fields=True):
    weights: dict[str, Weight]


class PromptBody(JsonBody, frozen=True, kw_only=True):
    started_at: int
    node: str | None
    path: list[str | None]
    provider: str | None
    model: str | None
    tools: list[Any]
    params: dict[str, Any]
    messages: list[dict[str, Any]]


class PromptList(JsonBody, frozen=True, kw_only=True):
    prompts: list[PromptBody]


@routes.add(
    "GET /agents/{agent}/versions",
    Permission.OPERATE,
    "An agent's versions",
    {200: VersionList},
    filters=True,
)
async def get_versions(request: web.Request) -> web.Response:
    grant = await admin_grant(request)
    agent = await request.app[EDGE].agents.get(path_id(request, "agent"))
    return await _versions_answer(request, grant, agent.name)


@routes.add(
    "PUT /agents/{agent}/rollout",
    Permission.OPERATE,
    "Set the weights of an agent's versions",
    {200: VersionList},
    body=RolloutRequest,
)
async def put_rollout(request: web.Request) -> web.Response:
    edge, grant = request.app[EDGE], await admin_grant(request)
    agent = await edge.agents.get(path_id(request, "agent"))
    body = parse_body(await body_of(request), RolloutRequest, '{"weights": {"v1": 90, "v2": 10}}')
    await edge.versions.roll_out(grant, agent.name, body.weights)
    return await _versions_answer(request, grant, agent.name)


async def _versions_answer(request: web.Request, grant: Grant, agent: str) -> web.Response:
    versions = await request.app[EDGE].versions.of_agent(grant, agent)
    return json_response(VersionList(versions=[VersionBody(**v._asdict()) for v in versions]))


@routes.add(
    f"GET {RUN}/prompts",
    (Permission.OPERATE, Permission.READ_THREAD),
    "What each model call of a run was sent",
    {200: PromptList},
    filters=True,
)
async def get_prompts(request: web.Request) -> web.StreamResponse:
    grant = await admin_grant(request)
    async with thread_of(request, Permission.READ_THREAD) as access:
        prompts = prompts_of(grant, access, await read_run(access, path_id(request, "run")))
        timed = (b'{"startedAt":%d,%b' % (at * 1000, prompt[1:]) async for at, prompt in prompts)
        return await list_answer(request, timed, key="prompts")

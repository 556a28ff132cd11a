"""The routes under /agents. docs/reference/http.md describes them."""

import math
import time
from functools import partial

import msgspec
from aiohttp import web

from runwire.agui.input import RunAgentInput
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.following import Follower
from runwire_edge.api.agui.opening import RUN, THREAD, admin_grant, thread_of
from runwire_edge.api.agui.serializers import (
    AgentList,
    RunBody,
    RunPage,
    ThreadBody,
    TokenBody,
    agent_list,
    run_body,
    run_page,
    thread_body,
)
from runwire_edge.api.agui.streaming import (
    START_OPTIONS,
    START_RESPONSES,
    STREAM_OPTIONS,
    STREAM_RESPONSES,
    dialect_of,
    input_of,
    start_run,
    stream_response,
)
from runwire_edge.api.agui.thread_routes import CURSOR, DEFAULT_LIMIT, LIMIT
from runwire_edge.api.http.params import EDGE, Choice, Count, body_of, path_id
from runwire_edge.api.http.responses import json_response
from runwire_edge.api.http.route_table import Open, RouteTable
from runwire_edge.fanout.viewer import send_json
from runwire_edge.runs.diagnostics import failure_of
from runwire_edge.runs.service import START_RUN
from runwire_edge.runs.stopping import abort_run, abort_value
from runwire_edge.threads.reading import list_runs, read_run, read_thread, read_view

routes = RouteTable()


_TTL, _DEFAULT_TTL = Count("ttl", 86_400), 900
_FOLLOW = Choice("follow", ("true", "false"))
_RESET = Choice("reset", ("false", "true"))
_CHILDREN = Choice("children", ("false", "true"))
_HISTORY = Choice("history", ("false", "true"))


@routes.add(
    "POST /agents/{agent}/runs",
    START_RUN,
    "Start a run",
    START_RESPONSES,
    *START_OPTIONS,
    body=RunAgentInput,
)
async def post_run(request: web.Request) -> web.StreamResponse:
    agent = await request.app[EDGE].agents.get(path_id(request, "agent"))
    run_input = input_of(request, await body_of(request))
    return await start_run(request, agent, run_input, dialect_of(request, run_input))


@routes.add("GET /agents", Open.TO_ANY_CALLER, "The agents", {200: AgentList}, filters=True)
async def get_agents(request: web.Request) -> web.Response:
    agents = request.app[EDGE].agents
    return json_response(agent_list(await agents.all(fresh=True), await agents.count_workers()))


@routes.add(f"GET {THREAD}", Permission.READ_THREAD, "A thread", {200: ThreadBody})
async def get_thread(request: web.Request) -> web.StreamResponse:
    async with thread_of(request, Permission.READ_THREAD) as access:

        async def build() -> tuple[bytes, None]:
            return msgspec.json.encode(thread_body(*await read_view(access))), None

        async with request.app[EDGE].viewers.large_answers.shared(None, build) as (body, _):
            return await send_json(request, body)


@routes.add(f"DELETE {THREAD}", Permission.DELETE_THREAD, "Delete a thread", {204: ()})
async def delete_named_thread(request: web.Request) -> web.Response:
    async with thread_of(request, Permission.DELETE_THREAD) as access:
        await request.app[EDGE].threads.delete(access)
    return web.Response(status=204)


@routes.add(
    f"GET {THREAD}/events",
    Permission.READ_THREAD,
    "A thread's history and runs",
    STREAM_RESPONSES,
    *STREAM_OPTIONS,
    _FOLLOW,
    _RESET,
)
async def get_thread_events(request: web.Request) -> web.StreamResponse:
    endless, reset = _FOLLOW.read(request) == "true", _RESET.read(request) == "true"
    async with thread_of(request, Permission.READ_THREAD) as access:
        follow = partial(Follower.follow_thread, endless=endless, reset=reset)
        return await stream_response(request, access, dialect_of(request), follow)


@routes.add(
    f"POST {THREAD}/tokens",
    Permission.READ_THREAD,
    "Mint a read-only token",
    {201: TokenBody},
    _TTL,
)
async def post_token(request: web.Request) -> web.Response:
    expires = math.ceil(time.time()) + (_TTL.read(request) or _DEFAULT_TTL)
    async with thread_of(request, Permission.READ_THREAD) as access:
        await read_thread(access)
        token = await request.app[EDGE].guards.read_tokens.mint(access.own_thread(), expires)
    return json_response(TokenBody(token=token, expires_at=expires * 1000), status=201)


@routes.add(
    f"GET {THREAD}/runs",
    Permission.READ_THREAD,
    "Runs, newest first",
    {200: RunPage},
    LIMIT,
    CURSOR,
    filters=True,
)
async def get_runs(request: web.Request) -> web.Response:
    limit, cursor = LIMIT.read(request) or DEFAULT_LIMIT, CURSOR.read(request)
    async with thread_of(request, Permission.READ_THREAD) as access:
        page = await list_runs(access, cursor, limit)
    return json_response(run_page(path_id(request, "thread"), page))


@routes.add(f"GET {RUN}", (Permission.READ_THREAD, Permission.OPERATE), "A run", {200: RunBody})
async def get_run(request: web.Request) -> web.Response:
    async with thread_of(request, Permission.READ_THREAD) as access:
        run, failure = await read_run(access, path_id(request, "run")), None
        if request.app[EDGE].guards.authorizer.may_operate(access.caller):
            failure = await failure_of(await admin_grant(request), access, run)
    return json_response(run_body(path_id(request, "thread"), run, failure))


@routes.add(
    f"GET {RUN}/events",
    Permission.READ_THREAD,
    "A run's events",
    STREAM_RESPONSES,
    *STREAM_OPTIONS,
    _HISTORY,
)
async def get_run_events(request: web.Request) -> web.StreamResponse:
    history = _HISTORY.read(request) == "true"
    async with thread_of(request, Permission.READ_THREAD) as access:
        follow = partial(Follower.follow_run, run_id=path_id(request, "run"), history=history)
        return await stream_response(request, access, dialect_of(request), follow)


@routes.add(
    f"POST {RUN}/abort",
    Permission.UPDATE_THREAD,
    "Stop a run",
    {200: RunBody, 202: RunBody},
    _CHILDREN,
)
async def post_abort(request: web.Request) -> web.Response:
    with_children = _CHILDREN.read(request) == "true"
    async with thread_of(request, Permission.UPDATE_THREAD, abort_value()) as access:
        if with_children:
            await request.app[EDGE].threads.children.stop(access, path_id(request, "run"))
        run = await abort_run(access, path_id(request, "run"))
    return json_response(run_body(path_id(request, "thread"), run), 200 if run.ended else 202)

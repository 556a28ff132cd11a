"""The routes under /agents. docs/reference/http.md describes them."""

import math
import time
from functools import partial

import msgspec
from aiohttp import web

from runwire.agui.input import RunAgentInput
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
    START_ANSWERS,
    START_OPTIONS,
    STREAM_ANSWERS,
    STREAM_OPTIONS,
    dialect_of,
    input_of,
    start_run,
    stream_response,
)
from runwire_edge.api.agui.thread_routes import CURSOR, DEFAULT_LIMIT, LIMIT, RUN, THREAD
from runwire_edge.api.params import EDGE, Choice, Count, body_of, path_id, thread_of
from runwire_edge.api.responses import json_response
from runwire_edge.api.route_table import RouteTable
from runwire_edge.fanout.viewer import send_json
from runwire_edge.runs import lookup
from runwire_edge.runs.abort import abort_run
from runwire_edge.runs.delete import delete
from runwire_edge.runs.follow import follow_run, follow_thread

routes = RouteTable()


_TTL, _DEFAULT_TTL = Count("ttl", 86_400), 900
_FOLLOW = Choice("follow", ("true", "false"))
_RESET = Choice("reset", ("false", "true"))
_HISTORY = Choice("history", ("false", "true"))


@routes.add(
    "POST /agents/{agent}/runs", "Start a run", START_ANSWERS, *START_OPTIONS, body=RunAgentInput
)
async def post_run(request: web.Request) -> web.StreamResponse:
    agent = await request.app[EDGE].agent(path_id(request, "agent"))
    given = input_of(request, await body_of(request))
    return await start_run(request, agent.name, given, dialect_of(request, given))


@routes.add("GET /agents", "The agents", {200: AgentList})
async def get_agents(request: web.Request) -> web.Response:
    workers = await lookup.count_workers(request.app[EDGE])
    return json_response(agent_list(await lookup.list_agents(request.app[EDGE]), workers))


@routes.add(f"GET {THREAD}", "A thread", {200: ThreadBody})
async def get_thread(request: web.Request) -> web.StreamResponse:
    async with thread_of(request, "read") as access:

        async def build() -> tuple[bytes, None]:
            return msgspec.json.encode(thread_body(*await lookup.read_view(access))), None

        async with access.edge.snapshots.shared(None, build) as (body, _):
            return await send_json(request, body)


@routes.add(f"DELETE {THREAD}", "Delete a thread", {204: ()})
async def delete_named_thread(request: web.Request) -> web.Response:
    async with thread_of(request, "delete") as access:
        await delete(access)
    return web.Response(status=204)


@routes.add(
    f"GET {THREAD}/events",
    "A thread's history and runs",
    STREAM_ANSWERS,
    *STREAM_OPTIONS,
    _FOLLOW,
    _RESET,
)
async def get_thread_events(request: web.Request) -> web.StreamResponse:
    endless, reset = _FOLLOW.read(request) == "true", _RESET.read(request) == "true"
    async with thread_of(request, "read") as access:
        follow = partial(follow_thread, access, endless=endless, reset=reset)
        return await stream_response(request, access, dialect_of(request), follow)


@routes.add(f"POST {THREAD}/tokens", "Mint a read-only token", {201: TokenBody}, _TTL)
async def post_token(request: web.Request) -> web.Response:
    expires = math.ceil(time.time()) + (_TTL.read(request) or _DEFAULT_TTL)
    async with thread_of(request, "read") as access:
        token = await access.edge.read_tokens.mint(await lookup.read_thread(access), expires)
    return json_response(TokenBody(token=token, expires_at=expires * 1000), status=201)


@routes.add(f"GET {THREAD}/runs", "Runs, newest first", {200: RunPage}, LIMIT, CURSOR)
async def get_runs(request: web.Request) -> web.Response:
    limit, cursor = LIMIT.read(request) or DEFAULT_LIMIT, CURSOR.read(request)
    async with thread_of(request, "read") as access:
        page = await lookup.list_runs(access, cursor, limit)
    return json_response(run_page(path_id(request, "thread"), page))


@routes.add(f"GET {RUN}", "A run", {200: RunBody})
async def get_run(request: web.Request) -> web.Response:
    async with thread_of(request, "read") as access:
        run = await lookup.read_run(access, path_id(request, "run"))
    return json_response(run_body(path_id(request, "thread"), run))


@routes.add(f"GET {RUN}/events", "A run's events", STREAM_ANSWERS, *STREAM_OPTIONS, _HISTORY)
async def get_run_events(request: web.Request) -> web.StreamResponse:
    history = _HISTORY.read(request) == "true"
    async with thread_of(request, "read") as access:
        follow = partial(follow_run, access, path_id(request, "run"), history=history)
        return await stream_response(request, access, dialect_of(request), follow)


@routes.add(f"POST {RUN}/abort", "Stop a run", {200: RunBody, 202: RunBody})
async def post_abort(request: web.Request) -> web.Response:
    async with thread_of(request, "update") as access:
        run = await abort_run(access, path_id(request, "run"))
    return json_response(run_body(path_id(request, "thread"), run), 200 if run.ended else 202)

"""The HTTP routes."""

import math
import time
from collections import Counter
from contextlib import AsyncExitStack

from aiohttp import web

from runwire.bus.lease import live_workers
from runwire.bus.listing import Listing
from runwire.listening import metrics_response
from runwire_edge import playing, streams
from runwire_edge.access.caller import CALLER
from runwire_edge.access.gate import GATE
from runwire_edge.deleting import delete
from runwire_edge.describing import describe_listed, describe_run, describe_thread
from runwire_edge.openapi import DOCUMENT
from runwire_edge.reading import (
    EDGE,
    body_of,
    dialect_of,
    input_of,
    known,
    known_run,
    named_watch,
    number,
    option,
    path_id,
    visible,
)
from runwire_edge.responses import json_response
from runwire_edge.watch import end_overdue

routes = web.RouteTableDef()

# aiohttp's default pattern would refuse an id with a brace in it.
_AGENT = "/agents/{agent:[^/]+}"
_THREAD = _AGENT + "/threads/{thread:[^/]+}"
_RUN = _THREAD + "/runs/{run:[^/]+}"

_PAGE, _LARGEST_PAGE = 50, 200
_TTL, _LONGEST_TTL = 900, 86_400


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    return json_response({"status": "ok"})


@routes.get("/readyz")
async def readiness(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    edge.refuse_if_draining()
    async with edge.broker():
        return json_response({"status": "ok"})


@routes.get("/metrics")
async def scrape(request: web.Request) -> web.Response:
    await request.app[EDGE].count_runs()
    return metrics_response()


@routes.get("/openapi.json")
async def openapi(request: web.Request) -> web.Response:
    return json_response(DOCUMENT)


@routes.get("/agents")
async def list_agents(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    async with edge.broker():
        workers = Counter(name for served in await live_workers(edge.bus) for name in served)
        agents = await edge.agents.all()
    listed = [
        {"name": agent.name, "workers": workers[agent.name], "capabilities": agent.capabilities}
        for agent in agents
    ]
    return json_response({"agents": listed})


@routes.post(_AGENT + "/runs")
async def start_run(request: web.Request) -> web.StreamResponse:
    agent = await request.app[EDGE].agent(path_id(request, "agent"))
    given = input_of(request, await body_of(request))
    return await streams.post_run(request, agent.name, given, dialect_of(request, given))


@routes.get(_RUN + "/events", allow_head=False)
async def run_events(request: web.Request) -> web.StreamResponse:
    history = option(request, "history", ("false", "true")) == "true"
    async with AsyncExitStack() as held:
        watch, run_id = await named_watch(request, held), path_id(request, "run")
        return await streams.stream_run(
            request, watch, run_id, dialect_of(request), history=history
        )


@routes.get(_THREAD + "/events", allow_head=False)
async def thread_events(request: web.Request) -> web.StreamResponse:
    follow = option(request, "follow", ("true", "false")) == "true"
    reset = option(request, "reset", ("false", "true")) == "true"
    async with AsyncExitStack() as held:
        watch, dialect = await named_watch(request, held), dialect_of(request)
        return await streams.stream_thread(request, watch, dialect, follow=follow, reset=reset)


@routes.post(_RUN + "/abort")
async def abort_run(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    async with AsyncExitStack() as held:
        watch = await named_watch(request, held)
        async with edge.broker():
            thread = await watch.log.refresh()
        run = known_run(request, thread, path_id(request, "run"))
        await edge.abort_and_wait(watch, run)
        return json_response(describe_run(thread, run), status=200 if run.ended else 202)


@routes.get(_THREAD + "/runs")
async def list_runs(request: web.Request) -> web.Response:
    limit = number(request, "limit", _LARGEST_PAGE) or _PAGE
    before = number(request, "cursor", 1 << 62)
    async with AsyncExitStack() as held:
        watch = await named_watch(request, held)
        async with request.app[EDGE].broker():
            thread = known(request, await watch.log.refresh())
            await end_overdue(watch.log)
    end = min(before or len(thread.runs), len(thread.runs))
    start = max(0, end - limit)
    listed = [describe_run(thread, run) for run in reversed(thread.runs[start:end])]
    return json_response({"runs": listed, "nextCursor": str(start) if start else None})


@routes.get(_RUN)
async def get_run(request: web.Request) -> web.Response:
    async with AsyncExitStack() as held:
        watch = await named_watch(request, held)
        async with request.app[EDGE].broker():
            thread = await watch.log.refresh()
            await end_overdue(watch.log)
        return json_response(
            describe_run(thread, known_run(request, thread, path_id(request, "run")))
        )


@routes.get(_THREAD)
async def get_thread(request: web.Request) -> web.Response:
    async with AsyncExitStack() as held:
        watch = await named_watch(request, held)
        async with request.app[EDGE].broker():
            known(request, await watch.log.refresh())
            await end_overdue(watch.log)
            view, _ = await playing.current_view(watch)
            described = describe_thread(known(request, watch.log.thread), view)
    return json_response(described)


@routes.delete(_THREAD)
async def delete_thread(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    async with AsyncExitStack() as held:
        watch = await named_watch(request, held)
        async with edge.broker():
            thread = visible(request, await watch.log.refresh())
            await delete(edge, watch.log, thread if thread.damaged else known(request, thread))
    return web.Response(status=204)


@routes.post(_THREAD + "/tokens")
async def mint_token(request: web.Request) -> web.Response:
    expires = math.ceil(time.time()) + (number(request, "ttl", _LONGEST_TTL) or _TTL)
    async with AsyncExitStack() as held:
        watch = await named_watch(request, held)
        async with request.app[EDGE].broker():
            thread = known(request, await watch.log.refresh())
    token = await request.app[GATE].grants.mint(thread, expires)
    return json_response({"token": token, "expiresAt": expires * 1000}, status=201)


@routes.get(_AGENT + "/threads")
async def list_threads(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    limit = number(request, "limit", _LARGEST_PAGE) or _PAGE
    caller = request[CALLER]
    owner = caller.identity.sub if caller.identity and not caller.admin else None
    before = number(request, "cursor", 1 << 62)
    agent = await edge.agent(path_id(request, "agent"))
    async with edge.broker():
        threads, following = await Listing(edge.bus, agent.name).page(owner, before, limit)
    listed = list(map(describe_listed, threads))
    return json_response({"threads": listed, "nextCursor": str(following) if following else None})

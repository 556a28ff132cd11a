"""The routes of a CopilotKit runtime, so that `runtimeUrl` can point straight at an edge."""

from contextlib import AsyncExitStack
from importlib.metadata import version
from typing import Literal

import msgspec
from aiohttp import web

from runwire.protocol.input import parse_body
from runwire_edge import streams
from runwire_edge.access.caller import CALLER
from runwire_edge.reading import (
    EDGE,
    body_of,
    checked_id,
    dialect_of,
    input_of,
    path_id,
    visible,
    watch_of,
)
from runwire_edge.responses import json_response
from runwire_edge.viewer import SSE_HEADERS

routes = web.RouteTableDef()

_AGENT = "/copilotkit/agent/{agent:[^/]+}"
_VERSION = version("runwire")


class _Stop(msgspec.Struct, rename="camel"):
    run_id: str | None = None


class _Params(msgspec.Struct, rename="camel"):
    agent_id: str = ""
    thread_id: str = ""


class _Envelope(msgspec.Struct):
    method: Literal["info", "agent/run", "agent/connect", "agent/stop"]
    params: _Params = msgspec.field(default_factory=_Params)
    body: msgspec.Raw = msgspec.Raw()


@routes.get("/copilotkit/info")
async def info(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    async with edge.broker():
        agents = await edge.agents.all()
    listed = {
        agent.name: {"name": agent.name, "description": "", "capabilities": agent.capabilities}
        for agent in agents
    }
    return json_response(
        {"version": _VERSION, "mode": "sse", "agents": listed, "telemetryDisabled": True}
    )


@routes.post(_AGENT + "/run")
async def run(request: web.Request) -> web.StreamResponse:
    return await _run(request, path_id(request, "agent"), await body_of(request))


@routes.post(_AGENT + "/connect")
async def connect(request: web.Request) -> web.StreamResponse:
    return await _connect(request, path_id(request, "agent"), await body_of(request))


@routes.post(_AGENT + "/stop/{thread:[^/]+}")
async def stop(request: web.Request) -> web.Response:
    agent, thread_id = path_id(request, "agent"), path_id(request, "thread")
    return await _stop(request, agent, thread_id, await body_of(request))


@routes.post("/copilotkit")
@routes.post("/copilotkit/")
async def single_route(request: web.Request) -> web.StreamResponse:
    """The same four, for `useSingleEndpoint`."""
    call = parse_body(await body_of(request), _Envelope, "CopilotKit's {method, params, body}")
    if call.method == "info":
        return await info(request)
    agent, body = checked_id(request, "params.agentId", call.params.agent_id), bytes(call.body)
    if call.method == "agent/stop":
        return await _stop(
            request, agent, checked_id(request, "params.threadId", call.params.thread_id), body
        )
    return await (_run if call.method == "agent/run" else _connect)(request, agent, body)


async def _run(request: web.Request, agent: str, body: bytes) -> web.StreamResponse:
    given = input_of(request, body)
    # CopilotKit would draw a subagent's messages as the agent's own.
    dialect = dialect_of(request, given, subagents=False)
    return await streams.post_run(request, agent, given, dialect)


async def _connect(request: web.Request, agent: str, body: bytes) -> web.StreamResponse:
    """CopilotKit holds back prompts and new messages while this is open, so it does not follow."""
    given = input_of(request, body)
    dialect, reset = dialect_of(request, given, subagents=False), bool(given.messages)
    async with AsyncExitStack() as held:
        watch = await watch_of(request, held, agent, given.thread_id)
        async with request.app[EDGE].broker():
            if not request[CALLER].sees(await watch.log.refresh()):
                return web.Response(headers=SSE_HEADERS)
        return await streams.stream_thread(request, watch, dialect, follow=False, reset=reset)


async def _stop(request: web.Request, agent: str, thread_id: str, body: bytes) -> web.Response:
    """A tab that only watches names no run, and means the one in progress."""
    edge = request.app[EDGE]
    named = parse_body(body.strip() or b"{}", _Stop, "{runId}, or no body").run_id
    async with AsyncExitStack() as held:
        watch = await watch_of(request, held, agent, thread_id)
        async with edge.broker():
            pending = visible(request, await watch.log.refresh()).pending
        found = next((run for run in pending if named in (None, run.id)), None)
        if found:
            await edge.abort_and_wait(watch, found)
    return json_response({"stopped": found is not None})

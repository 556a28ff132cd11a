"""The routes of a CopilotKit runtime, so that `runtimeUrl` can point straight at an edge."""

from functools import partial
from importlib.metadata import version

from aiohttp import web

from runwire.agui.input import RunAgentInput, parse_body
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.following import Follower
from runwire_edge.api.agui.opening import thread_of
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
from runwire_edge.api.copilotkit.bodies import Envelope, RuntimeAgent, RuntimeInfo, Stop, Stopped
from runwire_edge.api.http.api import Api
from runwire_edge.api.http.disabling import enabled_routes
from runwire_edge.api.http.params import EDGE, body_of, checked_id, path_id
from runwire_edge.api.http.responses import json_response
from runwire_edge.api.http.route_table import EVENT_STREAM, Open, RouteTable
from runwire_edge.fanout.viewer import SSE_HEADERS
from runwire_edge.runs.service import START_RUN
from runwire_edge.runs.stopping import abort_open_run, abort_value

routes = RouteTable()

_AGENT = "/copilotkit/agent/{agent}"
_VERSION = version("runwire")


@routes.add(
    "GET /copilotkit/info", Open.TO_ANY_CALLER, "CopilotKit: the agents", {200: RuntimeInfo}
)
async def info(request: web.Request) -> web.Response:
    agents = {
        agent.name: RuntimeAgent(
            name=agent.name, description=agent.description, capabilities=agent.capabilities
        )
        for agent in await request.app[EDGE].agents.all(fresh=True)
    }
    return json_response(
        RuntimeInfo(version=_VERSION, mode="sse", agents=agents, telemetry_disabled=True)
    )


@routes.add(
    f"POST {_AGENT}/run",
    START_RUN,
    "CopilotKit: start a run",
    START_RESPONSES,
    *START_OPTIONS,
    body=RunAgentInput,
)
async def run(request: web.Request) -> web.StreamResponse:
    return await _run(request, path_id(request, "agent"), await body_of(request))


@routes.add(
    f"POST {_AGENT}/connect",
    Permission.READ_THREAD,
    "CopilotKit: load a thread",
    STREAM_RESPONSES,
    *STREAM_OPTIONS,
    body=RunAgentInput,
)
async def connect(request: web.Request) -> web.StreamResponse:
    return await _connect(request, path_id(request, "agent"), await body_of(request))


@routes.add(
    f"POST {_AGENT}/stop/{{thread}}",
    Permission.UPDATE_THREAD,
    "CopilotKit: stop a run",
    {200: Stopped},
)
async def stop(request: web.Request) -> web.Response:
    agent, thread_id = path_id(request, "agent"), path_id(request, "thread")
    return await _stop(request, agent, thread_id, await body_of(request))


@routes.add(
    "POST /copilotkit",
    (*START_RUN, Permission.READ_THREAD, Permission.UPDATE_THREAD),
    "CopilotKit: the single endpoint",
    {200: (EVENT_STREAM, RuntimeInfo, Stopped)},
    body=Envelope,
    aliases=("/copilotkit/",),
)
async def single_endpoint(request: web.Request) -> web.StreamResponse:
    """The four routes above in one, for `useSingleEndpoint`."""
    call = parse_body(await body_of(request), Envelope, "CopilotKit's {method, params, body}")
    if call.method == "info":
        return await info(request)
    agent, body = checked_id(request, "params.agentId", call.params.agent_id), bytes(call.body)
    if call.method == "agent/stop":
        thread_id = checked_id(request, "params.threadId", call.params.thread_id)
        return await _stop(request, agent, thread_id, body)
    return await (_run if call.method == "agent/run" else _connect)(request, agent, body)


async def _run(request: web.Request, agent: str, body: bytes) -> web.StreamResponse:
    run_input = input_of(request, body)
    # CopilotKit would draw a subagent's messages as the agent's own.
    dialect = dialect_of(request, run_input, subagents=False)
    return await start_run(request, await request.app[EDGE].agents.get(agent), run_input, dialect)


async def _connect(request: web.Request, agent: str, body: bytes) -> web.StreamResponse:
    """Load a thread. The stream must end, because CopilotKit blocks input while it is open."""
    run_input = input_of(request, body)
    dialect = dialect_of(request, run_input, subagents=False)
    async with thread_of(
        request, Permission.READ_THREAD, ids=(agent, run_input.thread_id)
    ) as access:
        await access.refresh()
        if not access.allowed:
            # An empty stream, as for a thread that does not exist.
            return web.Response(headers=SSE_HEADERS)
        follow = partial(
            Follower.follow_thread, endless=False, reset=bool(run_input.messages), with_queued=True
        )
        return await stream_response(request, access, dialect, follow)


async def _stop(request: web.Request, agent: str, thread_id: str, body: bytes) -> web.Response:
    """Stop the run that the body names, or else the oldest open one.

    A tab that only watches a run does not know its id, and sends none.
    """
    run_id = parse_body(body.strip() or b"{}", Stop, "{runId}, or no body").run_id
    async with thread_of(
        request, Permission.UPDATE_THREAD, abort_value(), (agent, thread_id)
    ) as access:
        return json_response(Stopped(stopped=await abort_open_run(access, run_id)))


API = Api(lambda _, http: enabled_routes(routes, http))

"""The options and responses of AG-UI streams. CopilotKit's routes use them too."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import get_args
from urllib.parse import quote as url_quote

from aiohttp import web

from runwire.agui.input import RunInput, parse_input
from runwire.core.cursor import Cursor, parse_cursor
from runwire.core.run import Run
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.agui.dialect import Dialect
from runwire_edge.api.agui.following import Follower
from runwire_edge.api.agui.serializers import RunBody, run_body
from runwire_edge.api.agui.submitting import order_of, submit
from runwire_edge.api.http.params import CALLER, EDGE, Choice, Header, Option, viewer_of
from runwire_edge.api.http.responses import json_response
from runwire_edge.api.http.route_table import EVENT_STREAM
from runwire_edge.fanout.viewer import TRACE_HEADER
from runwire_edge.runs.orders import IfBusy
from runwire_edge.threads.thread_access import ThreadAccess

_LAST_EVENT_ID = Header("Last-Event-ID")
_PROTOCOL = Choice("protocol", ("1", "0"))
_SUBAGENTS = Choice("subagents", ("shown", "hidden"))
_INTERRUPTS = Choice("interrupts", ("standard", "legacy"))
_PREFER = Header("Prefer")
_IF_BUSY = Choice[IfBusy]("if_busy", get_args(IfBusy))
_ON_DISCONNECT = Choice("on_disconnect", ("continue", "abort"))

STREAM_OPTIONS: tuple[Option, ...] = (_LAST_EVENT_ID, _PROTOCOL, _SUBAGENTS, _INTERRUPTS)
STREAM_RESPONSES = {200: EVENT_STREAM, 204: ()}
START_OPTIONS: tuple[Option, ...] = (*STREAM_OPTIONS, _PREFER, _IF_BUSY, _ON_DISCONNECT)
START_RESPONSES = {200: EVENT_STREAM, 202: RunBody}


def input_of(request: web.Request, body: bytes) -> RunInput:
    settings = request.app[EDGE].settings
    return parse_input(body, settings.max_id_length, settings.max_messages)


def cursor_of(request: web.Request) -> Cursor | None:
    text = _LAST_EVENT_ID.read(request)
    return parse_cursor(text) if text else None


def dialect_of(
    request: web.Request, run_input: RunInput | None = None, *, subagents: bool = True
) -> Dialect:
    """The dialect of a request. An input with no protocol version is from a client before 1.0."""
    unversioned = run_input is not None and (run_input.protocol_version or "0").startswith("0")
    old = _PROTOCOL.read(request, "0" if unversioned else "1") == "0"
    hidden = _SUBAGENTS.read(request, "shown" if subagents else "hidden") == "hidden"
    return Dialect(old, old or hidden, _INTERRUPTS.read(request) == "legacy")


async def stream_response(
    request: web.Request,
    access: ThreadAccess,
    dialect: Dialect,
    follow: Callable[[Follower], Awaitable[None]],
) -> web.StreamResponse:
    """Run one of a follower's operations. If it has nothing to send, the answer is 204."""
    viewers, cursor = request.app[EDGE].viewers, cursor_of(request)
    with viewer_of(request, access.agent) as viewer, suppress(ConnectionError):
        await follow(Follower(viewers, access, viewer, dialect, cursor))
    return viewer.response if viewer.response.prepared else web.Response(status=204)


async def start_run(
    request: web.Request, agent: AgentInfo, run_input: RunInput, dialect: Dialect
) -> web.StreamResponse:
    """Submit a run and stream it, or answer 202 if the client prefers that."""
    runs, abort = request.app[EDGE].runs, _ON_DISCONNECT.read(request) == "abort"
    order = order_of(request, agent, run_input, _IF_BUSY.read(request), dialect)
    authorized = await runs.authorize(request[CALLER], order)
    async with runs.open(authorized) as access:
        submit_run = partial(submit, runs, access, authorized)
        if "respond-async" in _PREFER.read(request).lower():
            run, _ = await submit_run()
            return _accepted_response(agent.name, run_input.thread_id, run)

        async def follow(follower: Follower) -> None:
            await follower.submit_and_follow(run_input, submit_run, abort_on_disconnect=abort)

        return await stream_response(request, access, dialect, follow)


def _accepted_response(agent: str, thread_id: str, run: Run) -> web.Response:
    ids = (url_quote(name, safe="") for name in (agent, thread_id, run.id))
    response = json_response(run_body(thread_id, run), status=202)
    response.headers["Location"] = "/agents/{}/threads/{}/runs/{}".format(*ids)
    response.headers[TRACE_HEADER] = run.trace_id
    response.headers["Preference-Applied"] = "respond-async"
    return response

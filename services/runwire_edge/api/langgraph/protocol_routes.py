"""The command protocol of `@langchain/react`: commands by POST, and events over SSE."""

from contextlib import suppress
from typing import Any, Literal

import langchain_protocol as protocol
import msgspec
from aiohttp import web

from runwire.agui.input import invalid
from runwire.core.planning.command_answers import only_breakpoints, problem_with
from runwire.core.requests import PROTOCOL_MODE
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.params import CALLER, EDGE, path_id
from runwire_edge.api.http.route_table import EVENT_STREAM, RouteTable
from runwire_edge.api.langgraph.exchange import THREAD, Json, answer, read_body, thread_by_id
from runwire_edge.api.langgraph.protocol_events import RUN_SPAN, Subscription, play_protocol_run
from runwire_edge.api.langgraph.run_body import RunCreate
from runwire_edge.api.langgraph.run_listing import is_listed, listed_run
from runwire_edge.api.langgraph.run_routes import run_start_of
from runwire_edge.api.langgraph.starting import START_ASSISTANT_RUN, authorize_run, start_run
from runwire_edge.api.langgraph.streaming import stream_viewer
from runwire_edge.threads.reading import runs_from
from runwire_edge.threads.thread_access import unknown_thread

routes = RouteTable()

_ERRORS: dict[int, protocol.ErrorCode] = {403: "permission_denied", 404: "no_such_run"}


class CommandRequest(msgspec.Struct, frozen=True):
    id: int
    method: str
    params: Json = {}


class CommandSuccess(msgspec.Struct, frozen=True):
    """The protocol's `CommandResponse`, with the only kind of result that Runwire gives."""

    type: Literal["success"]
    id: int
    result: protocol.RunResult
    meta: protocol.ResponseMeta


class InterruptResponse(msgspec.Struct, frozen=True):
    interrupt_id: str
    response: Any = None


@routes.add(
    f"POST {THREAD}/commands",
    (*START_ASSISTANT_RUN, Permission.READ_THREAD),
    "Start a run, or answer its questions",
    {200: (CommandSuccess, protocol.ErrorResponse)},
    body=CommandRequest,
)
async def post_command(request: web.Request) -> web.Response:
    command = await read_body(request, CommandRequest)

    def failure(code: protocol.ErrorCode, message: str) -> web.Response:
        return answer(
            protocol.ErrorResponse(type="error", id=command.id, error=code, message=message)
        )

    try:
        if command.method == "run.start":
            params = await _starting(request, command.params)
        elif command.method == "input.respond":
            params = await _answering(request, command.params)
        else:
            message = f"Runwire does not support the command {quote(command.method)}."
            return failure("not_supported", message)
        start = run_start_of(request, msgspec.convert(params, RunCreate), [PROTOCOL_MODE])
        edge = request.app[EDGE]
        async with start_run(edge, await authorize_run(edge, request[CALLER], start)) as access:
            number = access.thread.dropped_runs + listed_run(access, start.run_id).number
    except msgspec.ValidationError as error:
        return failure("invalid_argument", f"{error}.")
    except Refusal as refusal:
        if refusal.status in (401, 413, 429, 503):
            raise
        return failure(_ERRORS.get(refusal.status, "invalid_argument"), str(refusal))
    result = protocol.RunResult(run_id=start.run_id)
    meta = protocol.ResponseMeta(applied_through_seq=max(0, number * RUN_SPAN))
    return answer(CommandSuccess("success", command.id, result, meta))


async def _starting(request: web.Request, params: Json) -> Json:
    """The body of the run. On a thread that waits for an answer, the input is that answer.

    A message is no answer to an approval. It starts over, as it does on the other routes.
    """
    threads, thread_id = request.app[EDGE].threads, path_id(request, "thread_id")
    params, given = params | {"if_not_exists": "create"}, params.get("input")
    grant = await threads.authorize(request[CALLER], Permission.READ_THREAD, thread_id)
    thread = await threads.find(grant, thread_id)
    asked = thread.state.interrupts if thread and not thread.pending else []
    if given is None or not asked or only_breakpoints(asked) or params.get("checkpoint_id"):
        return params
    if isinstance(given, dict) and "messages" in given and problem_with(given, asked):
        return params
    return params | {"input": None, "command": {"resume": given}}


async def _answering(request: web.Request, params: Json) -> Json:
    """The body of the run that gives these answers."""
    responses = msgspec.convert(params.get("responses", [params]), list[InterruptResponse])
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        thread = access.existing_thread()
    if not (thread.state.interrupts or thread.pending or thread.runs[-1].accepted.is_deadline):
        raise invalid("The thread waits for no answer.")
    assistants = filter(None, (run.options.assistant_id for run in reversed(thread.runs)))
    command = {key: params.get(key) for key in ("update", "goto")}
    command["resume"] = {response.interrupt_id: response.response for response in responses}
    kept = {key: params.get(key) for key in ("config", "context", "metadata")}
    return {"assistant_id": next(assistants, thread.agent), "command": command, **kept}


@routes.add(
    f"POST {THREAD}/stream/events",
    Permission.READ_THREAD,
    "Stream a thread's events. The thread need not exist yet",
    {200: EVENT_STREAM},
    body=Subscription,
)
async def stream_events(request: web.Request) -> web.StreamResponse:
    edge, wanted = request.app[EDGE], await read_body(request, Subscription)
    threads, thread_id = edge.threads, path_id(request, "thread_id")
    grant = await threads.authorize(request[CALLER], Permission.READ_THREAD, thread_id)
    is_taken, known = await threads.is_taken(thread_id), await threads.find(grant, thread_id)
    if is_taken and known is None:
        raise unknown_thread(thread_id)
    agent = known.agent if known else NO_AGENT
    with stream_viewer(request, agent) as viewer, suppress(ConnectionError):
        viewer.reconnects = True
        async with (
            edge.viewers.streaming(viewer),
            threads.locate_once_bound(grant, thread_id) as access,
        ):
            async for run in runs_from(access, _first_run(access.existing_thread(), wanted.since)):
                if is_listed(run):
                    await play_protocol_run(access, viewer, run, wanted)
    return viewer.response


def _first_run(thread: Thread, since: int | None) -> int:
    """With no `since`, the replay begins with the last run that has ended."""
    last_ended = len(thread.runs) - len(thread.pending) - 1
    first = last_ended if since is None else since // RUN_SPAN - thread.dropped_runs
    return max(0, min(first, len(thread.runs)))

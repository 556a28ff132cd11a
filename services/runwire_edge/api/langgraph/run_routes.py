"""The routes of runs."""

import dataclasses
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Literal

import msgspec
from aiohttp import web
from msgspec.structs import replace

from runwire.agui.input import invalid
from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT
from runwire.errors import Refusal, quote
from runwire.storage.runs.streams import StreamKind
from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.params import (
    CALLER,
    EDGE,
    Flag,
    Several,
    checked_id,
    headers_for_graph,
    path_id,
)
from runwire_edge.api.http.route_table import EVENT_STREAM, RouteTable
from runwire_edge.api.langgraph.answers import (
    ApiRun,
    ApiRunStatus,
    api_run,
    run_status,
)
from runwire_edge.api.langgraph.exchange import (
    RUN,
    THREAD,
    Limit,
    Offset,
    Selection,
    answer,
    new_id,
    page_answer,
    read_body,
    read_query,
    thread_by_id,
)
from runwire_edge.api.langgraph.run_body import RunCreate
from runwire_edge.api.langgraph.run_listing import as_queued, is_listed, listed_run
from runwire_edge.api.langgraph.starting import (
    START_ASSISTANT_RUN,
    RunStart,
    authorize_run,
    start_run,
)
from runwire_edge.api.langgraph.streaming import (
    LAST_EVENT_ID,
    RunResponse,
    cursor_in,
    play_frames,
    run_path,
    sse,
    stream_viewer,
)
from runwire_edge.edge import Edge
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.nats_guard import cursor_expired
from runwire_edge.runs.orders import AuthorizedRun
from runwire_edge.runs.stopping import abort_value, already_ended, cancel_run
from runwire_edge.threads.annotating import unlist_run
from runwire_edge.threads.reading import read_thread, runs_from, until_ended
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.threads.values import values_of_thread

routes = RouteTable()

# What a project's handlers are told, when a search finds the runs to cancel.
_SEARCH_LIMIT = 1000
_CHILDREN = Flag("children")
_CANCEL_ON_DISCONNECT, _WAIT = Flag("cancel_on_disconnect"), Flag("wait")
_STREAM_MODE, _STREAM_MODES = Several("stream_mode"), Several("stream_modes")
_SELECT = Several("select")


class RunListing(msgspec.Struct, frozen=True):
    limit: Limit = 10
    offset: Offset = 0
    status: ApiRunStatus | None = None


class CancelAction(msgspec.Struct, frozen=True):
    action: Literal["interrupt", "rollback"] = "interrupt"


class CancelOne(CancelAction, frozen=True):
    reason: Literal["taken"] | None = None
    """The client has given the run's input to another run."""


class CancelMany(msgspec.Struct, frozen=True):
    thread_id: str | None = None
    run_ids: list[str] | None = None
    status: Literal["pending", "running", "all"] | None = None


def run_start_of(
    request: web.Request, body: RunCreate, modes: list[str], number: int = 0
) -> RunStart:
    """`number` is the run's place in a batch."""
    thread_id = path_id(request, "thread_id") if "thread_id" in request.match_info else None
    run_id, size = new_id(request, str(number)), request.content.total_bytes
    return RunStart(body, run_id, thread_id, modes, size, headers_for_graph(request))


_CREATE = START_ASSISTANT_RUN, "Start a run", {200: ApiRun}


@routes.add("POST /runs", *_CREATE, body=RunCreate)
@routes.add(f"POST {THREAD}/runs", *_CREATE, body=RunCreate)
async def create_run(request: web.Request) -> web.Response:
    body = await read_body(request, RunCreate)
    edge, start = request.app[EDGE], run_start_of(request, body, body.modes)
    run = await _create(edge, await authorize_run(edge, request[CALLER], start))
    return answer(run, {"Content-Location": run_path(run.thread_id, run.run_id)})


async def _create(edge: Edge, authorized: AuthorizedRun) -> ApiRun:
    async with start_run(edge, authorized) as access:
        run = api_run(access.thread, listed_run(access, authorized.order.run_id))
    return replace(run, status="pending") if run.status == "running" else run


@routes.add(
    "POST /runs/batch",
    START_ASSISTANT_RUN,
    "Start several runs with no thread",
    {200: list[ApiRun]},
    body=list[RunCreate],
)
async def create_runs(request: web.Request) -> web.Response:
    edge, bodies = request.app[EDGE], await read_body(request, list[RunCreate])
    if len(bodies) > (most := edge.settings.max_queued):
        raise Refusal(413, "too_large", f"A batch has at most {most} runs (--max-queued).")
    starts = [run_start_of(request, body, body.modes, number) for number, body in enumerate(bodies)]
    starts = [dataclasses.replace(start, size=start.size // len(starts)) for start in starts]
    # A mistake in any of them starts none.
    authorized = [await authorize_run(edge, request[CALLER], start) for start in starts]
    return answer([await _create(edge, run) for run in authorized])


@asynccontextmanager
async def _started(request: web.Request, *, streams: bool) -> AsyncIterator[RunResponse]:
    edge, body = request.app[EDGE], await read_body(request, RunCreate)
    start = run_start_of(request, body, body.modes if streams or body.stream_mode else [])
    with stream_viewer(request) as viewer:
        authorized = await authorize_run(edge, request[CALLER], start)
        async with edge.runs.open(authorized) as access, AsyncExitStack() as exits:
            if streams and not authorized.order.delay:
                # To listen before the run exists saves reading whether it has frames already.
                listening = access.subscribe(start.run_id, StreamKind.FRAMES)
                open_feed = await exits.enter_async_context(listening)
                await open_feed(is_empty=await edge.runs.accept(access, authorized))
            else:
                await edge.runs.accept(access, authorized)
            cancels = access if body.on_disconnect == "cancel" else None
            run = listed_run(access, start.run_id)
            yield RunResponse(edge.viewers, viewer, access, run, cancels)


_STREAM = START_ASSISTANT_RUN, "Start a run, and stream it", {200: EVENT_STREAM}
_WAIT_FOR = START_ASSISTANT_RUN, "Start a run, and wait for its output", {200: Any}


@routes.add("POST /runs/stream", *_STREAM, body=RunCreate)
@routes.add(f"POST {THREAD}/runs/stream", *_STREAM, body=RunCreate)
async def create_and_stream(request: web.Request) -> web.StreamResponse:
    async with _started(request, streams=True) as response:
        return await response.stream()


@routes.add("POST /runs/wait", *_WAIT_FOR, body=RunCreate)
@routes.add(f"POST {THREAD}/runs/wait", *_WAIT_FOR, body=RunCreate)
async def create_and_wait(request: web.Request) -> web.StreamResponse:
    async with _started(request, streams=False) as response:
        return await response.wait()


@asynccontextmanager
async def _joined(request: web.Request) -> AsyncIterator[RunResponse]:
    async with AsyncExitStack() as exits:
        viewer, cancels = exits.enter_context(stream_viewer(request)), None
        if _CANCEL_ON_DISCONNECT.read(request):
            opening = thread_by_id(request, Permission.UPDATE_THREAD, abort_value())
            cancels = await exits.enter_async_context(opening)
        access = await exits.enter_async_context(thread_by_id(request, Permission.READ_THREAD))
        run = listed_run(access, path_id(request, "run_id"))
        yield RunResponse(request.app[EDGE].viewers, viewer, access, run, cancels)


_JOIN = Permission.READ_THREAD, Permission.UPDATE_THREAD


_JOIN_STREAM = {200: EVENT_STREAM}, LAST_EVENT_ID, _STREAM_MODE, _CANCEL_ON_DISCONNECT


@routes.add("GET /runs/{run_id}/stream", _JOIN, "Stream a run with no thread", *_JOIN_STREAM)
@routes.add(f"GET {RUN}/stream", _JOIN, "Stream a run", *_JOIN_STREAM)
async def join_stream(request: web.Request) -> web.StreamResponse:
    async with _joined(request) as response:
        return await response.stream(_STREAM_MODE.read(request))


@routes.add(f"GET {RUN}/join", _JOIN, "Wait for a run's output", {200: Any}, _CANCEL_ON_DISCONNECT)
async def join_run(request: web.Request) -> web.StreamResponse:
    if request.method == "HEAD":
        raise web.HTTPMethodNotAllowed("HEAD", ["GET"])
    async with _joined(request) as response:
        return await response.wait()


@routes.add(
    f"GET {THREAD}/runs",
    Permission.READ_THREAD,
    "A thread's runs, newest first",
    {200: (list[ApiRun], Selection)},
    _SELECT,
    query=RunListing,
    filters=True,
)
async def get_runs(request: web.Request) -> web.Response:
    wanted = read_query(request, RunListing)
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        thread = await read_thread(access)
    runs = [*filter(is_listed, thread.runs), *map(as_queued, thread.scheduled.values())]
    runs = [run for run in reversed(runs) if wanted.status in (None, run_status(run))]
    shown = [api_run(thread, run) for run in runs[wanted.offset :][: wanted.limit]]
    has_more = len(runs) > wanted.offset + wanted.limit
    return page_answer(shown, wanted.offset, has_more, _SELECT.read(request))


@routes.add(f"GET {RUN}", Permission.READ_THREAD, "A run", {200: ApiRun})
async def get_run(request: web.Request) -> web.Response:
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        if access.thread.pending:
            await read_thread(access)
        return answer(api_run(access.thread, listed_run(access, path_id(request, "run_id"))))


@routes.add(f"DELETE {RUN}", Permission.DELETE_THREAD, "Take a run off the list", {204: ()})
async def delete_run(request: web.Request) -> web.Response:
    async with thread_by_id(request, Permission.DELETE_THREAD) as access:
        await unlist_run(access, listed_run(access, path_id(request, "run_id")))
    return web.Response(status=204)


@routes.add(
    f"POST {RUN}/cancel",
    Permission.UPDATE_THREAD,
    "Stop a run",
    {200: dict, 202: ()},
    _WAIT,
    _CHILDREN,
    query=CancelOne,
)
async def cancel(request: web.Request) -> web.Response:
    query, wait = read_query(request, CancelOne), _WAIT.read(request)
    action, discard = query.action, query.action == "rollback"
    if query.reason and discard:
        raise invalid("A `reason` goes only with the action `interrupt`.")
    async with thread_by_id(request, Permission.UPDATE_THREAD, abort_value(action)) as access:
        run, with_children = listed_run(access, path_id(request, "run_id")), _CHILDREN.read(request)
        if run.ended and (discard or not with_children):
            raise already_ended(run)
        if with_children and run.id not in access.thread.scheduled:
            await request.app[EDGE].threads.children.stop(access, run.id)
        await cancel_run(access, run.id, discard=discard, wait=wait, reason=query.reason)
    return answer({}) if wait else web.Response(status=202)


@routes.add(
    "POST /runs/cancel",
    (Permission.UPDATE_THREAD, Permission.SEARCH_THREADS),
    "Stop several runs",
    {204: ()},
    query=CancelAction,
    body=CancelMany,
    filters=True,
)
async def cancel_many(request: web.Request) -> web.Response:
    action, body = read_query(request, CancelAction).action, await read_body(request, CancelMany)
    if body.thread_id is not None and (body.run_ids is not None or body.status):
        thread_id, value = checked_id(request, "thread_id", body.thread_id), abort_value(action)
        async with thread_by_id(request, Permission.UPDATE_THREAD, value, thread_id) as access:
            await _cancel_in(access, body, discard=action == "rollback")
        return web.Response(status=204)
    if body.run_ids is not None or not body.status:
        raise invalid("Send `thread_id` with `run_ids`, or a `status`.")
    threads, caller = request.app[EDGE].threads, request[CALLER]
    to_search = await threads.authorize_search(caller, {}, _SEARCH_LIMIT, status="busy")
    async for thread in threads.search.with_open_runs(to_search):
        value = abort_value(action)
        grant = await threads.authorize(caller, Permission.UPDATE_THREAD, thread.id, value)
        async with threads.open(grant, thread.agent, thread.id) as access:
            await access.refresh()
            if access.allowed:
                await _cancel_in(access, body, discard=action == "rollback")
    return web.Response(status=204)


async def _cancel_in(access: ThreadAccess, body: CancelMany, *, discard: bool) -> None:
    thread = access.thread
    for run in [*map(as_queued, thread.scheduled.values()), *reversed(thread.pending)]:
        has_status = body.status in (None, "all", run_status(run))
        if has_status and (body.run_ids is None or run.id in body.run_ids):
            try:
                await cancel_run(access, run.id, discard=discard, wait=False)
            except Refusal as refusal:
                # A run that was chosen by its status may end first. One that was named may not.
                if refusal.status != 404 or body.run_ids is not None:
                    raise


@routes.add(
    f"GET {THREAD}/stream",
    Permission.READ_THREAD,
    "Stream a thread's runs as they come",
    {200: EVENT_STREAM},
    *(LAST_EVENT_ID, _STREAM_MODE, _STREAM_MODES),
)
async def stream_thread(request: web.Request) -> web.StreamResponse:
    edge, cursor = request.app[EDGE], cursor_in(request)
    wanted = {*_STREAM_MODE.read(request), *_STREAM_MODES.read(request)} or {"run_modes"}
    if unknown := wanted - {"run_modes", "lifecycle", "state_update"}:
        raise invalid(f"A thread has no stream mode {quote(min(unknown))}.")
    async with thread_by_id(request, Permission.READ_THREAD) as located:
        thread = located.existing_thread()
    if cursor:
        first = next((run.number for run in thread.runs if run.key == cursor.key), None)
        if first is None:
            raise cursor_expired()
    elif thread.agent == NO_AGENT or LAST_EVENT_ID.read(request):
        first = 0
    else:
        first = len(thread.runs) - len(thread.pending)
    with stream_viewer(request, thread.agent) as viewer, suppress(ConnectionError):
        async with (
            edge.viewers.streaming(viewer),
            edge.threads.locate_once_bound(located.grant, thread.id) as access,
        ):
            async for run in runs_from(access, first):
                own = cursor if cursor and cursor.key == run.key else None
                if not (own and own.unsynced):
                    await _play_in_thread(access, viewer, run, own, wanted)
    return viewer.response


async def _play_in_thread(
    access: ThreadAccess, viewer: Viewer, run: Run, cursor: Cursor | None, wanted: set[str]
) -> None:
    """The cursor of the last frame is marked `unsynced`. Here that says that the run is over."""
    if "run_modes" in wanted and is_listed(run):
        await play_frames(access, viewer, run, cursor, ())
    elif "lifecycle" in wanted and is_listed(run):
        await viewer.send(sse(b"metadata", {"run_id": run.id, "attempt": 1}))
    await until_ended(access, run)
    if "state_update" in wanted:
        values = msgspec.Raw((await values_of_thread(access, run)).json)
        await viewer.send_large(sse(b"state_update", {"values": values}))
    if is_listed(run) and wanted != {"state_update"}:
        done = {"status": "run_done", "run_id": run.id}
        await viewer.send(sse(b"metadata", done, Cursor(run.key, 0, 0, unsynced=True)))

"""The routes of runs."""

import dataclasses
from contextlib import suppress
from typing import Literal

import msgspec
from aiohttp import web

from runwire.agui.input import invalid
from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT
from runwire.errors import Refusal, quote
from runwire_edge.access.client_keys import forwarded_headers
from runwire_edge.api.langgraph.http import (
    RUN,
    THREAD,
    Json,
    Limit,
    Offset,
    answer,
    flag,
    listed_option,
    new_id,
    page_answer,
    read_body,
    read_query,
    thread_in_path,
)
from runwire_edge.api.langgraph.serializers import (
    THREAD_STATUSES,
    ApiRunStatus,
    run_json,
    run_status,
)
from runwire_edge.api.langgraph.streaming import (
    cursor_in,
    once_bound,
    play_frames,
    run_path,
    runs_from,
    sse,
    stream_run,
    until_ended,
    viewer_for,
    wait_for_run,
)
from runwire_edge.api.params import CALLER, EDGE, checked_id, path_id
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.index.queries import Search
from runwire_edge.nats_guard import cursor_expired
from runwire_edge.runs.abort import cancel_run
from runwire_edge.runs.annotate import unlist_run
from runwire_edge.runs.assistants import read_assistant
from runwire_edge.runs.graph_input import RunCreate
from runwire_edge.runs.graph_runs import (
    RunOrder,
    as_queued,
    check_body,
    is_listed,
    listed_run,
    start_run,
)
from runwire_edge.runs.graph_state import read_parts
from runwire_edge.runs.locate import locate_thread
from runwire_edge.runs.lookup import read_thread
from runwire_edge.runs.search import limited_to
from runwire_edge.runs.thread_access import ThreadAccess

routes = web.RouteTableDef()

_MOST_CANCELLED = 1000


class _Listing(msgspec.Struct, frozen=True):
    limit: Limit = 10
    offset: Offset = 0
    status: ApiRunStatus | None = None


class _Cancel(msgspec.Struct, frozen=True):
    action: Literal["interrupt", "rollback"] = "interrupt"


class _CancelMany(msgspec.Struct, frozen=True):
    thread_id: str | None = None
    run_ids: list[str] | None = None
    status: Literal["pending", "running", "all"] | None = None


def order_of(request: web.Request, body: RunCreate, modes: list[str], number: int = 0) -> RunOrder:
    thread_id = path_id(request, "thread_id") if "thread_id" in request.match_info else None
    wanted = request.app[EDGE].project.http.configurable_headers
    headers = forwarded_headers(request.headers, wanted)
    return RunOrder(
        body, new_id(request, str(number)), thread_id, modes, request.content.total_bytes, headers
    )


@routes.post("/runs")
@routes.post(THREAD + "/runs")
async def create_run(request: web.Request) -> web.Response:
    body = await read_body(request, RunCreate)
    created = await _create(request, order_of(request, body, body.modes))
    return answer(created, {"Content-Location": run_path(created["thread_id"], created["run_id"])})


async def _create(request: web.Request, order: RunOrder) -> Json:
    async with start_run(request.app[EDGE], request[CALLER], order) as access:
        created = run_json(access.thread, listed_run(access, order.run_id))
    return created | {"status": "pending"} if created["status"] == "running" else created


@routes.post("/runs/batch")
async def create_runs(request: web.Request) -> web.Response:
    bodies = await read_body(request, list[RunCreate])
    if len(bodies) > (most := request.app[EDGE].settings.max_queued):
        raise Refusal(413, "too_large", f"A batch has at most {most} runs (--max-queued).")
    for body in bodies:  # A mistake in any of them starts none.
        check_body(request.app[EDGE], body)
        await read_assistant(request.app[EDGE], request[CALLER], body.assistant_id, for_run=True)
    orders = [order_of(request, body, body.modes, number) for number, body in enumerate(bodies)]
    return answer(
        [await _create(request, dataclasses.replace(o, size=o.size // len(orders))) for o in orders]
    )


@routes.post("/runs/{how:stream|wait}")
@routes.post(THREAD + "/runs/{how:stream|wait}")
async def create_and_follow(request: web.Request) -> web.StreamResponse:
    edge, body = request.app[EDGE], await read_body(request, RunCreate)
    streams = request.match_info["how"] == "stream"
    order = order_of(request, body, body.modes if streams or body.stream_mode else [])
    with edge.quotas.stream(request[CALLER]):
        async with start_run(edge, request[CALLER], order) as access:
            follow = stream_run if streams else wait_for_run
            run = listed_run(access, order.run_id)
            return await follow(request, access, run, cancels=body.on_disconnect == "cancel")


@routes.get(RUN + "/{how:stream|join}", allow_head=False)
async def join_run(request: web.Request) -> web.StreamResponse:
    request.app[EDGE].refuse_if_draining()
    cancels = flag(request, "cancel_on_disconnect")
    if cancels:
        async with thread_in_path(request, "update", {"metadata": {}, "action": "interrupt"}):
            pass
    with request.app[EDGE].quotas.stream(request[CALLER]):
        async with thread_in_path(request, "read") as access:
            run = listed_run(access, path_id(request, "run_id"))
            if request.match_info["how"] == "join":
                return await wait_for_run(request, access, run, cancels=cancels)
            modes = listed_option(request, "stream_mode")
            return await stream_run(request, access, run, cancels=cancels, modes=modes)


@routes.get(THREAD + "/runs")
async def get_runs(request: web.Request) -> web.Response:
    wanted = read_query(request, _Listing)
    async with thread_in_path(request, "read") as access:
        thread = await read_thread(access)
    runs = [*filter(is_listed, thread.runs), *map(as_queued, thread.scheduled.values())]
    runs = [run for run in reversed(runs) if wanted.status in (None, run_status(run))]
    shown = [run_json(thread, run) for run in runs[wanted.offset :][: wanted.limit]]
    has_more = len(runs) > wanted.offset + wanted.limit
    return page_answer(shown, wanted.offset, has_more, listed_option(request, "select"))


@routes.get(RUN)
async def get_run(request: web.Request) -> web.Response:
    async with thread_in_path(request, "read") as access:
        if access.thread.pending:
            await read_thread(access)
        return answer(run_json(access.thread, listed_run(access, path_id(request, "run_id"))))


@routes.delete(RUN)
async def delete_run(request: web.Request) -> web.Response:
    async with thread_in_path(request, "delete") as access:
        await unlist_run(access, listed_run(access, path_id(request, "run_id")))
    return web.Response(status=204)


@routes.post(RUN + "/cancel")
async def cancel(request: web.Request) -> web.Response:
    action, wait = read_query(request, _Cancel).action, flag(request, "wait")
    async with thread_in_path(request, "update", {"metadata": {}, "action": action}) as access:
        if (run := listed_run(access, path_id(request, "run_id"))).ended:
            raise Refusal(404, "unknown_run", f"The run {quote(run.id)} has ended already.")
        await cancel_run(access, run.id, discard=action == "rollback", wait=wait)
    return answer({}) if wait else web.Response(status=202)


@routes.post("/runs/cancel")
async def cancel_many(request: web.Request) -> web.Response:
    edge, caller, action = request.app[EDGE], request[CALLER], read_query(request, _Cancel).action
    body = await read_body(request, _CancelMany)
    if body.thread_id and (body.run_ids or body.status):
        thread_ids = [checked_id(request, "thread_id", body.thread_id)]
    elif body.status and not body.run_ids:
        busy = await limited_to(
            edge, caller, Search(statuses=THREAD_STATUSES["busy"]), {"metadata": {}}
        )
        rows = await edge.index.ask(lambda database: busy.rows(database, _MOST_CANCELLED, 0))
        thread_ids = [row.thread_id for row in rows]
    else:
        raise invalid("Send `thread_id` with `run_ids`, or a `status`.")
    for thread_id in thread_ids:
        async with locate_thread(
            edge, caller, thread_id, "update", {"metadata": {}, "action": action}
        ) as access:
            thread = access.thread
            for run in [*map(as_queued, thread.scheduled.values()), *reversed(thread.pending)]:
                if run.id in (body.run_ids or [run.id]) and body.status in (
                    None,
                    "all",
                    run_status(run),
                ):
                    await cancel_run(access, run.id, discard=action == "rollback", wait=False)
    return web.Response(status=204)


@routes.get(THREAD + "/stream", allow_head=False)
async def stream_thread(request: web.Request) -> web.StreamResponse:
    edge, cursor = request.app[EDGE], cursor_in(request)
    edge.refuse_if_draining()
    wanted = {*listed_option(request, "stream_mode"), *listed_option(request, "stream_modes")} or {
        "run_modes"
    }
    if unknown := wanted - {"run_modes", "lifecycle", "state_update"}:
        raise invalid(f"A thread has no stream mode {quote(min(unknown))}.")
    async with thread_in_path(request, "read") as found:
        thread = found.existing_thread()
    if cursor:
        first = next((run.number for run in thread.runs if run.key == cursor.key), None)
        if first is None:
            raise cursor_expired()
    elif thread.agent == NO_AGENT or request.headers.get("Last-Event-ID"):
        first = 0
    else:
        first = len(thread.runs) - len(thread.pending)
    viewer = viewer_for(request, thread.agent)
    with edge.quotas.stream(found.caller), suppress(ConnectionError):
        async with (
            edge.viewers.streaming(viewer),
            once_bound(request, found.caller, thread.id) as access,
        ):
            async for run in runs_from(access, first):
                own = cursor if cursor and cursor.key == run.key else None
                if not (own and own.unsynced):
                    await _play_in_thread(access, viewer, run, own, wanted)
    return viewer.response


async def _play_in_thread(
    access: ThreadAccess, viewer: Viewer, run: Run, cursor: Cursor | None, wanted: set[str]
) -> None:
    """The last frame's cursor has its flag set, which here says that the run is over."""
    if "run_modes" in wanted and is_listed(run):
        await play_frames(access, viewer, run, cursor, ())
    elif "lifecycle" in wanted and is_listed(run):
        await viewer.send(sse(b"metadata", {"run_id": run.id, "attempt": 1}))
    await until_ended(access, run)
    if "state_update" in wanted:
        values = (await read_parts(access.edge, access.caller, access.thread, run)).values
        await viewer.send(sse(b"state_update", {"values": values}))
    if is_listed(run) and wanted != {"state_update"}:
        done = {"status": "run_done", "run_id": run.id}
        await viewer.send(sse(b"metadata", done, Cursor(run.key, 0, 0, unsynced=True)))

"""The responses that last as long as a run: its frames as SSE, or its output as JSON."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote as url_quote

import msgspec
from aiohttp import web

from runwire.core.cursor import Cursor, parse_cursor
from runwire.core.graph_request import PROTOCOL_MODE
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT
from runwire.errors import Refusal
from runwire.nats.fast_client import Incoming
from runwire.nats.subjects import subject_token
from runwire.storage.run_events import EventsGone
from runwire_edge.access.caller import Caller
from runwire_edge.api.langgraph.serializers import error_of
from runwire_edge.api.params import CALLER, EDGE
from runwire_edge.fanout.dialect import STANDARD
from runwire_edge.fanout.frames import Frame, follow_frames
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.nats_guard import cursor_expired
from runwire_edge.runs.abort import cancel_run
from runwire_edge.runs.graph_state import final_values
from runwire_edge.runs.locate import agent_of
from runwire_edge.runs.thread_access import ThreadAccess, watch_thread

_HEARTBEAT = b": heartbeat\n\n"
_GONE = {"error": "EventsGone", "message": "The run's events are no longer stored."}


def run_path(thread_id: str, run_id: str) -> str:
    return f"/threads/{url_quote(thread_id, safe='')}/runs/{url_quote(run_id, safe='')}"


def sse(event: bytes, data: Any, cursor: object = None) -> bytes:
    encoded = data if isinstance(data, bytes) else msgspec.json.encode(data)
    place = b"" if cursor is None else b"id: %b\n" % str(cursor).encode()
    return b"event: %b\ndata: %b\n%b\n" % (event, encoded, place)


def viewer_for(request: web.Request, agent: str) -> Viewer:
    viewer = Viewer(request, request[CALLER], agent, STANDARD, request.app[EDGE].snapshots)
    viewer.filler = _HEARTBEAT
    return viewer


def cursor_in(request: web.Request) -> Cursor | None:
    """None stands for the start."""
    text = request.headers.get("Last-Event-ID", "").strip()
    return None if text in ("", "-", "-1", "0") else parse_cursor(text)


@asynccontextmanager
async def _following(
    access: ThreadAccess, viewer: Viewer, run: Run, place: str, cancels: bool
) -> AsyncIterator[None]:
    path, edge = run_path(access.thread.id, run.id), access.edge
    viewer.response.headers.update({"Content-Location": path, "Location": f"{path}/{place}"})
    try:
        async with edge.viewers.streaming(viewer, run):
            yield
    except (asyncio.CancelledError, ConnectionError) as error:
        if cancels and not viewer.was_cut and not run.ended:
            edge.tasks.start("abort a run", _cancel(access, run.id))
        if isinstance(error, asyncio.CancelledError):
            raise


async def _cancel(access: ThreadAccess, run_id: str) -> None:
    with suppress(Refusal):
        await cancel_run(access, run_id, discard=False, wait=False)


async def _once_accepted(access: ThreadAccess, run_id: str) -> Run:
    """Wait until a run for later is due."""
    thread = access.thread
    await access.watch.until(lambda: run_id not in thread.scheduled or thread.deleted)
    if thread.deleted or run_id not in thread.by_id:
        raise EventsGone(run_id)
    return thread.by_id[run_id]


async def until_ended(access: ThreadAccess, run: Run) -> None:
    thread = access.thread
    await access.watch.until(lambda: run.ended or thread.deleted)
    if run.ended is None:
        raise EventsGone(run.id)


async def stream_run(
    request: web.Request,
    access: ThreadAccess,
    run: Run,
    *,
    cancels: bool,
    modes: Collection[str] = (),
) -> web.StreamResponse:
    viewer, cursor = viewer_for(request, access.agent.name), cursor_in(request)
    if cursor and cursor.key != run.key:
        raise cursor_expired()
    async with _following(access, viewer, run, "stream", cancels):
        await play_frames(access, viewer, run, cursor, modes)
    return viewer.response


async def play_frames(
    access: ThreadAccess, viewer: Viewer, run: Run, cursor: Cursor | None, modes: Collection[str]
) -> None:
    """`modes` narrows those of the run. A run that stored none gets its final values."""
    if cursor is None:
        cursor = Cursor(run.key, 0, 0)
        await viewer.send(sse(b"metadata", {"run_id": run.id, "attempt": 1}, cursor))
    try:
        run = await _once_accepted(access, run.id)
        if run.graph and run.graph.stream_mode and PROTOCOL_MODE not in run.graph.stream_mode:
            async with aclosing(follow_frames(access.watch, run, cursor)) as batches:
                async for frames in batches:
                    await viewer.send(b"".join(sse(*one) for one in frames if _is_in(one, modes)))
        else:
            await until_ended(access, run)
            if not modes or "values" in modes:
                values = await final_values(access.edge, access.caller, access.thread, run)
                await viewer.send(sse(b"values", values))
    except EventsGone:
        await viewer.send(sse(b"error", _GONE))
    else:
        if error := error_of(run):
            await viewer.send(sse(b"error", error))


def _is_in(frame: Frame, modes: Collection[str]) -> bool:
    if not modes or frame.event == b"metadata":
        return True
    name = frame.event.partition(b"|")[0].decode()
    return {"messages": "messages-tuple"}.get(name, name.partition("/")[0]) in modes


async def wait_for_run(
    request: web.Request, access: ThreadAccess, run: Run, *, cancels: bool
) -> web.StreamResponse:
    """Send the headers at once, line feeds meanwhile, and the run's output in the end."""
    viewer = viewer_for(request, access.agent.name)
    viewer.filler, viewer.response.content_type = b"\n", "application/json"
    async with _following(access, viewer, run, "join", cancels):
        try:
            await until_ended(access, run := await _once_accepted(access, run.id))
            error = error_of(run)
        except EventsGone:
            error = {"error": "RunGone", "message": "The run was deleted before it ended."}
        if error:
            await viewer.send(msgspec.json.encode({"__error__": error}))
        else:
            await viewer.send(await final_values(access.edge, access.caller, access.thread, run))
    return viewer.response


@asynccontextmanager
async def once_bound(
    request: web.Request, caller: Caller, thread_id: str
) -> AsyncIterator[ThreadAccess]:
    """Wait until a thread has an agent. `caller` has been authorized to read it."""
    edge, changed = request.app[EDGE], asyncio.Event()

    async def note(_: Incoming) -> None:
        changed.set()

    any_agent = f"{edge.bus.subjects.of('log')}.*.{subject_token(thread_id)}"
    unsubscribe = await edge.bus.subscribe(any_agent, note)
    try:
        while (agent := await agent_of(edge, caller, thread_id)) is None or agent.name == NO_AGENT:
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), edge.settings.keepalive)
            changed.clear()
    finally:
        await unsubscribe()
    async with watch_thread(edge, caller, agent, thread_id) as access:
        await access.refresh()
        yield access


async def runs_from(access: ThreadAccess, number: int) -> AsyncIterator[Run]:
    """A thread's runs in order, also those still to come. Raises `EventsGone` if it is deleted."""
    thread = access.existing_thread()
    for index in itertools.count(number):
        await access.watch.until(lambda: index < len(thread.runs) or thread.deleted)  # noqa: B023
        if thread.deleted or not access.caller.sees(thread):
            raise EventsGone(thread.id)
        yield thread.runs[index]

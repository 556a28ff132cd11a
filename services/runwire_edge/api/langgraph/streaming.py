"""The responses that last as long as a run: its frames as SSE, or its output as JSON."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote as url_quote

import msgspec
from aiohttp import web

from runwire.core.cursor import Cursor, parse_cursor
from runwire.core.requests import PROTOCOL_MODE
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT
from runwire.errors import Refusal
from runwire.storage.runs.streams import EventsGone, StreamKind
from runwire_edge.api.http.params import Header, viewer_of
from runwire_edge.api.langgraph.answers import RunFailure, error_of
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.fanout.viewers import Viewers
from runwire_edge.nats_guard import cursor_expired
from runwire_edge.runs.stopping import cancel_run
from runwire_edge.threads.reading import until_ended
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.threads.values import run_output

LAST_EVENT_ID = Header("Last-Event-ID")

_GONE = RunFailure("EventsGone", "The run's events are no longer stored.")


def run_path(thread_id: str, run_id: str) -> str:
    return f"/threads/{url_quote(thread_id, safe='')}/runs/{url_quote(run_id, safe='')}"


def sse(event: bytes, data: Any, cursor: object = None) -> bytes:
    encoded = data if isinstance(data, bytes) else msgspec.json.encode(data)
    place = b"" if cursor is None else b"id: %b\n" % str(cursor).encode()
    return b"event: %b\ndata: %b\n%b\n" % (event, encoded, place)


@contextmanager
def stream_viewer(request: web.Request, agent: str = NO_AGENT) -> Iterator[Viewer]:
    with viewer_of(request, agent) as viewer:
        viewer.filler = b": heartbeat\n\n"
        yield viewer


def cursor_in(request: web.Request) -> Cursor | None:
    """None stands for the start."""
    text = LAST_EVENT_ID.read(request).strip()
    return None if text in ("", "-", "-1", "0") else parse_cursor(text)


@dataclass(frozen=True)
class ModeFramer:
    """Implements `Framer`, for the stream modes."""

    modes: frozenset[str]
    """The only modes to send. If it is empty, all that the run stored are sent."""

    def frame(self, lines: Sequence[bytes], start: Cursor) -> "tuple[bytes, ModeFramer]":
        frames = []
        for seen, line in enumerate(lines, start.seen + 1):
            event, _, data = line.partition(b"\t")
            if self._wants(event):
                frames.append(sse(event, data, Cursor(start.key, start.after, seen)))
        return b"".join(frames), self

    def _wants(self, event: bytes) -> bool:
        if not self.modes or event == b"metadata":
            return True
        name = event.partition(b"|")[0].decode()
        return {"messages": "messages-tuple"}.get(name, name.partition("/")[0]) in self.modes


@dataclass(frozen=True)
class RunResponse:
    """One client that follows one run."""

    viewers: Viewers
    viewer: Viewer
    access: ThreadAccess
    run: Run
    cancels: ThreadAccess | None
    """The access with which to cancel the run if the client leaves, if it wants that."""

    async def stream(self, modes: Collection[str] = ()) -> web.StreamResponse:
        cursor = cursor_in(self.viewer.request)
        if cursor and cursor.key != self.run.key:
            raise cursor_expired()
        async with self._responding("stream"):
            await play_frames(self.access, self.viewer, self.run, cursor, modes)
        return self.viewer.response

    async def wait(self) -> web.StreamResponse:
        """Send the headers at once, line feeds meanwhile, and the run's output in the end."""
        access, viewer = self.access, self.viewer
        viewer.filler, viewer.response.content_type = b"\n", "application/json"
        async with self._responding("join"):
            try:
                await until_ended(access, run := await _once_accepted(access, self.run.id))
                error = error_of(run)
            except EventsGone:
                error = RunFailure("RunGone", "The run was deleted before it ended.")
            if error:
                await viewer.send(msgspec.json.encode({"__error__": error}))
            else:
                await viewer.send_built(partial(run_output, access, run))
        return viewer.response

    @asynccontextmanager
    async def _responding(self, rejoin_route: str) -> AsyncIterator[None]:
        viewer, path = self.viewer, run_path(self.access.thread_id, self.run.id)
        viewer.agent = self.access.agent
        viewer.response.headers["Content-Location"] = path
        viewer.response.headers["Location"] = f"{path}/{rejoin_route}"
        try:
            async with self.viewers.streaming(viewer, self.run):
                yield
        except (asyncio.CancelledError, ConnectionError) as error:
            if self.cancels and not viewer.was_cut and not self.run.ended:
                self.access.resources.tasks.start("abort a run", _cancel(self.cancels, self.run.id))
            if isinstance(error, asyncio.CancelledError):
                raise


async def _cancel(access: ThreadAccess, run_id: str) -> None:
    with suppress(Refusal):
        await cancel_run(access, run_id, discard=False, wait=False)


async def _once_accepted(access: ThreadAccess, run_id: str) -> Run:
    """Wait until a run for later is due."""
    thread = access.thread
    await access.until(lambda: run_id not in thread.scheduled or thread.deleted)
    if thread.deleted or run_id not in thread.by_id:
        raise EventsGone(run_id)
    return thread.by_id[run_id]


async def play_frames(
    access: ThreadAccess, viewer: Viewer, run: Run, cursor: Cursor | None, modes: Collection[str]
) -> None:
    """`modes` narrows those of the run. A run that stored none gets its final values."""
    if cursor is None:
        cursor = Cursor(run.key, 0, 0)
        await viewer.send(sse(b"metadata", {"run_id": run.id, "attempt": 1}, cursor))
    try:
        run = await _once_accepted(access, run.id)
        if run.options.stream_modes and PROTOCOL_MODE not in run.options.stream_modes:
            async with access.feed(run, StreamKind.FRAMES) as feed:
                await feed.play(viewer, cursor, ModeFramer(frozenset(modes)))
        else:
            await until_ended(access, run)
            if not modes or "values" in modes:
                await viewer.send_built(partial(_values_frame, access, run))
    except EventsGone:
        await viewer.send(sse(b"error", _GONE))
    else:
        if error := error_of(run):
            await viewer.send(sse(b"error", error))


async def _values_frame(access: ThreadAccess, run: Run) -> bytes:
    return sse(b"values", await run_output(access, run))

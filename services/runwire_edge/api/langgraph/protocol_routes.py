"""The command protocol of `@langchain/react`: commands by POST, and events over SSE.

An event's `seq` is its run's number in the thread times `_RUN_SPAN`, plus its place in the run. So
it is the same on every edge and in every replay, and a client drops what it already has.
"""

import math
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from aiohttp import web

from runwire.agui.input import invalid
from runwire.core.cursor import Cursor
from runwire.core.graph_request import PROTOCOL_MODE
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT
from runwire.errors import Refusal, quote
from runwire.storage.run_events import EventsGone
from runwire_edge.access.project_auth import as_uuid
from runwire_edge.api.langgraph.http import THREAD, Json, answer, read_body, thread_in_path
from runwire_edge.api.langgraph.run_routes import order_of
from runwire_edge.api.langgraph.serializers import error_of
from runwire_edge.api.langgraph.streaming import once_bound, runs_from, sse, until_ended, viewer_for
from runwire_edge.api.params import CALLER, EDGE, path_id
from runwire_edge.fanout.frames import Frame, follow_frames
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.runs.graph_input import RunCreate
from runwire_edge.runs.graph_runs import is_listed, listed_run, start_run
from runwire_edge.runs.graph_state import StateParts, read_parts
from runwire_edge.runs.locate import agent_of, holders_of
from runwire_edge.runs.thread_access import ThreadAccess, unknown_thread

routes = web.RouteTableDef()

_RUN_SPAN = 10**8
_CLOSING = _RUN_SPAN - 10**4
"""Where in a run the events begin that come from its "ended" record."""
_ERRORS = {403: "permission_denied", 404: "no_such_run"}


class _Command(msgspec.Struct, frozen=True):
    id: int
    method: str
    params: Json = {}


class _Response(msgspec.Struct, frozen=True):
    interrupt_id: str
    response: Any = None


class _Subscription(msgspec.Struct, frozen=True):
    channels: list[str]
    namespaces: list[list[str]] | None = None
    depth: int | None = None
    since: int | None = None

    def wants(self, method: str, ns: Sequence[str]) -> bool:
        channel = method.partition(".")[0]
        if not any(name.partition(":")[0] == channel for name in self.channels):
            return False
        return not self.namespaces or any(self._is_under(ns, prefix) for prefix in self.namespaces)

    def _is_under(self, ns: Sequence[str], prefix: list[str]) -> bool:
        below = len(ns) - len(prefix)
        return 0 <= below <= (below if self.depth is None else self.depth) and all(
            wanted in (segment, segment.partition(":")[0])
            for wanted, segment in zip(prefix, ns, strict=False)
        )


@routes.post(THREAD + "/commands")
async def post_command(request: web.Request) -> web.Response:
    command = await read_body(request, _Command)

    def failure(code: str, message: str) -> web.Response:
        return answer({"type": "error", "id": command.id, "error": code, "message": message})

    if command.method not in ("run.start", "input.respond"):
        return failure(
            "not_supported", f"Runwire does not support the command {quote(command.method)}."
        )
    try:
        starts = command.method == "run.start"
        params = (
            command.params | {"if_not_exists": "create"}
            if starts
            else await _answering(request, command.params)
        )
        order = order_of(request, msgspec.convert(params, RunCreate), [PROTOCOL_MODE])
        async with start_run(request.app[EDGE], request[CALLER], order) as access:
            number = listed_run(access, order.run_id).number
    except msgspec.ValidationError as error:
        return failure("invalid_argument", f"{error}.")
    except Refusal as refusal:
        if refusal.status in (401, 413, 429, 503):
            raise
        return failure(_ERRORS.get(refusal.status, "invalid_argument"), str(refusal))
    meta = {"applied_through_seq": max(0, number * _RUN_SPAN)}
    return answer(
        {"type": "success", "id": command.id, "result": {"run_id": order.run_id}, "meta": meta}
    )


async def _answering(request: web.Request, params: Json) -> Json:
    """The body of the run that gives these answers."""
    responses = msgspec.convert(params.get("responses", [params]), list[_Response])
    async with thread_in_path(request, "read") as access:
        thread = access.existing_thread()
    if not (thread.state.interrupts or thread.pending):
        raise invalid("The thread waits for no answer.")
    last = next((run.graph for run in reversed(thread.runs) if run.graph), None)
    command = {key: params.get(key) for key in ("update", "goto")}
    command["resume"] = {one.interrupt_id: one.response for one in responses}
    kept = {key: params.get(key) for key in ("config", "metadata")}
    return {"assistant_id": last.assistant_id if last else thread.agent, "command": command, **kept}


@routes.post(THREAD + "/stream/events")
async def stream_events(request: web.Request) -> web.StreamResponse:
    edge, wanted = request.app[EDGE], await read_body(request, _Subscription)
    edge.refuse_if_draining()
    thread_id = path_id(request, "thread_id")
    caller = await edge.authorize(request[CALLER], "read", {"thread_id": as_uuid(thread_id)})
    agent = await agent_of(edge, caller, thread_id)
    if agent is None and await holders_of(edge, thread_id):
        agent = await agent_of(edge, caller, thread_id)
        if agent is None:
            raise unknown_thread(thread_id)
    viewer = viewer_for(request, agent.name if agent else NO_AGENT)
    viewer.reconnects = True
    with edge.quotas.stream(caller), suppress(ConnectionError):
        async with edge.viewers.streaming(viewer), once_bound(request, caller, thread_id) as access:
            thread = access.existing_thread()
            # With no `since`, the replay begins with the last run that has ended.
            first = max(0, len(thread.runs) - len(thread.pending) - 1)
            first = (
                first if wanted.since is None else min(wanted.since // _RUN_SPAN, len(thread.runs))
            )
            async for run in runs_from(access, max(0, first)):
                if is_listed(run):
                    await _Player(access, viewer, run, wanted).play()
    return viewer.response


class _Player:
    """Sends one run's events."""

    def __init__(
        self, access: ThreadAccess, viewer: Viewer, run: Run, wanted: _Subscription
    ) -> None:
        self._access, self._viewer, self._run, self._wanted = access, viewer, run, wanted
        self._unfinished: set[str] = set()
        """The root's messages that have begun and not ended."""

    async def play(self) -> None:
        access, run = self._access, self._run
        running = {"event": "running", "graph_name": access.agent.name}
        await self._viewer.send(self._own(1, "lifecycle", running, run.accepted.at))
        has_values = run.graph is not None and PROTOCOL_MODE in run.graph.stream_mode
        try:
            if has_values:
                await self._play_frames()
        except EventsGone:
            has_values = False
        await until_ended(access, run)
        assert run.ended is not None
        closing = await self._closing(has_values)
        events = (self._own(_CLOSING + n, *one, run.ended.at) for n, one in enumerate(closing))
        await self._viewer.send(b"".join(events))

    async def _play_frames(self) -> None:
        run = self._run
        async with aclosing(
            follow_frames(self._access.watch, run, Cursor(run.key, 0, 0))
        ) as batches:
            async for frames in batches:
                await self._viewer.send(b"".join(map(self._from_frame, frames)))

    def _from_frame(self, frame: Frame) -> bytes:
        """A frame has an odd place. The one before it is for the event that may precede it."""
        place, before = 2 * frame.cursor.seen + 1, b""
        if frame.event == b"messages" and b'"event":"message-' in frame.data:
            event = msgspec.json.decode(frame.data)["data"]
            if event["event"] == "message-start":
                self._unfinished.add(event["run_id"])
            elif event["event"] == "message-finish":
                self._unfinished.discard(event["run_id"])
        elif frame.event == b"values" and self._unfinished:
            before = self._event(place - 1, "values", _with_stubs(frame.data, self._unfinished))
            self._unfinished.clear()
        return before + self._event(place, frame.event.decode(), frame.data)

    async def _closing(self, has_values: bool) -> list[tuple[str, Any]]:
        access, run = self._access, self._run
        events: list[tuple[str, Any]] = []
        waits = run.status == "interrupted"
        if (waits and self._wanted.wants("input", ())) or (
            not has_values and self._wanted.wants("values", ())
        ):
            state = await read_parts(access.edge, access.caller, access.thread, run)
        else:
            state = StateParts()
        # Each event has a fixed place, whatever this subscription leaves out.
        events.append(
            ("values", state.values)
            if not has_values and bytes(state.values) != b"null"
            else ("", None)
        )
        asked = state.interrupts if waits else []
        events += [
            ("input.requested", {"interrupt_id": one["id"], "payload": one["value"]})
            for one in asked
        ]
        events += [("", None)] * (1 + len(run.after.interrupts) - len(events))
        end: Json = {"event": "completed" if run.status == "success" else "interrupted"}
        if error := error_of(run):
            end = {"event": "failed", "error": error["message"]}
        return [*events, ("lifecycle", end | {"graph_name": access.agent.name})]

    def _own(self, place: int, method: str, data: Any, at: float) -> bytes:
        params = {"namespace": [], "timestamp": math.ceil(at * 1000), "data": data}
        return self._event(place, method, msgspec.json.encode(params))

    def _event(self, place: int, name: str, params: bytes) -> bytes:
        seq, (method, *ns) = self._run.number * _RUN_SPAN + place, name.split("|")
        if seq <= (self._wanted.since or 0) or not self._wanted.wants(method, ns):
            return b""
        # From an id of this form, a client knows which run an event belongs to.
        event_id = f"synth:{self._run.id}:{seq}"
        event = {"type": "event", "event_id": event_id, "seq": seq, "method": method}
        return sse(method.encode(), event | {"params": msgspec.Raw(params)}, seq)


def _with_stubs(params: bytes, abandoned: set[str]) -> bytes:
    """Add the messages that a takeover or a retry has abandoned to a `values` event.

    `@langchain/react` drops a streamed message only once it has come and gone in `values`.
    """
    event = msgspec.json.decode(params)
    if isinstance(event["data"], dict) and isinstance(event["data"].get("messages"), list):
        stubs = [{"type": "ai", "id": name, "content": ""} for name in sorted(abandoned)]
        event["data"]["messages"] += stubs
    return msgspec.json.encode(event)

"""The events of the command protocol, from a run's frames and its records.

An event's `seq` is its run's number in the thread times `RUN_SPAN`, plus its place in the run. So
it is the same on every edge and in every replay, and a client drops what it already has.
"""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import langchain_protocol as protocol
import msgspec

from runwire.core.cursor import Cursor
from runwire.core.requests import PROTOCOL_MODE
from runwire.core.run import Run
from runwire.core.values import GraphValues
from runwire.storage.runs.streams import EventsGone, StreamKind
from runwire_edge.api.langgraph.answers import error_of
from runwire_edge.api.langgraph.streaming import sse
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.threads.reading import until_ended
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.threads.values import values_of_thread

RUN_SPAN = 10**8
_CLOSING = RUN_SPAN - 10**4
"""Where in a run the events begin that come from its "ended" record."""


class Subscription(msgspec.Struct, frozen=True):
    """The protocol's `EventStreamRequest`, in a form that can be hashed."""

    channels: tuple[str, ...]
    namespaces: tuple[tuple[str, ...], ...] | None = None
    depth: int | None = None
    since: int | None = None

    def wants(self, method: str, ns: Sequence[str]) -> bool:
        channel = method.partition(".")[0]
        if not any(name.partition(":")[0] == channel for name in self.channels):
            return False
        return not self.namespaces or any(self._is_under(ns, prefix) for prefix in self.namespaces)

    def _is_under(self, ns: Sequence[str], prefix: Sequence[str]) -> bool:
        below = len(ns) - len(prefix)
        return 0 <= below <= (below if self.depth is None else self.depth) and all(
            wanted in (segment, segment.partition(":")[0])
            for wanted, segment in zip(prefix, ns, strict=False)
        )


@dataclass(frozen=True)
class ProtocolFramer:
    """Implements `Framer`."""

    wanted: Subscription
    run_id: str
    run_number: int
    unfinished: frozenset[str] = frozenset()
    """The ids of the root's messages that have begun and not ended."""

    def frame(self, lines: Sequence[bytes], start: Cursor) -> "tuple[bytes, ProtocolFramer]":
        """Frame n gets the place 2n + 1. That leaves 2n for an event that we insert before it."""
        events, unfinished = [], set(self.unfinished)
        for number, line in enumerate(lines, start.seen + 1):
            name, _, params = line.partition(b"\t")
            if name == b"messages" and b'"event":"message-' in params:
                data = msgspec.json.decode(params)["data"]
                if data["event"] == "message-start":
                    unfinished.add(data["run_id"])
                elif data["event"] == "message-finish":
                    unfinished.discard(data["run_id"])
            elif name == b"values" and unfinished:
                events.append(self._event(2 * number, "values", _with_stubs(params, unfinished)))
                unfinished.clear()
            events.append(self._event(2 * number + 1, name.decode(), params))
        return b"".join(events), dataclasses.replace(self, unfinished=frozenset(unfinished))

    def root_event(self, place: int, method: str, data: Any, at: float) -> bytes:
        params = {"namespace": [], "timestamp": math.ceil(at * 1000), "data": data}
        return self._event(place, method, msgspec.json.encode(params))

    def _event(self, place: int, name: str, params: bytes) -> bytes:
        seq, (method, *ns) = self.run_number * RUN_SPAN + place, name.split("|")
        if seq <= (self.wanted.since or 0) or not self.wanted.wants(method, ns):
            return b""
        # From an id of this form, a client knows which run an event belongs to.
        event_id = f"synth:{self.run_id}:{seq}"
        event = {"type": "event", "event_id": event_id, "seq": seq, "method": method}
        return sse(method.encode(), event | {"params": msgspec.Raw(params)}, seq)


async def play_protocol_run(
    access: ThreadAccess, viewer: Viewer, run: Run, wanted: Subscription
) -> None:
    framer = ProtocolFramer(wanted, run.id, access.thread.dropped_runs + run.number)
    running = protocol.LifecycleData(event="running", graph_name=access.agent)
    await viewer.send(framer.root_event(1, "lifecycle", running, run.accepted.at))
    has_sent_values = False
    if PROTOCOL_MODE in run.options.stream_modes:
        with suppress(EventsGone):
            async with access.feed(run, StreamKind.FRAMES) as feed:
                await feed.play(viewer, Cursor(run.key, 0, 0), framer)
            has_sent_values = True
    await until_ended(access, run)
    await viewer.send_built(partial(_closing_events, access, run, framer, has_sent_values))


async def _closing_events(
    access: ThreadAccess, run: Run, framer: ProtocolFramer, has_sent_values: bool
) -> bytes:
    """The values, the questions, and the end. Each has a fixed place, whatever is left out."""
    assert run.ended is not None
    wanted, waits = framer.wanted, run.status == "interrupted"
    needs_values = not has_sent_values and wanted.wants("values", ())
    needs_state = needs_values or (waits and wanted.wants("input", ()))
    values = await values_of_thread(access, run) if needs_state else GraphValues()
    events: list[tuple[int, str, Any]] = []
    if needs_values and values.json != b"null":
        events.append((0, "values", msgspec.Raw(values.json)))
    interrupts = values.all_interrupts if waits else []
    for place, interrupt in enumerate(interrupts, 1):
        requested = protocol.InputRequestedData(
            interrupt_id=interrupt["id"], payload=interrupt["value"]
        )
        events.append((place, "input.requested", requested))
    end = protocol.LifecycleData(
        event="completed" if run.status == "success" else "interrupted", graph_name=access.agent
    )
    if error := error_of(run):
        end["event"], end["error"] = "failed", error.message
    events.append((1 + max(len(interrupts), len(run.after.interrupts)), "lifecycle", end))
    at = run.ended.at
    return b"".join(framer.root_event(_CLOSING + n, name, data, at) for n, name, data in events)


def _with_stubs(params: bytes, abandoned: set[str]) -> bytes:
    """Add the messages that a takeover or a retry has abandoned to a `values` event.

    `@langchain/react` drops a streamed message only once it has come and gone in `values`.
    """
    event = msgspec.json.decode(params)
    if isinstance(event["data"], dict) and isinstance(event["data"].get("messages"), list):
        stubs = [{"type": "ai", "id": name, "content": ""} for name in sorted(abandoned)]
        event["data"]["messages"] += stubs
    return msgspec.json.encode(event)

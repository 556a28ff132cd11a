"""The stream modes of the LangGraph API, from the parts of LangGraph's own stream."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol, get_args

import msgspec
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk, BaseMessageChunk, message_chunk_to_message
from langgraph.types import StreamMode

from runwire.agui.reports import Waiting
from runwire.core.requests import RunOptions
from runwire_worker.graphs.interface import FrameSink
from runwire_worker.graphs.json_values import encode_json
from runwire_worker.graphs.langgraph.api.events import EventsMode
from runwire_worker.graphs.langgraph.api.held_frames import HeldFrames, shows_progress
from runwire_worker.graphs.langgraph.api.lifecycle import SubgraphLifecycle
from runwire_worker.graphs.langgraph.api.message_parts import SubgraphReplies, as_message
from runwire_worker.graphs.langgraph.api.shapes import (
    error_json,
    error_text,
    place_of,
    public_config,
    public_metadata,
)
from runwire_worker.graphs.langgraph.language import CompiledGraph
from runwire_worker.graphs.langgraph.whole_values import values_of
from runwire_worker.graphs.parts import Namespace

# The LangGraph mode behind each mode of the API, apart from `events` and `lifecycle`.
_LANGGRAPH_MODES: dict[str, StreamMode] = {mode: mode for mode in get_args(StreamMode)}
_LANGGRAPH_MODES |= {"messages-tuple": "messages", "tools": "tools"}
TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}
"""For each event of the `tools` mode: its name in JavaScript, and the key of its value in
Python and in JavaScript.
"""


class FrameMaker(Protocol):
    """Makes the frames of one attempt from the parts of LangGraph's stream."""

    @property
    def langgraph_modes(self) -> Sequence[StreamMode]:
        """The modes that it needs of LangGraph."""

    @property
    def shows_task_inputs(self) -> bool: ...

    def announce_takeover(self, attempt: int) -> None:
        """Tell clients that what was in progress begins again."""

    def announce_wait(self, waiting: Waiting, attempt: int) -> None: ...

    def begin(self, *, probes: bool) -> list[BaseCallbackHandler]:
        """Start an invocation. One that `probes` may reach interrupts that are already answered."""

    def take(self, part: Any) -> None: ...

    def end(self) -> None:
        """Say that the last invocation's interrupts stand."""


class Modes:
    """Implements `FrameMaker`, for the stream modes that a run names."""

    def __init__(
        self,
        options: RunOptions,
        frames: FrameSink,
        run_id: str,
        show_errors: bool,
        compiled: CompiledGraph,
    ) -> None:
        # With `events`, the LangGraph server sends the whole state too.
        self._output_of = None if "events" in options.stream_modes else compiled.output_of
        self._shares_writer = compiled.shares_writer
        self._tool_names: dict[str | None, str] = {}
        """By the id of each call in progress."""
        self._wanted = frozenset(options.stream_modes)
        self._subgraphs = options.subgraphs
        self._in_subgraph: set[str] = set()
        """The root's tasks that have started a subgraph."""
        self._frames = HeldFrames(frames)
        self._run_id = run_id
        self._show_errors = show_errors
        self._withheld: list[tuple[str, bytes]] | None = None
        self._metadata: dict[str | None, bytes] = {}
        """By message id. It is large, and the same for all of a message's chunks."""
        self._partial: dict[str | None, list[Any]] = {}
        lacks_replies = not options.subgraphs and self._wanted & {"messages", "messages-tuple"}
        self._lifecycle = SubgraphLifecycle(show_errors) if "lifecycle" in self._wanted else None
        self._replies = SubgraphReplies(self._metadata) if lacks_replies else None

    @property
    def langgraph_modes(self) -> list[StreamMode]:
        return [_LANGGRAPH_MODES[mode] for mode in self._wanted & _LANGGRAPH_MODES.keys()]

    @property
    def shows_task_inputs(self) -> bool:
        return bool(self._wanted & {"tasks", "debug"})

    def announce_takeover(self, attempt: int) -> None:
        run_id = self._run_id
        self._frames.add("metadata", encode_json({"run_id": run_id, "attempt": attempt}))
        if "events" in self._wanted:
            ended = {"event": "on_chat_model_end", "name": "takeover", "run_id": run_id, "data": {}}
            self._frames.add("events", encode_json(ended | {"metadata": {"run_id": run_id}}))

    def announce_wait(self, waiting: Waiting, attempt: int) -> None:
        """Every client gets `metadata`, whatever its modes."""
        about = {
            "run_id": self._run_id,
            "attempt": attempt,
            "waiting": msgspec.to_builtins(waiting),
        }
        self._frames.add("metadata", encode_json(about), urgent=True)

    def begin(self, *, probes: bool) -> list[BaseCallbackHandler]:
        self._withheld = [] if probes else None
        self._frames.begin(holds=probes)
        if "events" not in self._wanted:
            return []
        return [EventsMode(self._frames, self._run_id, self._show_errors)]

    def end(self) -> None:
        self._frames.release()
        for event, data in self._withheld or ():
            self._frames.add(event, data)
        self._withheld = None

    def take(self, part: Any) -> None:
        kind, ns, data = part["type"], part["ns"], part["data"]
        if self._withheld is not None and shows_progress(part):
            self._frames.release()
        if self._replies and kind != "messages":
            for reply, metadata in self._replies.take(part):
                self._message((), reply, metadata)
        for change in self._lifecycle.take(part) if self._lifecycle else ():
            self._frames.add("|".join(("lifecycle", *change["namespace"])), encode_json(change))
        if ns and not self._subgraphs:
            if kind in ("values", "tasks"):
                self._in_subgraph.add(ns[0])
            if kind != "custom" or (ns[0] in self._in_subgraph and not self._shares_writer):
                return
            ns = ()  # An entrypoint's task has a namespace too, and is no subgraph.
        if kind == "messages":
            self._message(ns, as_message(data[0]), data[1])
        elif kind in self._wanted:
            interrupts = part.get("interrupts") or (kind == "updates" and "__interrupt__" in data)
            if kind == "values" and self._output_of and not ns:
                data = self._output_of(data)
                if data == {} and not interrupts:
                    return
            if kind == "values" and interrupts:
                data = values_of(data) | {"__interrupt__": interrupts}
            data = public_part(kind, data, self._show_errors)
            data = self._tool_event(data) if kind == "tools" else data
            frame = "|".join((kind, *ns)), encode_json(data)
            if interrupts and self._withheld is not None:
                self._withheld.append(frame)
            else:
                self._frames.add(*frame)

    def _tool_event(self, data: dict[str, Any]) -> dict[str, Any]:
        """`useStream` takes only the form that this mode has in JavaScript."""
        event, ours, theirs = TOOL_EVENTS[data["event"]]
        call_id = data.get("tool_call_id")
        name = self._tool_names.setdefault(call_id, data.get("tool_name") or "")
        if event in ("on_tool_end", "on_tool_error"):
            del self._tool_names[call_id]
        return {"event": event, "toolCallId": call_id, "name": name, theirs: data.get(ours)}

    def _message(self, ns: Namespace, message: Any, metadata: dict[str, Any]) -> None:
        is_first = message.id not in self._metadata
        # A node that returns what a `RemoteGraph` has streamed gives it again, as its own.
        if is_first or not isinstance(message, BaseMessageChunk):
            self._metadata[message.id] = encode_json(
                public_metadata(metadata) | {"run_id": self._run_id}
            )
        about = self._metadata[message.id]
        if "messages-tuple" in self._wanted:
            data = b"[%b,%b]" % (encode_json(vars(message)), about)
            self._frames.add("|".join(("messages", *ns)), data, urgent=is_first)
        if "messages" not in self._wanted:
            return
        if is_first:
            self._frames.add(
                "messages/metadata",
                b'{%b:{"metadata":%b}}' % (encode_json(message.id), about),
                urgent=True,
            )
        if isinstance(message, BaseMessageChunk):
            chunks = self._partial.setdefault(message.id, [])
            chunks.append(message)
            self._frames.replace(str(message.id), "messages/partial", partial(_so_far, chunks))
        else:
            self._frames.add("messages/complete", encode_json([message]))


def _so_far(chunks: list[Any]) -> bytes:
    chunks[:] = [chunks[0] + chunks[1:] if chunks[1:] else chunks[0]]
    whole = chunks[0]
    if isinstance(whole, AIMessageChunk):
        # LangChain finds a chunk's class of message by its first base, so a subclass does not do.
        whole = AIMessageChunk.model_construct(**vars(whole))
    return encode_json([message_chunk_to_message(whole)])


def public_part(kind: str, data: Any, show_errors: bool) -> Any:
    """A part's data, without private config and without the text of errors."""
    match kind:
        case "debug":
            inner = "checkpoints" if data["type"] == "checkpoint" else "tasks"
            payload = public_part(inner, data["payload"], show_errors)
            if inner == "checkpoints":
                payload["checkpoint"] = place_of(payload["config"])
                payload["parent_checkpoint"] = place_of(payload["parent_config"])
                for task in payload["tasks"]:
                    if task["state"]:
                        task["checkpoint"] = place_of(task.pop("state"))
            return data | {"payload": payload}
        case "checkpoints":
            configs = {key: public_config(data[key]) for key in ("config", "parent_config")}
            tasks = [
                public_part("tasks", task, show_errors)
                | {"state": public_config(task.get("state"))}
                for task in data["tasks"]
            ]
            return data | configs | {"metadata": public_metadata(data["metadata"]), "tasks": tasks}
        case "tasks" if "result" in data and isinstance(data.get("error"), BaseException):
            return data | {"error": error_json(data["error"], shown=show_errors)}
        case "tasks" if data.get("error") is not None:
            return data | {"error": error_text(data["error"], shown=show_errors)}
        case "tools" if data["event"] == "tool-error" and not show_errors:
            return data | {"message": error_text("", shown=False)}
    return data

"""The events of the command protocol, from the parts of LangGraph's own stream.

A frame's name is the event's method and namespace, so that an edge can filter without decoding. The
edge adds the root's own life cycle and its interrupts, from the thread log.
"""

import time
from collections.abc import Sequence
from typing import Any

import langchain_protocol as protocol
import msgspec
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessageChunk
from langgraph.types import StreamMode

from runwire.agui.events import WAITING
from runwire.agui.reports import Waiting
from runwire_worker.graphs.interface import FrameSink
from runwire_worker.graphs.json_values import encode_json
from runwire_worker.graphs.langgraph.api.content_blocks import BlockStream, is_last
from runwire_worker.graphs.langgraph.api.lifecycle import SubgraphLifecycle
from runwire_worker.graphs.langgraph.api.message_parts import as_message
from runwire_worker.graphs.langgraph.api.modes import public_part
from runwire_worker.graphs.langgraph.api.shapes import place_of
from runwire_worker.graphs.parts import Namespace

Json = dict[str, Any]


class ProtocolEvents:
    """Implements `FrameMaker`."""

    langgraph_modes: Sequence[StreamMode] = ("messages", "updates", "checkpoints")
    shows_task_inputs = False

    def __init__(self, frames: FrameSink, show_errors: bool) -> None:
        self._frames = frames
        self._show_errors = show_errors
        self._messages: dict[str | None, BlockStream] = {}
        self._streamed_calls: dict[int, Json] = {}
        """The metadata of each model call that gave chunks. LangGraph repeats the whole reply of
        one that was called with `astream_events`, under another id and with this very object.
        """
        self._values: dict[Namespace, bytes] = {}
        """Values that wait for their checkpoint's event, which clients expect first."""
        self._lifecycle = SubgraphLifecycle(show_errors)

    def announce_takeover(self, attempt: int) -> None:
        self._send("lifecycle", (), protocol.LifecycleData(event="running"))

    def announce_wait(self, waiting: Waiting, attempt: int) -> None:
        self._send("custom", (), {"name": WAITING, "payload": msgspec.to_builtins(waiting)})

    def begin(self, *, probes: bool) -> list[BaseCallbackHandler]:
        return []

    def end(self) -> None:
        for ns in list(self._values):
            self._release_values(ns)

    def take(self, part: Any) -> None:
        kind, ns, data = part["type"], part["ns"], part["data"]
        for change in self._lifecycle.take(part):
            self._send_lifecycle(change)
        if kind == "checkpoints":
            self._checkpoint(ns, data)
        self._release_values(ns)
        match kind:
            case "values":
                self._values[ns] = encode_json(data)
            case "messages":
                self._message(ns, as_message(data[0]), data[1])
            case "updates":
                for node in data.keys() - {"__interrupt__", "__metadata__"}:
                    self._send(
                        "updates", ns, protocol.UpdatesData(node=node, values=data[node] or {})
                    )
            case "custom":
                named = isinstance(data, dict) and isinstance(data.get("name"), str)
                self._send("custom", ns, data if named else protocol.CustomData(payload=data))
            case "tools":
                self._send("tools", ns, public_part(kind, data, self._show_errors))
            case "tasks":
                # A task's input is the whole state, which `values` has.
                shown = {key: value for key, value in data.items() if key != "input"}
                self._send("tasks", ns, public_part(kind, shown, self._show_errors))

    def _send_lifecycle(self, change: Json) -> None:
        ns = change["namespace"]
        self._release_values(ns)
        data = protocol.LifecycleData(event=change["event"], graph_name=ns[-1].partition(":")[0])
        if change["event"] == "started" and (call := change.get("tool_call_id")):
            data["cause"] = protocol.LifecycleCauseToolCall(type="toolCall", tool_call_id=call)
        self._send("lifecycle", ns, data)

    def _checkpoint(self, ns: Namespace, data: Json) -> None:
        place, about = place_of(data["config"]) or {}, data["metadata"]
        checkpoint = protocol.Checkpoint(
            id=place["checkpoint_id"], step=about["step"], source=about["source"]
        )
        if parent := place_of(data["parent_config"]):
            checkpoint["parent_id"] = parent["checkpoint_id"]
        self._send("checkpoints", ns, checkpoint)

    def _release_values(self, ns: Namespace) -> None:
        if (values := self._values.pop(ns, None)) is not None:
            self._send("values", ns, msgspec.Raw(values))

    def _message(self, ns: Namespace, message: Any, metadata: Json) -> None:
        if message.type == "tool":
            return  # `tools` and `values` have it.
        if isinstance(message, BaseMessageChunk):
            self._streamed_calls[id(metadata)] = metadata
        elif self._streamed_calls.pop(id(metadata), None):
            return
        urgent = message.id not in self._messages
        for event in self._messages.setdefault(message.id, BlockStream()).feed(message):
            # Clients tell the messages of parallel calls apart by this id.
            data = {**event, "run_id": message.id}
            self._send("messages", ns, data, urgent, node=metadata.get("langgraph_node"))
        if is_last(message):
            del self._messages[message.id]

    def _send(
        self, method: str, ns: Namespace, data: Any, urgent: bool = False, **more: Any
    ) -> None:
        params = {"namespace": ns, "timestamp": int(time.time() * 1000), **more, "data": data}
        self._frames.add("|".join((method, *ns)), encode_json(params), urgent=urgent)

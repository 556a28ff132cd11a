"""Parses the parts of LangGraph's stream."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from runwire.agui import events as ev
from runwire_worker.graphs.json_values import encode_json
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.copilotkit import with_intercepted_calls
from runwire_worker.graphs.langgraph.failed_task import FailedTask
from runwire_worker.graphs.langgraph.messages import from_langchain, history_of, items_of
from runwire_worker.graphs.langgraph.whole_values import messages_in, values_of
from runwire_worker.graphs.parts import (
    CustomValue,
    GraphInterrupt,
    MessageWrite,
    Namespace,
    Part,
    StateValues,
    TaskEnded,
    TaskStarted,
    ToolProgress,
)


class StreamParser:
    """Parses one invocation's stream. `tool_starts` has the times at which tools began, by call."""

    def __init__(
        self,
        tool_starts: dict[str, float],
        root_state: Callable[[Any], dict[str, Any]],
        *,
        is_whole: bool,
    ) -> None:
        self.output: Any = None
        """The root graph's last value."""
        self.running: set[str] = set()
        """The root graph's tasks that have begun and not ended."""
        self.failed_task = FailedTask()
        self.has_asked = False
        """A task has raised an interrupt. A checkpoint can still hold those of earlier runs."""
        self.asked: dict[str, list[dict[str, Any]]] = {}
        """The interrupts that the root graph's tasks have raised, by task."""
        self._root_state = root_state
        self._tool_starts = tool_starts
        self._last: dict[int, tuple[Any, Any]] | None = {} if is_whole else None
        """The root's last messages and their contents, by identity.

        An entrypoint reports only its output, so even its first messages are new.
        """
        self._reply: tuple[AIMessage | None, bytes] = None, b""
        """The root's newest reply, and its tool calls as they were last reported."""

    def parse(self, part: Any) -> Part | None:
        kind, ns, data = part["type"], part["ns"], part["data"]
        if kind == "tasks":
            self.failed_task.take(ns, data)
        if kind == "tasks" and "input" in data:
            self.running.update(() if ns else [data["id"]])
            call = internals.tool_call_of_task(data["input"])
            return TaskStarted(ns, data["id"], data["name"], *call, internals.is_subtask(data))
        if kind == "tasks":
            self.running.discard(data["id"])
            self.has_asked |= bool(data["interrupts"])
            if data["interrupts"] and not ns:
                self.asked[data["id"]] = data["interrupts"]
            return _task_ended(ns, data)
        if kind == "values":
            return None if part.get("interrupts") else self.values(ns, data)
        if kind == "custom":
            return CustomValue(ns, data)
        call_id = data.get("tool_call_id")
        match data["event"]:
            case "tool-output-delta":
                return ToolProgress(ns, call_id, ev.TOOL_OUTPUT, {"delta": data["delta"]})
            case "tool-started":
                return ToolProgress(
                    ns, call_id, ev.TOOL_STARTED, {}, self._tool_starts.get(call_id)
                )
            case "tool-error":
                return ToolProgress(ns, call_id, ev.TOOL_RAISED, {})
        return None

    def values(self, ns: Namespace, state: Any) -> StateValues:
        values = values_of(state) if ns else self._root_state(state)
        items = with_intercepted_calls(items_of(values), values)
        if ns:
            return StateValues(ns, values, history_of(items))
        last, now = self._last, {id(m): (m, getattr(m, "content", None)) for m in items}
        self._last, self.output = now, state
        changed = [
            message
            for key, (message, content) in now.items()
            if last is not None and (key not in last or last[key][1] is not content)
        ]
        return StateValues(ns, values, history_of(items, changed + self._edited_calls(items)))

    def _edited_calls(self, items: list[Any]) -> list[Any]:
        """The newest reply, if a node has changed its tool calls in place, as a guard may."""
        reply = next((m for m in reversed(items) if isinstance(m, AIMessage)), None)
        calls = encode_json(reply.tool_calls) if reply and reply.tool_calls else b""
        (before, earlier_calls), self._reply = self._reply, (reply, calls)
        return [reply] if reply is before and calls != earlier_calls else []


def _task_ended(ns: Namespace, data: dict[str, Any]) -> TaskEnded:
    result = data["result"]
    return TaskEnded(
        ns,
        data["id"],
        parse_write(
            result.get("messages") or messages_in(internals.returned_by(result)), data["id"], result
        ),
        list(result),
        data["error"] is not None,
        [GraphInterrupt(i["id"], i["value"], i.get("response_schema")) for i in data["interrupts"]],
    )


def parse_write(value: Any, task: str, all_writes: Mapping[str, Any]) -> MessageWrite:
    """Parse a task's write to `messages`, in any form that a node may give it."""
    write, items = MessageWrite([]), list[Any]()

    def collect(value: Any) -> None:
        match internals.split_writes(value) or value:
            case None:
                pass
            case RemoveMessage(id=str() as removed) if removed != REMOVE_ALL_MESSAGES:
                write.removed.append(removed)
            case RemoveMessage():
                write.replaces_all = True
                items.clear()
            case Overwrite(value=inner) | {"__overwrite__": inner}:
                write.replaces_all = True
                items.clear()
                collect(inner)
            case list() as several:
                for item in several:
                    collect(item)
            case item:
                items.append(item)

    collect(value)
    restored = with_intercepted_calls(items, all_writes)
    write.messages = [from_langchain(item, f"{task}:{n}") for n, item in enumerate(restored)]
    return write

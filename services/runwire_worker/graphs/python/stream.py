"""Parses the parts of LangGraph's stream."""

from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langgraph.types import Overwrite

from runwire.agui import events as ev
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
from runwire_worker.graphs.python import internals
from runwire_worker.graphs.python.messages import from_langchain


def parse_part(part: Any) -> Part | None:
    kind, ns, data = part["type"], part["ns"], part["data"]
    if kind == "tasks" and "input" in data:
        return TaskStarted(ns, data["id"], data["name"], internals.tool_call_of_task(data["input"]))
    if kind == "tasks":
        return _task_ended(ns, data)
    if kind == "values":
        return StateValues(ns, data if isinstance(data, dict) else vars(data))
    if kind == "custom":
        return CustomValue(ns, data)
    match data["event"]:
        case "tool-output-delta":
            return ToolProgress(ns, data["tool_call_id"], ev.TOOL_OUTPUT, {"delta": data["delta"]})
        case "tool-started":
            return ToolProgress(ns, data["tool_call_id"], ev.TOOL_STARTED, {})
        case "tool-error":
            return ToolProgress(ns, data["tool_call_id"], ev.TOOL_RAISED, {})
    return None


def _task_ended(ns: Namespace, data: dict[str, Any]) -> TaskEnded:
    return TaskEnded(
        ns,
        data["id"],
        parse_write(data["result"].get("messages"), data["id"]),
        list(data["result"]),
        data["error"] is not None,
        [GraphInterrupt(i["id"], i["value"], i.get("response_schema")) for i in data["interrupts"]],
    )


def parse_write(value: Any, task: str) -> MessageWrite:
    """Parse a write to `messages`, in any form that a node may give it."""
    found = MessageWrite([], rewrites=False)

    def collect(value: Any) -> None:
        match internals.split_writes(value) or value:
            case None:
                pass
            case RemoveMessage():
                found.rewrites = True
            case BaseMessage() as message:
                found.messages.append(from_langchain(message, f"{task}:{len(found.messages)}"))
            case Overwrite(value=inner) | {"__overwrite__": inner}:
                found.rewrites = True
                collect(inner)
            case list() as items:
                for item in items:
                    collect(item)
            case _:
                collect(convert_to_messages([value]))

    collect(value)
    return found

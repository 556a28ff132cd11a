"""LangGraph's stream parts, read once into typed values."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langgraph.types import Overwrite, StreamMode

from runwire.protocol import events as ev

# Tokens come through the tap. "tools" is what makes a model stream them.
STREAM_MODES: tuple[StreamMode, ...] = ("tasks", "tools", "custom", "values")

Namespace = tuple[str, ...]


@dataclass(slots=True)
class TaskStarted:
    ns: Namespace
    id: str
    name: str
    call: str | None
    """The tool call that the task runs."""


@dataclass(slots=True)
class Written:
    """The messages that a task wrote."""

    messages: list[BaseMessage]
    rewrites: bool
    """The task wrote the history anew, so most of these are old."""


@dataclass(slots=True)
class Raised:
    """An interrupt."""

    id: str
    value: Any
    schema: dict[str, Any] | None


@dataclass(slots=True)
class TaskEnded:
    ns: Namespace
    id: str
    written: Written
    keys: list[str]
    failed: bool
    interrupts: list[Raised]


@dataclass(slots=True)
class ToolNews:
    ns: Namespace
    call: str
    name: str
    """Of the CUSTOM event that tells it."""
    details: dict[str, Any]


@dataclass(slots=True)
class CustomValue:
    ns: Namespace
    value: Any


@dataclass(slots=True)
class Values:
    ns: Namespace
    values: dict[str, Any]


Part = TaskStarted | TaskEnded | ToolNews | CustomValue | Values


def parse(part: Any) -> Part | None:
    kind, ns, data = part["type"], part["ns"], part["data"]
    if kind == "tasks":
        return _task_started(ns, data) if "input" in data else _task_ended(ns, data)
    if kind == "values":
        return Values(ns, data if isinstance(data, dict) else vars(data))
    if kind == "custom":
        return CustomValue(ns, data)
    match data["event"]:
        case "tool-output-delta":
            return ToolNews(ns, data["tool_call_id"], ev.TOOL_OUTPUT, {"delta": data["delta"]})
        case "tool-started":
            return ToolNews(ns, data["tool_call_id"], ev.TOOL_STARTED, {})
        case "tool-error":
            return ToolNews(ns, data["tool_call_id"], ev.TOOL_RAISED, {})
    return None


def _task_started(ns: Namespace, data: dict[str, Any]) -> TaskStarted:
    match data["input"]:
        case [{"type": "tool_call", "id": str() as call}] | {"tool_call": {"id": str() as call}}:
            return TaskStarted(ns, data["id"], data["name"], call)
    return TaskStarted(ns, data["id"], data["name"], None)


def _task_ended(ns: Namespace, data: dict[str, Any]) -> TaskEnded:
    return TaskEnded(
        ns,
        data["id"],
        written(data["result"].get("messages"), data["id"]),
        list(data["result"]),
        data["error"] is not None,
        [Raised(i["id"], i["value"], i.get("response_schema")) for i in data["interrupts"]],
    )


def written(value: Any, task: str) -> Written:
    """Read a write to `messages`, in any form that a node may give it."""
    found = Written([], rewrites=False)
    _collect(value, found)
    for number, message in enumerate(found.messages):
        if message.id is None:
            found.messages[number] = message.model_copy(update={"id": f"{task}:{number}"})
    return found


def _collect(value: Any, found: Written) -> None:
    match value:
        case None:
            pass
        case RemoveMessage():
            # The visible history stays whole when an agent trims its own.
            found.rewrites = True
        case BaseMessage():
            found.messages.append(value)
        case Overwrite(value=inner) | {"__overwrite__": inner}:
            found.rewrites = True
            _collect(inner, found)
        case list() | {"$writes": _}:
            for item in value if isinstance(value, list) else value["$writes"]:
                _collect(item, found)
        case _:
            _collect(convert_to_messages([value]), found)

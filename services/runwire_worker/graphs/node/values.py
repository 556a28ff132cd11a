"""Values as JSON for Node, and back. `child/values.mjs` is the other side."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType
from typing import Any

from langchain_core import messages as lc
from langgraph.errors import GraphBubbleUp, GraphDrained, GraphRecursionError, InvalidUpdateError
from langgraph.types import Command, Overwrite, Send

from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.node.content import class_for_node, content_for_node

Json = dict[str, Any]

_TAG = "\0"
_CLASSES: dict[str, type[lc.BaseMessage]] = {
    "human": lc.HumanMessage,
    "ai": lc.AIMessage,
    "tool": lc.ToolMessage,
    "system": lc.SystemMessage,
    "generic": lc.ChatMessage,
    "remove": lc.RemoveMessage,
}
_TYPES = {kind.__name__: name for name, kind in _CLASSES.items()}
# With the keys that their items always have in Python.
_CALL_LISTS = {
    "tool_call_chunks": ("index", "id", "name", "args"),
    "tool_calls": ("id", "name"),
    "invalid_tool_calls": ("id", "name"),
}
_ERROR_BASES: dict[str, type[Exception]] = {
    "GraphDrained": GraphDrained,
    "GraphRecursionError": GraphRecursionError,
    "InvalidUpdateError": InvalidUpdateError,
    "GraphInterrupt": GraphBubbleUp,
    "ParentCommand": GraphBubbleUp,
}


@dataclass(frozen=True)
class Edit:
    """A client's JSON for a key of the state. Node applies it to the value that the key has."""

    key: str
    value: Any


class JavaScriptError(Exception):
    """Its subclass has the name of the error in JavaScript."""

    status_code = 0
    headers: Mapping[str, str | None] = MappingProxyType({})
    """Those of a provider's response that say when to try again."""
    body = ""
    """A provider's codes for it."""
    stack = ""
    task_id: str | None = None
    """The root graph's task that it came from."""
    is_schema_error = False
    """A schema refused a value, as with Zod's list of `issues`, or the value is no message."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)


@cache
def _error_class(name: str) -> type[JavaScriptError]:
    bases = [_ERROR_BASES[name]] if name in _ERROR_BASES else []
    return type(name if name.isidentifier() else "Error", (JavaScriptError, *bases), {})


class Decoder:
    """For one exchange, in which messages and errors have numbers."""

    def __init__(self) -> None:
        self._messages: dict[int, lc.BaseMessage] = {}
        self._errors: dict[int, JavaScriptError] = {}
        self._json = json.JSONDecoder(object_hook=self._revive)

    def decode(self, line: bytes) -> Any:
        return self._json.decode(line.decode())

    def error(self, about: Json) -> JavaScriptError:
        if about["number"] not in self._errors:
            error = self._errors[about["number"]] = _error_class(about["name"])(about["message"])
            error.status_code, error.stack = about["status"], about["stack"]
            error.is_schema_error, error.task_id = about["refuses_value"], about["task"]
            error.headers, error.body = about["headers"], about["codes"]
            error.add_note(about["stack"])
            error.__cause__ = about["cause"] and self.error(about["cause"])
        return self._errors[about["number"]]

    def _revive(self, value: Json) -> Any:
        match value.get(_TAG):
            case "same":
                return self._messages[value["number"]]
            case "message":
                return self._messages.setdefault(value["number"], _message(value["fields"]))
            case "chunk":
                return _message(value["fields"], lc.AIMessageChunk)
        return value


def _message(fields: Json, kind: type[lc.BaseMessage] | None = None) -> lc.BaseMessage:
    """Build a message with no validation, since LangChain accepts more in JavaScript."""
    kind = kind or _CLASSES.get(fields["type"], lc.ChatMessage)
    known = {k: v for k, v in fields.items() if k in kind.model_fields and v is not None}
    # Pydantic inspects a default's factory at each call, which takes far longer than all else here.
    empty = {"content": "", "additional_kwargs": {}, "response_metadata": {}}
    empty |= {name: [] for name in _CALL_LISTS if name in kind.model_fields}
    known = {**empty, **known, "type": kind.model_fields["type"].default}
    if kind is lc.ChatMessage:
        known.setdefault("role", fields["type"])
    for name, keys in _CALL_LISTS.items():
        if name in known:
            known[name] = [dict.fromkeys(keys) | call for call in known[name]]
    kind = class_for_node(kind)
    return kind.model_construct(**known)


def from_checkpoint(text: bytes) -> Any:
    """Read a write to `messages` in the form that LangGraph's serializer gives it in JavaScript."""

    def revive(value: Json) -> Any:
        match value:
            case {"lc": 2, "type": "undefined"}:
                return None
            case {"lc": 1, "id": [*_, str(name)], "kwargs": dict(fields)} if kind := _TYPES.get(
                name.removesuffix("Chunk")
            ):
                return _message(fields | {"type": kind})
        return value

    return json.loads(text, object_hook=revive)


def encode(value: Any) -> Any:
    match value:
        case lc.BaseMessage():
            fields = {k: v for k, v in vars(value).items() if k != "type" and v is not None}
            return {_TAG: type(value).__name__, **to_json(fields | content_for_node(value))}
        case Edit():
            return {_TAG: "Edit", "key": value.key, "value": encode(value.value)}
        case Overwrite():
            return {"__overwrite__": encode(value.value)}
        case Send():
            return {_TAG: "Send", "node": value.node, "args": encode(value.arg)}
        case Command():
            parts = {"update": value.update, "goto": value.goto or None}
            parts["resume"] = _with_edit_keys(value.resume)
            return {_TAG: "Command", **{k: encode(v) for k, v in parts.items() if v is not None}}
        case dict():
            return {key: encode(item) for key, item in value.items() if key != _TAG}
        case list() | tuple():
            return list(map(encode, value))
    return to_json(value)


def _with_edit_keys(resume: Any) -> Any:
    """An edit is `edited_action` in Python, and `editedAction` in JavaScript."""
    match resume:
        case {"decisions": list(decisions)}:
            return resume | {"decisions": list(map(_with_edit_keys, decisions))}
        case {"type": "edit", "edited_action": action}:
            return resume | {"editedAction": action}
        case dict():
            return {key: _with_edit_keys(answer) for key, answer in resume.items()}
    return resume


def with_approval_keys(question: Any) -> Any:
    """Give a request for approval the keys that it has in Python, beside its own."""
    match question:
        case {"actionRequests": list(actions), "reviewConfigs": list(reviews)}:
            ours = [
                {
                    "action_name": review["actionName"],
                    "allowed_decisions": review["allowedDecisions"],
                }
                for review in reviews
            ]
            return question | {"action_requests": actions, "review_configs": ours}
    return question

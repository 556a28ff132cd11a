"""Reads any valid AG-UI stream as the events that Runwire itself would have sent.

An edge of this release needs none of this. A later one, or a proxy that rewrites events, may leave
out optional fields, send chunks, or add events, outcomes and parts. As AG-UI requires, what is
unknown is dropped, and a known field with a wrong value is an error.
"""

from typing import Any, get_args

import msgspec

from runwire.agui import events as ev
from runwire.agui.input import is_unknown_part
from runwire.agui.messages import Role

Json = dict[str, Any]

_TYPES = frozenset(kind.__struct_config__.tag for kind in get_args(ev.Event))
_OUTCOMES = {
    "RUN_FINISHED": ("success", "interrupt", "cancelled"),
    "SUBAGENT_FINISHED": ("success", "suspended"),
}

_OPERATIONS = ("add", "remove", "replace", "move", "copy", "test")
_DEFAULTS: dict[str, Json] = {
    "RUN_STARTED": {"protocolVersion": ""},
    "RUN_ERROR": {"code": ""},
    "SUBAGENT_ERROR": {"code": ""},
    "TEXT_MESSAGE_START": {"role": "assistant"},
    "REASONING_MESSAGE_START": {"role": "reasoning"},
}
# For each kind of chunk: the field that names its item, and the event that carries its delta.
_CHUNKS = {
    "TEXT_MESSAGE": ("messageId", "TEXT_MESSAGE_CONTENT"),
    "REASONING_MESSAGE": ("messageId", "REASONING_MESSAGE_CONTENT"),
    "TOOL_CALL": ("toolCallId", "TOOL_CALL_ARGS"),
}
# These come between the chunks of an item without ending it.
_ASIDES = ("RAW", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA", "REASONING_ENCRYPTED_VALUE")


class EventReader:
    def __init__(self) -> None:
        self._chunked: Json | None = None
        """The event that will end the item which chunks have opened."""

    def read(self, data: bytes) -> list[ev.Event]:
        fields = msgspec.json.decode(data, type=Json)
        known = (event for event in self._expand(fields) if event["type"] in _TYPES)
        return [msgspec.convert(_completed(event), ev.Event) for event in known]

    def _expand(self, event: Json) -> list[Json]:
        """Turn a chunk into the start, content and end that it stands for."""
        kind = str(event.get("type")).removesuffix("_CHUNK")
        if kind not in _CHUNKS:
            passes = kind in _ASIDES or kind not in _TYPES
            return [] if passes else [*self._end_chunks(), event]
        (field, content), events = _CHUNKS[kind], []
        end = {"type": f"{kind}_END", field: event.get(field)}
        continues = self._chunked is not None and self._chunked["type"] == end["type"]
        if not continues or end[field] not in (None, (self._chunked or {}).get(field)):
            events = [*self._end_chunks(), event | {"type": f"{kind}_START"}]
            self._chunked = end | {"subagentRunId": event.get("subagentRunId")}
        if event.get("delta") is not None:
            events.append((self._chunked or {}) | {"type": content, "delta": event["delta"]})
        return events

    def _end_chunks(self) -> list[Json]:
        end, self._chunked = self._chunked, None
        return [end] if end else []


def _completed(event: Json) -> Json:
    """Fill in an event's optional fields, and drop what this release does not know."""
    kind = event["type"]
    event = _DEFAULTS.get(kind, {}) | event
    if kind in _OUTCOMES:
        outcome = event.get("outcome")
        name = outcome.get("type") if isinstance(outcome, dict) else None
        if outcome is None or (isinstance(name, str) and name not in _OUTCOMES[kind]):
            event["outcome"] = {"type": "success"}
    elif kind == "TOOL_CALL_START":
        event["parentMessageId"] = event.get("parentMessageId") or event.get("toolCallId")
    elif kind == "TOOL_CALL_RESULT":
        event = _known_parts(event)
    elif kind == "STATE_DELTA" and isinstance(event.get("delta"), list):
        event["delta"] = [
            s for s in event["delta"] if not isinstance(s, dict) or s.get("op") in _OPERATIONS
        ]
    elif kind == "MESSAGES_SNAPSHOT":
        return _known_messages(event)
    elif kind == "RUN_STARTED" and isinstance(event.get("input"), dict):
        event["input"] = _known_messages({"tools": [], "context": []} | event["input"])
    return event


def _known_messages(holder: Json) -> Json:
    if not isinstance(messages := holder.get("messages"), list):
        return holder
    known = (m for m in messages if not isinstance(m, dict) or m.get("role") in get_args(Role))
    return holder | {"messages": list(map(_known_parts, known))}


def _known_parts(holder: Any) -> Any:
    if not isinstance(holder, dict) or not isinstance(content := holder.get("content"), list):
        return holder
    return holder | {"content": [part for part in content if not is_unknown_part(part)]}

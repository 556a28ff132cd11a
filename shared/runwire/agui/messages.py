"""AG-UI messages and interrupts, in the shape that the official client holds them."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any, Literal

import msgspec


class AguiStruct(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel", frozen=True):
    """An AG-UI object. An unset field is left out, because the client rejects most nulls."""


class Source(AguiStruct, frozen=True, kw_only=True):
    type: Literal["data", "url", "file"]
    value: str
    mime_type: str | None = None
    provider: str | None = None


PartType = Literal["text", "image", "audio", "video", "document"]


class Part(AguiStruct, frozen=True, kw_only=True):
    type: PartType
    id: str | None = None
    text: str | None = None
    source: Source | None = None
    metadata: Any = None


class Function(AguiStruct, frozen=True, kw_only=True):
    name: str
    arguments: str


class ToolCall(AguiStruct, frozen=True, kw_only=True, tag_field="type", tag="function"):
    id: str
    function: Function
    encrypted_value: str | None = None
    metadata: dict[str, Any] | None = None

    @property
    def display_only(self) -> bool:
        """Whether nobody owes this call a result, as when a provider ran the tool itself."""
        return self.metadata is not None and bool(own_metadata(self.metadata).get("displayOnly"))


Role = Literal["developer", "system", "assistant", "user", "tool", "reasoning"]
Content = str | list[Part]


class Message(AguiStruct, frozen=True, kw_only=True):
    id: str
    role: Role
    content: Content | None = None
    name: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    error: str | None = None
    encrypted_value: str | None = None
    subagent_run_id: str | None = None
    metadata: dict[str, Any] | None = None

    @property
    def for_model(self) -> bool:
        """Whether this belongs to the conversation of the agent's own model."""
        return self.subagent_run_id is None and self.role != "reasoning" and not self.display_only

    @property
    def display_only(self) -> bool:
        """Whether this is shown to viewers, and is never given to a model."""
        return self.metadata is not None and bool(own_metadata(self.metadata).get("displayOnly"))

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""

    @property
    def failed(self) -> bool:
        """Whether this is the result of a tool call that failed."""
        return bool(self.error) or own_metadata(self.metadata).get("status") == "error"


class Interrupt(AguiStruct, frozen=True, kw_only=True):
    id: str
    reason: str
    message: str | None = None
    tool_call_id: str | None = None
    response_schema: dict[str, Any] | None = None
    expires_at: str | None = None
    subagent_run_id: str | None = None
    metadata: dict[str, Any] | None = None


# TOOL_CALL_RESULT has no error field, but the client merges its metadata onto the message.
FAILED: dict[str, Any] = {"runwire": {"status": "error"}}

DISPLAY_ONLY: dict[str, Any] = {"runwire": {"displayOnly": True}}

_REPEAT = re.compile(r"~r\d+$")


def own_metadata(metadata: dict[str, Any] | None) -> dict[str, Any]:
    """Runwire's part of some metadata. A client can have put anything there."""
    own = metadata.get("runwire") if metadata else None
    return own if isinstance(own, dict) else {}


def reasoning_id(message_id: str) -> str:
    return f"{message_id}:reasoning"


def parse_args(arguments: str) -> dict[str, Any]:
    """Parse a tool call's arguments. Incomplete or invalid JSON gives an empty dict."""
    try:
        parsed = json.loads(arguments, parse_int=_storable_integer)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _storable_integer(digits: str) -> int | str:
    """A checkpoint cannot hold an integer above 64 bits."""
    return int(digits) if len(digits) <= 20 and -(1 << 63) <= int(digits) < 1 << 64 else digits


def repeated_call_id(call_id: str, repeat: int) -> str:
    """Make a unique id, as clients need, for a call whose id is empty or was used before."""
    return f"{call_id}~r{repeat}" if repeat or not call_id else call_id


def model_call_id(call_id: str) -> str:
    """Undo `repeated_call_id`: return the id that the model gave the call."""
    return _REPEAT.sub("", call_id)


def without(messages: Iterable[Message], ids: Collection[str]) -> list[Message]:
    """Leave out some messages, and their reasoning, results and subagents with them."""
    gone, gone_calls = {*ids, *map(reasoning_id, ids)}, set[str | None]()
    kept = []
    for message in messages:
        if message.id in gone or {message.tool_call_id, message.subagent_run_id} & gone_calls:
            gone_calls.update(call.id for call in message.tool_calls or ())
        else:
            kept.append(message)
    return kept

"""What a running graph reports, as plain data. Translation turns these parts into events."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.agui.messages import Content

Namespace = tuple[str, ...]
"""The path to a nested graph: one `node:task id` for each level. The root graph's is empty."""


@dataclass(slots=True)
class GraphToolCall:
    id: str | None
    name: str
    arguments: str
    """JSON, unless the model wrote something invalid."""


@dataclass(slots=True)
class GraphMessage:
    """A message in a graph's state."""

    id: str
    role: Literal["user", "assistant", "tool", "other"]
    content: Content = ""
    """For an assistant message, its text."""
    reasoning: str = ""
    tool_calls: Sequence[GraphToolCall] = ()
    tool_call_id: str | None = None
    failed: bool = False
    injected: bool = False
    """Middleware wrote it for the model to read, as with a summary."""
    usage: ev.Usage | None = None


@dataclass(slots=True)
class MessageWrite:
    """The messages that a task wrote."""

    messages: list[GraphMessage]
    rewrites: bool
    """The task replaced or trimmed the history, so most of these messages are old."""


@dataclass(slots=True)
class GraphInterrupt:
    id: str
    value: Any
    schema: dict[str, Any] | None


@dataclass(slots=True)
class TaskStarted:
    """A task is one execution of one node."""

    ns: Namespace
    id: str
    name: str
    call: str | None
    """The id of the tool call that the task runs."""


@dataclass(slots=True)
class TaskEnded:
    ns: Namespace
    id: str
    written: MessageWrite
    keys: list[str]
    """The state keys that it wrote."""
    failed: bool
    interrupts: list[GraphInterrupt]


@dataclass(slots=True)
class ToolProgress:
    ns: Namespace
    call: str
    name: str
    """The name of the CUSTOM event that reports it."""
    details: dict[str, Any]


@dataclass(slots=True)
class CustomValue:
    ns: Namespace
    value: Any


@dataclass(slots=True)
class StateValues:
    """A graph's state after a step. The values are anything that `to_json` takes."""

    ns: Namespace
    values: dict[str, Any]


@dataclass(slots=True, eq=False)
class ModelCall:
    """One call to a chat model. The graph fills in its fields as the call goes on."""

    task: str
    provider: str | None
    model: str | None
    streams: bool
    """False if the graph asked for this call to be kept from viewers."""
    started: float = field(default_factory=time.time)
    first_chunk: float | None = None
    ended: float | None = None
    error: str | None = None
    tokens: dict[str, Any] = field(default_factory=dict)
    """By the field of `Usage`."""
    message_id: str | None = None

    def report(self) -> reports.ModelCall:
        return reports.ModelCall(
            provider=self.provider,
            model=self.model,
            message_id=self.message_id,
            started_at=int(self.started * 1000),
            duration_ms=self._since_start(self.ended or time.time()),
            first_chunk_ms=self._since_start(self.first_chunk) if self.first_chunk else None,
            error=self.error if self.ended else "cancelled",
            **self.tokens,
        )

    def _since_start(self, moment: float) -> float:
        return round((moment - self.started) * 1000, 1)


class ToolCallChunk(TypedDict):
    index: int | None
    id: str | None
    name: str | None
    args: str | None


@dataclass(slots=True)
class ModelStarted:
    call: ModelCall


@dataclass(slots=True)
class ModelChunk:
    call: ModelCall
    text: str
    reasoning: str
    tool_calls: Sequence[ToolCallChunk]


@dataclass(slots=True)
class ModelEnded:
    call: ModelCall


Part = (
    ModelChunk
    | ModelStarted
    | ModelEnded
    | TaskStarted
    | TaskEnded
    | ToolProgress
    | CustomValue
    | StateValues
)


@dataclass(frozen=True, slots=True)
class SavedWrite:
    """A write to `messages` that a checkpoint holds."""

    ns: Namespace
    call: str | None
    """The tool call that the namespace runs in."""
    written: MessageWrite

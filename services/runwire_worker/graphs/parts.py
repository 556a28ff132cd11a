"""What a running graph reports, as plain data. Translation turns these parts into events."""

import time
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, TypedDict

from runwire.agui import reports
from runwire.agui.messages import Content

Namespace = tuple[str, ...]
"""The path to a nested graph: one `node:task id` for each level. The root graph's is empty."""


@dataclass(slots=True)
class GraphToolCall:
    id: str
    """Models can repeat an id, or leave it empty."""
    name: str
    arguments: str
    """JSON, unless the model wrote something invalid."""


@dataclass(slots=True)
class ProviderCall(GraphToolCall):
    """A call to a tool that the model's provider ran itself."""

    result: str = ""
    failed: bool = False


@dataclass(slots=True)
class GraphMessage:
    """A message in a graph's state."""

    id: str
    role: Literal["user", "assistant", "tool", "system", "other"]
    content: Content = ""
    """For an assistant message, its text."""
    reasoning: str = ""
    tool_calls: Sequence[GraphToolCall] = ()
    provider_calls: Sequence[ProviderCall] = ()
    extras: dict[str, Any] = field(default_factory=dict)
    """What AG-UI has no field for, such as citations. It becomes `metadata.runwire`."""
    tool_call_id: str = ""
    failed: bool = False
    artifact: Any = None
    injected: bool = False
    """Middleware wrote it for the model to read, as with a summary."""
    shortened: bool = False
    """Runwire has put notes in place of its attachments."""
    generated: bool = False
    """A model wrote it."""
    usage: reports.CallUsage | None = None


@dataclass(slots=True)
class MessageWrite:
    """What a task wrote to `messages`."""

    messages: list[GraphMessage]
    removed: list[str] = field(default_factory=list)
    replaces_all: bool = False

    @property
    def rewrites(self) -> bool:
        """The task replaced or trimmed the history, so most of its messages may be old."""
        return self.replaces_all or bool(self.removed)


@dataclass(slots=True)
class GraphHistory:
    """The value of a graph's `messages`."""

    ids: list[str]
    """A message that has no id has an empty one here."""
    messages: Sequence[GraphMessage]
    """In the same order. They may be converted on demand, so read only those that you need."""
    changed: Set[str] = frozenset()
    """The ids of the messages that may differ from the invocation's last report."""


@dataclass(slots=True)
class GraphInterrupt:
    id: str
    value: Any
    schema: dict[str, Any] | None


@dataclass(slots=True)
class BreakpointReached:
    """The graph has stopped at a static breakpoint, before these nodes."""

    id: str
    next: list[str]


@dataclass(slots=True)
class BudgetReached:
    """The graph has stopped between two steps, because the run has spent its budget."""

    id: str
    value: dict[str, Any]
    """The question, as the LangGraph API shows it."""


@dataclass(slots=True)
class TaskStarted:
    """A task is one execution of one node."""

    ns: Namespace
    id: str
    name: str
    call: str | None
    """The id of the tool call that the task runs."""
    arguments: Any = None
    """That call's arguments, which tell it from another with the same id."""
    within_task: bool = False
    """Another task started it, as with `@task`. So it does not begin a step."""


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
    at: float | None = None
    """When it happened. A tool that blocks the event loop delays its own reports."""


@dataclass(slots=True)
class CustomValue:
    ns: Namespace
    value: Any


@dataclass(slots=True)
class Dispatched:
    """A custom event that a task dispatched. It can arrive before its task is announced."""

    task: str
    name: str
    value: Any


@dataclass(slots=True)
class StateValues:
    """A graph's state, as an invocation begins and after each step that changes it."""

    ns: Namespace
    values: dict[str, Any]
    """The values are anything that `to_json` takes."""
    history: GraphHistory


class Caller(Enum):
    """Who calls a model."""

    AGENT = auto()
    """An agent's `model` node, for the agent's next message."""
    MIDDLEWARE = auto()
    """A middleware in that node, for its own use."""
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Display:
    """What the graph asks viewers to be shown of a model call while it streams."""

    text: bool = True
    calls: bool | Collection[str] = True
    """All tool calls, none, or those of some tools."""
    predictions: Sequence[dict[str, Any]] = ()
    """The state keys that a frontend may fill from a call's arguments."""

    def shows_call(self, name: str) -> bool:
        return self.calls if isinstance(self.calls, bool) else name in self.calls


@dataclass(slots=True, eq=False)
class ModelCall:
    """One call to a chat model. The graph fills in its fields as the call goes on."""

    task: str
    provider: str | None
    model: str | None
    streams: bool
    """False if this call is to be kept from viewers."""
    caller: Caller = Caller.OTHER
    path: Namespace = ()
    """Its task, after those that it is nested in."""
    display: Display = field(default_factory=Display)
    prompt_ids: Collection[str] = ()
    """The ids of the messages that the model is given."""
    started: float = field(default_factory=time.time)
    first_chunk: float | None = None
    ended: float | None = None
    error: str | None = None
    tokens: dict[str, Any] = field(default_factory=dict)
    """By the field of `CallUsage`."""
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
    | Dispatched
    | BreakpointReached
    | BudgetReached
    | StateValues
)


@dataclass(frozen=True, slots=True)
class SavedWrite:
    """A write to `messages` that a checkpoint holds."""

    ns: Namespace
    call: str | None
    """The tool call that the namespace runs in."""
    step: str
    """The id of the checkpoint. The tasks of one step do not see each other's writes."""
    written: MessageWrite

"""What a reader holds of a message, a tool call, and the agent or one of its subagents."""

from collections.abc import Callable, Generator
from typing import Any, Generic, Literal, TypeVar

from runwire.agui import events as ev
from runwire.agui.messages import Content, Interrupt
from runwire.client.errors import RunFailed
from runwire.client.streams import Source, Stream, Text

Values = dict[str, Any]
"""`messages`, and each public state key."""
SubagentStatus = Literal["started", "running", "completed", "failed", "interrupted"]

_PROJECTIONS = ("messages", "tool_calls", "values", "subagents")


class ModelMessage:
    def __init__(self, source: Source, message_id: str) -> None:
        self.id = message_id
        self.text = Text(source)
        self.reasoning = Text(source)
        self.withdrawn = False
        """It was taken back, as after a takeover. Its text is then empty, and loops skip it."""

    def __repr__(self) -> str:
        return f"ModelMessage({self.text!r})"


class ToolCall:
    def __init__(self, source: Source, call_id: str, name: str, arguments: dict[str, Any]) -> None:
        self.tool_call_id = call_id
        self.tool_name = name
        self.input = arguments
        self.output_deltas: Stream[Any] = Stream(source)
        self.completed = False
        self.error: str | None = None
        self.withdrawn = False
        self._source = source
        self._output: Content | None = None

    @property
    def output(self) -> Content | None:
        """None if the run ends without it. In the async client, `await call` waits for it."""
        if self._source.blocking:
            self._source.wait(lambda: self.output_deltas.done)
        return self._output

    def __await__(self) -> Generator[Any, None, Content | None]:
        yield from self._source.until(lambda: self.output_deltas.done).__await__()
        return self._output

    def __repr__(self) -> str:
        return f"ToolCall({self.tool_name!r}, {self.input!r})"

    def _complete(self, output: Content | None, error: str | None) -> None:
        self._output, self.error = output, error
        self.completed = self.output_deltas.done = True


Sub = TypeVar("Sub", bound="SubagentScope[Any]")


class Scope(Generic[Sub]):
    """The projections that a run and a subagent both have."""

    def __init__(self, source: Source) -> None:
        self.messages: Stream[ModelMessage] = Stream(source, _stands)
        self.tool_calls: Stream[ToolCall] = Stream(source, _stands)
        self.values: Stream[Values] = Stream(source)
        self.subagents: Stream[Sub] = Stream(source)
        self._source = source
        self._all: Stream[tuple[str, Any]] = Stream(source)
        self._failure: RunFailed | None = None
        self._interrupts: list[Interrupt] = []

    def interleave(self, *names: str) -> Stream[tuple[str, Any]]:
        """`(name, item)` for the named projections, in the order that the items came."""
        if unknown := set(names) - set(_PROJECTIONS):
            raise KeyError(f"{min(unknown)!r} is not one of: {', '.join(_PROJECTIONS)}.")
        return self._all.where(lambda pair: pair[0] in names and _stands(pair[1]))

    def _add(self, name: str, item: Any) -> None:
        getattr(self, name).items.append(item)
        self._all.items.append((name, item))

    def _end(self) -> None:
        for call in self.tool_calls.items:
            call.output_deltas.done = True
        for stream in (self.messages, self.tool_calls, self.values, self.subagents, self._all):
            stream.done = True

    def _ended(self) -> bool:
        return self._all.done

    def _output(self) -> Values:
        if self._failure:
            raise self._failure
        return self.values.items[-1]


class SubagentScope(Scope[Sub]):
    def __init__(self, source: Source, started: ev.SubagentStarted, path: tuple[str, ...]) -> None:
        super().__init__(source)
        self.name = started.name
        self.path = path
        self.task_input = started.description or ""
        self.status: SubagentStatus = "started"
        self.error: str | None = None

    def __repr__(self) -> str:
        return f"Subagent({self.name!r}, {self.status})"


NewSubagent = Callable[[Source, ev.SubagentStarted, tuple[str, ...]], SubagentScope[Any]]


def _stands(item: object) -> bool:
    return not (isinstance(item, ModelMessage | ToolCall) and item.withdrawn)

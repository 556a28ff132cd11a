"""The view: the messages and state that a client holds after applying a list of events.

`View.apply` does what the official AG-UI client does, and the tests compare the two. Late joins,
reloads, aborts and takeovers all work by building a view and deriving events from it.
"""

import copy
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, cast

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui import patch
from runwire.agui.messages import Function, Interrupt, Message, Role, ToolCall

Opener = (
    ev.StepStarted
    | ev.TextMessageStart
    | ev.ReasoningStart
    | ev.ReasoningMessageStart
    | ev.ToolCallStart
)


class View:
    """What a viewer holds. Messages and state are immutable, so views share them freely."""

    def __init__(self, messages: Iterable[Message] = (), state: Any = None) -> None:
        self.state = state
        self.interrupts: list[Interrupt] = []
        self.run: ev.RunStarted | None = None
        self.open: dict[tuple[type[Opener], str | None, str], Opener] = {}
        self.subagents: dict[str, ev.SubagentStarted] = {}
        self.subagent_ends: dict[str, ev.SubagentFinished | ev.SubagentError] = {}
        self.subagent_states: dict[str, Any] = {}
        self.withdrawn: set[str] = set()
        """The ids of the messages that snapshots have removed."""
        self.patched: set[str] = set()
        """The state keys that deltas have touched."""
        self.unconfirmed: set[str] = set()
        """The ids of the messages that began in the agent's open steps, and may not be saved."""
        self._hold(messages)

    @property
    def open_steps(self) -> set[str]:
        """The names of the steps that the agent itself is in."""
        return {name for kind, owner, name in self.open if kind is ev.StepStarted and not owner}

    @property
    def messages(self) -> list[Message]:
        return [self._by_id[message_id] for message_id in self._order]

    @property
    def pending_calls(self) -> list[str]:
        """The agent's own calls that have no result. After a success, the frontend owes them."""
        return [call_id for call_id, subagent_id in self.open_calls.items() if subagent_id is None]

    def state_of(self, subagent: str | None) -> Any:
        return self.subagent_states.get(subagent or "", self.state)

    def fork(self) -> "View":
        """Return a copy that can take further events without changing this view."""
        fork = copy.copy(self)
        for name, value in vars(self).items():
            if name != "state" and isinstance(value, dict | list | set):
                setattr(fork, name, value.copy())
        return fork

    def get(self, message_id: str) -> Message | None:
        return self._by_id.get(message_id)

    def issuer(self, call_id: str) -> Message | None:
        """The assistant message that made a tool call."""
        message_id = self._issuers.get(call_id)
        return None if message_id is None else self._by_id[message_id]

    def uses_call_id(self, call_id: str) -> bool:
        """Whether a call has this id, or a result whose call was trimmed."""
        return call_id in self._issuers or call_id in self._orphans

    def call(self, call_id: str) -> ToolCall | None:
        issuer = self.issuer(call_id)
        return (
            next((c for c in issuer.tool_calls or () if c.id == call_id), None) if issuer else None
        )

    def add(self, message: Message) -> None:
        """Put a new message at the end, or a tool result right behind its call."""
        at = len(self._order)
        issuer = self._issuers.get(message.tool_call_id or "")
        if issuer is not None:
            at -= 1
            while self._order[at] != issuer:
                at -= 1
            at += 1
            while at < len(self._order) and self._by_id[self._order[at]].role == "tool":
                at += 1
        self._order.insert(at, message.id)
        self._index(message)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.TextMessageContent() | ev.ReasoningMessageContent():
                self._append_text(event.message_id, event.delta)
            case ev.ToolCallArgs():
                self._append_arguments(event.tool_call_id, event.delta)
            case ev.StepStarted():
                self.open[ev.StepStarted, event.subagent_run_id, event.step_name] = event
            case ev.StepFinished():
                del self.open[ev.StepStarted, event.subagent_run_id, event.step_name]
                if self.unconfirmed and not self.open_steps:
                    self.unconfirmed = set()
            case ev.TextMessageStart() | ev.ReasoningMessageStart():
                self._start_message(event)
            case ev.TextMessageEnd():
                del self.open[ev.TextMessageStart, None, event.message_id]
            case ev.ReasoningMessageEnd():
                del self.open[ev.ReasoningMessageStart, None, event.message_id]
            case ev.ReasoningStart():
                self.open[ev.ReasoningStart, None, event.message_id] = event
            case ev.ReasoningEnd():
                del self.open[ev.ReasoningStart, None, event.message_id]
            case ev.ToolCallStart():
                self._start_call(event)
            case ev.ToolCallEnd():
                del self.open[ev.ToolCallStart, None, event.tool_call_id]
            case ev.ToolCallResult():
                self._result(event)
            case ev.StateSnapshot():
                self.state = event.snapshot
            case ev.StateDelta():
                self.patched |= patch.keys(event.delta)
                # The client, too, keeps its state when a patch does not fit.
                with suppress(patch.PatchError):
                    self.state = patch.apply(self.state, event.delta)
            case ev.MessagesSnapshot():
                self._snapshot(event.messages)
            case ev.SubagentStarted():
                self.subagents[event.subagent_run_id] = event
                inherited = self.state_of(event.parent_subagent_run_id)
                self.subagent_states[event.subagent_run_id] = inherited
            case ev.Custom(name=ev.SUBAGENT_STATE, subagent_run_id=str() as subagent):
                with suppress(patch.PatchError):
                    own = patch.apply(self.state_of(subagent), event.value)
                    self.subagent_states[subagent] = own
            case ev.SubagentFinished() | ev.SubagentError():
                self.subagent_ends[event.subagent_run_id] = event
            case ev.RunStarted():
                self._start_run(event)
            case ev.RunFinished() | ev.RunError():
                self._end_run(event)
        if metadata := getattr(event, "metadata", None):
            self._merge_metadata(event, metadata)

    def apply_all(self, events: Iterable[ev.Event]) -> "View":
        for event in events:
            self.apply(event)
        return self

    def _hold(self, messages: Iterable[Message]) -> None:
        self._by_id: dict[str, Message] = {}
        self._issuers: dict[str, str] = {}
        self._orphans: frozenset[str] = frozenset()
        self.open_calls: dict[str, str | None] = {}
        """The tool calls that have no result, each with the subagent that made it."""
        for message in messages:
            self._index(message)
        self._order = list(self._by_id)

    def _index(self, message: Message) -> None:
        self._by_id[message.id] = message
        if message.tool_calls:
            for call in message.tool_calls:
                self._issuers[call.id] = message.id
                if not call.display_only:
                    self.open_calls[call.id] = message.subagent_run_id
        elif message.tool_call_id is not None:
            self.open_calls.pop(message.tool_call_id, None)
            if message.tool_call_id not in self._issuers:
                self._orphans |= {message.tool_call_id}

    def _start_run(self, event: ev.RunStarted) -> None:
        self.run = event
        self.subagents, self.subagent_ends, self.subagent_states = {}, {}, {}
        for message in event.input.messages if event.input else ():
            if message.id not in self._by_id:
                self._order.append(message.id)
                self._index(message)

    def _end_run(self, event: ev.Terminal) -> None:
        self.run = None
        self.open, self.unconfirmed = {}, set()
        if isinstance(event, ev.RunFinished):
            outcome = event.outcome
            self.interrupts = outcome.interrupts if isinstance(outcome, ev.Interrupted) else []

    def _begin(self, message: Message) -> None:
        self.add(message)
        if self.open_steps:
            self.unconfirmed.add(message.id)

    def _start_message(self, event: ev.TextMessageStart | ev.ReasoningMessageStart) -> None:
        self.open[type(event), None, event.message_id] = event
        message_id = event.message_id
        if message_id not in self._by_id:
            role, subagent_id = cast(Role, event.role), event.subagent_run_id
            name = event.name if isinstance(event, ev.TextMessageStart) else None
            self._begin(
                Message(
                    id=message_id, role=role, content="", name=name, subagent_run_id=subagent_id
                )
            )

    def _merge_metadata(self, event: ev.Event, metadata: dict[str, Any]) -> None:
        match event:
            case ev.TextMessageStart() | ev.TextMessageContent() | ev.TextMessageEnd():
                if message := self._by_id.get(event.message_id):
                    merged = (message.metadata or {}) | metadata
                    self._by_id[message.id] = replace(message, metadata=merged)
            case ev.ToolCallArgs() | ev.ToolCallEnd():
                self._change_call(
                    event.tool_call_id, lambda c: replace(c, metadata=(c.metadata or {}) | metadata)
                )

    def _append_text(self, message_id: str, delta: str) -> None:
        if message := self._by_id.get(message_id):
            before = message.content if isinstance(message.content, str) else ""
            self._by_id[message_id] = replace(message, content=before + delta)

    def _start_call(self, event: ev.ToolCallStart) -> None:
        self.open[ev.ToolCallStart, None, event.tool_call_id] = event
        parent_id, subagent_id = event.parent_message_id, event.subagent_run_id
        if parent_id not in self._by_id:
            self._begin(Message(id=parent_id, role="assistant", subagent_run_id=subagent_id))
        parent = self._by_id[parent_id]
        function = Function(name=event.tool_call_name, arguments="")
        call = ToolCall(id=event.tool_call_id, function=function, metadata=event.metadata)
        self._by_id[parent_id] = replace(parent, tool_calls=[*(parent.tool_calls or ()), call])
        self._issuers[call.id] = parent_id
        if not call.display_only:
            self.open_calls[call.id] = subagent_id

    def _append_arguments(self, call_id: str, delta: str) -> None:
        def extended(call: ToolCall) -> ToolCall:
            function = replace(call.function, arguments=call.function.arguments + delta)
            return replace(call, function=function)

        self._change_call(call_id, extended)

    def _change_call(self, call_id: str, change: Callable[[ToolCall], ToolCall]) -> None:
        if issuer := self.issuer(call_id):
            calls = [change(c) if c.id == call_id else c for c in issuer.tool_calls or ()]
            self._by_id[issuer.id] = replace(issuer, tool_calls=calls)

    def _result(self, event: ev.ToolCallResult) -> None:
        message = result_message(event)
        if message.id in self._by_id:
            self._index(message)
        else:
            self._begin(message)

    def _snapshot(self, snapshot: list[Message]) -> None:
        """Apply a snapshot: known ids keep their places, absent ones go, new ones are appended."""
        replacements = {message.id: message for message in snapshot}
        keeps_reasoning = not any(message.role == "reasoning" for message in snapshot)
        merged = []
        for current in self.messages:
            if current.id in replacements:
                merged.append(replacements.pop(current.id))
            elif keeps_reasoning and current.role == "reasoning":
                merged.append(current)
            else:
                self.withdrawn.add(current.id)
        merged += replacements.values()
        self._hold(())
        for message in merged:
            self.add(message)


def result_message(event: ev.ToolCallResult) -> Message:
    return Message(
        id=event.message_id,
        role="tool",
        content=event.content,
        tool_call_id=event.tool_call_id,
        subagent_run_id=event.subagent_run_id,
        metadata=event.metadata,
    )

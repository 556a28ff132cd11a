"""One assistant message as events: its reasoning, its text and its tool calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runwire.agui import events as ev
from runwire.agui.messages import (
    reasoning_id,
    repeated_call_id,
)
from runwire.agui.view import View
from runwire_worker.graphs.json_values import clean
from runwire_worker.graphs.parts import GraphToolCall, ToolCallChunk
from runwire_worker.translation.transcript import Transcript


@dataclass(slots=True)
class _Call:
    model_id: str | None = None
    name: str | None = None
    early: str = ""
    """Arguments that came before the id and the name."""
    id: str | None = None
    has_arguments: bool = False
    hidden: bool = False


class Reply:
    def __init__(
        self,
        transcript: Transcript,
        message_id: str,
        subagent_id: str | None,
        admit_call: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """`admit_call` is given a tool's name before its call starts, and can hide the call."""
        self._admit_call = admit_call
        self.id = message_id
        self.subagent_id = subagent_id
        self._transcript = transcript
        self._in_text = False
        self._in_reasoning = False
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def text(self, delta: str) -> None:
        if not self._in_text:
            self._end_reasoning()
            self._in_text = self._transcript.urgent = True
            self._transcript.emit(
                ev.TextMessageStart(
                    message_id=self.id, role="assistant", subagent_run_id=self.subagent_id
                )
            )
        self._transcript.delta(ev.TextMessageContent, self.id, self.subagent_id, delta)

    def reasoning(self, delta: str) -> None:
        item = reasoning_id(self.id)
        if not self._in_reasoning:
            self._in_reasoning = self._transcript.urgent = True
            self._transcript.emit(
                ev.ReasoningStart(message_id=item, subagent_run_id=self.subagent_id)
            )
            self._transcript.emit(
                ev.ReasoningMessageStart(
                    message_id=item, role="reasoning", subagent_run_id=self.subagent_id
                )
            )
        self._transcript.delta(ev.ReasoningMessageContent, item, self.subagent_id, delta)

    def call(self, chunk: ToolCallChunk) -> None:
        call = self._call_of(chunk)
        call.model_id = call.model_id or chunk["id"]
        call.name = call.name or chunk["name"]
        arguments = chunk["args"] or ""
        if call.id is None:
            call.early += arguments
            if call.hidden or not (call.model_id and call.name):
                return
            if not self._admit_call(call.name):
                call.hidden = True
                return
            arguments = call.early
            call.id = self._start_call(call.model_id, call.name)
        if arguments:
            call.has_arguments = True
            self._transcript.delta(ev.ToolCallArgs, call.id, self.subagent_id, arguments)

    def whole_call(self, call: GraphToolCall, metadata: dict[str, Any] | None = None) -> str:
        """Show a call whose arguments are complete, and return the id that viewers know it by."""
        call_id = self._start_call(call.id, call.name, metadata)
        self._calls.append(_Call(id=call_id, has_arguments=bool(call.arguments)))
        if call.arguments:
            self._transcript.delta(ev.ToolCallArgs, call_id, self.subagent_id, call.arguments)
        return call_id

    def annotate(self, metadata: dict[str, Any]) -> None:
        """Set metadata on the message. Call this before its text, or after `finish`."""
        self._in_text = True
        self._transcript.emit(
            ev.TextMessageStart(
                message_id=self.id,
                role="assistant",
                subagent_run_id=self.subagent_id,
                metadata=metadata,
            )
        )

    def finish(self, *, whole: bool = True) -> None:
        """Close what is open. Calls end only now, since their chunks may interleave."""
        self._end_reasoning()
        if self._in_text:
            self._in_text = False
            self._transcript.emit(
                ev.TextMessageEnd(message_id=self.id, subagent_run_id=self.subagent_id)
            )
        calls, self._calls, self._by_index = self._calls, [], {}
        for call in calls:
            if call.id is not None:
                if whole and not call.has_arguments:
                    self._transcript.delta(ev.ToolCallArgs, call.id, self.subagent_id, "{}")
                self._transcript.emit(
                    ev.ToolCallEnd(tool_call_id=call.id, subagent_run_id=self.subagent_id)
                )

    def _call_of(self, chunk: ToolCallChunk) -> _Call:
        """The tool call of a chunk. A new id starts a new call, even at a used index."""
        index, model_id = chunk["index"], chunk["id"]
        latest = self._calls[-1] if self._calls else None
        call = latest if index is None else self._by_index.get(index)
        if call is None or (model_id and call.model_id not in (None, model_id)):
            call = _Call()
            self._calls.append(call)
            if index is not None:
                self._by_index[index] = call
        return call

    def _start_call(self, model_id: str, name: str, metadata: dict[str, Any] | None = None) -> str:
        self._end_reasoning()
        call_id = free_call_id(self._transcript.view, clean(model_id))
        self._transcript.emit(
            ev.ToolCallStart(
                tool_call_id=call_id,
                tool_call_name=clean(name),
                metadata=metadata,
                parent_message_id=self.id,
                subagent_run_id=self.subagent_id,
            )
        )
        return call_id

    def _end_reasoning(self) -> None:
        if self._in_reasoning:
            self._in_reasoning = False
            item = reasoning_id(self.id)
            self._transcript.emit(
                ev.ReasoningMessageEnd(message_id=item, subagent_run_id=self.subagent_id)
            )
            self._transcript.emit(
                ev.ReasoningEnd(message_id=item, subagent_run_id=self.subagent_id)
            )


def free_call_id(view: View, model_id: str) -> str:
    repeat = 0
    while view.uses_call_id(call_id := repeated_call_id(model_id, repeat)):
        repeat += 1
    return call_id

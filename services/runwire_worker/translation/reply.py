"""One assistant message as events: its reasoning, its text and its tool calls."""

from dataclasses import dataclass

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import ToolCallChunk
from msgspec.structs import replace

from runwire.protocol import events as ev
from runwire.protocol.messages import (
    Function,
    Message,
    ToolCall,
    model_call_id,
    parse_args,
    reasoning_id,
    repeated_call_id,
)
from runwire.protocol.view import View
from runwire_worker.translation.convert import dump_json, text_and_reasoning
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.values import clean


@dataclass(slots=True)
class _Call:
    model_id: str | None = None
    name: str | None = None
    early: str = ""
    """Arguments that came before the id and the name."""
    id: str | None = None
    has_arguments: bool = False


class Reply:
    def __init__(self, out: Transcript, message_id: str, owner: str | None) -> None:
        self.id = message_id
        self.owner = owner
        self._out = out
        self._in_text = False
        self._in_reasoning = False
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def text(self, delta: str) -> None:
        if not self._in_text:
            self._end_reasoning()
            self._in_text = self._out.urgent = True
            self._out.emit(
                ev.TextMessageStart(
                    message_id=self.id, role="assistant", subagent_run_id=self.owner
                )
            )
        self._out.delta(ev.TextMessageContent, self.id, self.owner, delta)

    def reasoning(self, delta: str) -> None:
        item = reasoning_id(self.id)
        if not self._in_reasoning:
            self._in_reasoning = self._out.urgent = True
            self._out.emit(ev.ReasoningStart(message_id=item, subagent_run_id=self.owner))
            self._out.emit(
                ev.ReasoningMessageStart(
                    message_id=item, role="reasoning", subagent_run_id=self.owner
                )
            )
        self._out.delta(ev.ReasoningMessageContent, item, self.owner, delta)

    def call(self, chunk: ToolCallChunk) -> None:
        call = self._call_of(chunk)
        call.model_id = call.model_id or chunk["id"]
        call.name = call.name or chunk["name"]
        arguments = chunk["args"] or ""
        if call.id is None:
            call.early += arguments
            if not (call.model_id and call.name):
                return
            arguments = call.early
            call.id = self._start_call(call.model_id, call.name)
        if arguments:
            call.has_arguments = True
            self._out.delta(ev.ToolCallArgs, call.id, self.owner, arguments)

    def finish(self, *, whole: bool = True) -> None:
        """Close what is open. Calls end only now, since their chunks may interleave."""
        self._end_reasoning()
        if self._in_text:
            self._in_text = False
            self._out.emit(ev.TextMessageEnd(message_id=self.id, subagent_run_id=self.owner))
        calls, self._calls, self._by_index = self._calls, [], {}
        for call in calls:
            if call.id is not None:
                if whole and not call.has_arguments:
                    self._out.delta(ev.ToolCallArgs, call.id, self.owner, "{}")
                self._out.emit(ev.ToolCallEnd(tool_call_id=call.id, subagent_run_id=self.owner))

    def _call_of(self, chunk: ToolCallChunk) -> _Call:
        """A new id starts a new call, even at an index that is in use."""
        index, model_id = chunk["index"], chunk["id"]
        latest = self._calls[-1] if self._calls else None
        call = latest if index is None else self._by_index.get(index)
        if call is None or (model_id and call.model_id not in (None, model_id)):
            call = _Call()
            self._calls.append(call)
            if index is not None:
                self._by_index[index] = call
        return call

    def _start_call(self, model_id: str, name: str) -> str:
        self._end_reasoning()
        call_id = _free_call_id(self._out.view, model_id)
        self._out.emit(
            ev.ToolCallStart(
                tool_call_id=call_id,
                tool_call_name=name,
                parent_message_id=self.id,
                subagent_run_id=self.owner,
            )
        )
        return call_id

    def _end_reasoning(self) -> None:
        if self._in_reasoning:
            self._in_reasoning = False
            item = reasoning_id(self.id)
            self._out.emit(ev.ReasoningMessageEnd(message_id=item, subagent_run_id=self.owner))
            self._out.emit(ev.ReasoningEnd(message_id=item, subagent_run_id=self.owner))


def _free_call_id(view: View, model_id: str) -> str:
    repeat = 0
    while view.issuer(call_id := repeated_call_id(model_id, repeat)):
        repeat += 1
    return call_id


def show_saved(out: Transcript, message: AIMessage, owner: str | None) -> None:
    """Make viewers' copy of a message equal to the saved one, however much of it they have."""
    assert message.id is not None
    text, reasoning = map(clean, text_and_reasoning(message))
    calls = [(c["id"], c["name"], dump_json(c["args"])) for c in message.tool_calls]
    calls += [
        (c["id"], c["name"] or "unknown", c["args"] or "") for c in message.invalid_tool_calls
    ]
    saved = {call_id: (name, args) for call_id, name, args in calls if call_id}
    shown = out.view.get(message.id) or Message(id=message.id, role="assistant")
    if shown.role != "assistant" or (out.view.get(message.id) and shown.subagent_run_id != owner):
        return
    thought = out.view.get(reasoning_id(message.id))
    said, told = str(shown.content or ""), str(thought.content) if thought else ""
    kept = [
        _corrected(call, *saved.pop(model_call_id(call.id)))
        for call in shown.tool_calls or ()
        if model_call_id(call.id) in saved
    ]
    if not text.startswith(said) or kept != (shown.tool_calls or []):
        corrected = replace(shown, content=text or None, tool_calls=kept or None)
        out.restate([corrected if m.id == message.id else m for m in out.view.messages])
        said = text
    reply = Reply(out, message.id, owner)
    if len(reasoning) > len(told) and reasoning.startswith(told):
        reply.reasoning(reasoning[len(told) :])
    if len(text) > len(said):
        reply.text(text[len(said) :])
    for call_id, (name, args) in saved.items():
        reply.call({"id": call_id, "name": name, "args": args, "index": None})
    reply.finish()


def _corrected(call: ToolCall, name: str, arguments: str) -> ToolCall:
    if call.function.name == name and parse_args(call.function.arguments) == parse_args(arguments):
        return call
    return replace(call, function=Function(name=name, arguments=arguments))

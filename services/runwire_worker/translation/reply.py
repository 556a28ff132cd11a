"""One assistant message as events: its reasoning, its text and its tool calls."""

from dataclasses import dataclass

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.messages import (
    Function,
    Message,
    ToolCall,
    model_call_id,
    parse_args,
    reasoning_id,
    repeated_call_id,
)
from runwire.agui.view import View
from runwire_worker.graphs.parts import GraphMessage, ToolCallChunk
from runwire_worker.translation.transcript import Transcript


@dataclass(slots=True)
class _Call:
    model_id: str | None = None
    name: str | None = None
    early: str = ""
    """Arguments that came before the id and the name."""
    id: str | None = None
    has_arguments: bool = False


class Reply:
    def __init__(self, transcript: Transcript, message_id: str, subagent_id: str | None) -> None:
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
            if not (call.model_id and call.name):
                return
            arguments = call.early
            call.id = self._start_call(call.model_id, call.name)
        if arguments:
            call.has_arguments = True
            self._transcript.delta(ev.ToolCallArgs, call.id, self.subagent_id, arguments)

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
        call_id = _free_call_id(self._transcript.view, model_id)
        self._transcript.emit(
            ev.ToolCallStart(
                tool_call_id=call_id,
                tool_call_name=name,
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


def _free_call_id(view: View, model_id: str) -> str:
    repeat = 0
    while view.issuer(call_id := repeated_call_id(model_id, repeat)):
        repeat += 1
    return call_id


def show_saved(transcript: Transcript, message: GraphMessage, subagent_id: str | None) -> None:
    """Make viewers' copy of an assistant message equal to the saved one."""
    text, reasoning = str(message.content), message.reasoning
    saved = {call.id: (call.name, call.arguments) for call in message.tool_calls if call.id}
    shown = transcript.view.get(message.id) or Message(id=message.id, role="assistant")
    if shown.role != "assistant" or (
        transcript.view.get(message.id) and shown.subagent_run_id != subagent_id
    ):
        return
    thought = transcript.view.get(reasoning_id(message.id))
    said, told = str(shown.content or ""), str(thought.content) if thought else ""
    kept = [
        _corrected(call, *saved.pop(model_call_id(call.id)))
        for call in shown.tool_calls or ()
        if model_call_id(call.id) in saved
    ]
    if not text.startswith(said) or kept != (shown.tool_calls or []):
        corrected = replace(shown, content=text or None, tool_calls=kept or None)
        transcript.replace_messages(
            [corrected if m.id == message.id else m for m in transcript.view.messages]
        )
        said = text
    reply = Reply(transcript, message.id, subagent_id)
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

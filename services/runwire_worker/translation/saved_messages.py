"""Makes viewers' copies of some messages equal to the saved ones.

Events can add a message or extend it. Any other difference takes a snapshot, so all the corrections
that come together share one.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.messages import (
    DISPLAY_ONLY,
    FAILED,
    Content,
    Function,
    Message,
    Part,
    ToolCall,
    model_call_id,
    own_metadata,
    parse_args,
    reasoning_id,
    without,
)
from runwire.agui.view import result_message
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.parts import GraphMessage, GraphToolCall
from runwire_worker.translation.reply import Reply, free_call_id
from runwire_worker.translation.transcript import Transcript

CallFinder = Callable[[GraphMessage], str | None]
"""Gives the id, as viewers know it, of the call that a result answers."""


class SavedMessages:
    def __init__(self, transcript: Transcript, artifacts: bool) -> None:
        """`artifacts` says whether viewers get the artifacts of tool results."""
        self.before_result: Callable[[str, bool], None] = lambda call_id, failed: None
        self._transcript = transcript
        self._artifacts = artifacts

    def writing_to(self, transcript: Transcript) -> "SavedMessages":
        return (
            self if transcript is self._transcript else SavedMessages(transcript, self._artifacts)
        )

    def show(
        self, saved: Sequence[GraphMessage], subagent_id: str | None, call_of: CallFinder
    ) -> None:
        if any(self._transcript.view.get(message.id) for message in saved):
            shown = self._transcript.view.messages
            self._transcript.replace_messages(self.corrected(shown, saved, subagent_id))
        self.extend(saved, subagent_id, call_of)

    def corrected(
        self, messages: list[Message], saved: Iterable[GraphMessage], subagent_id: str | None
    ) -> list[Message]:
        """Apply to `messages` the differences that events cannot express."""
        view, changes = self._transcript.view, dict[str, Message | None]()
        for message in saved:
            shown = view.get(message.id)
            # In JavaScript, a summary takes the id of the first message that it stands for.
            stands_in = message.shortened or message.injected
            if shown and shown.subagent_run_id == subagent_id and not stands_in:
                changes |= self._changes(shown, message)
        if not changes:
            return messages
        kept = [new for old in messages if (new := changes.get(old.id, old))]
        return _without_lost_calls(messages, kept)

    def extend(
        self, saved: Iterable[GraphMessage], subagent_id: str | None, call_of: CallFinder
    ) -> None:
        """Emit the events that add new messages, and that complete those which are shown."""
        for message in saved:
            shown = self._transcript.view.get(message.id)
            if not is_shown(message) or (shown and shown.subagent_run_id != subagent_id):
                continue
            if message.role == "assistant":
                self._extend_reply(message, shown, subagent_id)
            elif shown:
                continue
            elif message.role != "tool":
                self._add_prompt(message, subagent_id)
            elif call_id := call_of(message):
                self.before_result(call_id, message.failed)
                self._transcript.emit(self._result(message, call_id, subagent_id))

    def as_new(self, message: GraphMessage) -> Message:
        """One of the agent's messages that is added by snapshot. It has no calls or results yet."""
        if message.role == "tool":
            call_id = free_call_id(self._transcript.view, message.tool_call_id)
            return result_message(self._result(message, call_id, None))
        assert message.role != "other"
        return Message(id=message.id, role=message.role, content=message.content)

    def _changes(self, shown: Message, saved: GraphMessage) -> dict[str, Message | None]:
        if shown.role == saved.role == "assistant":
            return self._reply_changes(shown, saved)
        if shown.role == saved.role == "tool":
            new = result_message(
                self._result(saved, shown.tool_call_id or "", shown.subagent_run_id)
            )
            same_artifact = own_metadata(shown.metadata).get("artifact") == own_metadata(
                new.metadata
            ).get("artifact")
            same = same_artifact and shown.failed == saved.failed and same_content(shown, saved)
            return {} if same else {shown.id: new}
        # A system message that does not lead a thread is given to the graph as a user's.
        if shown.role == saved.role or (
            shown.role in ("system", "developer") and saved.role in ("system", "user")
        ):
            same = same_content(shown, saved)
            return {} if same else {shown.id: replace(shown, content=saved.content)}
        return {shown.id: None, reasoning_id(shown.id): None}

    def _reply_changes(self, shown: Message, saved: GraphMessage) -> dict[str, Message | None]:
        text, calls = str(saved.content), _pair_calls(shown, saved.tool_calls)[0]
        rewritten = not text.startswith(shown.text)
        stale = (
            own_metadata(shown.metadata) and not saved.extras and (rewritten or shown.display_only)
        )
        if not (rewritten or stale) and calls == (shown.tool_calls or []):
            return {}
        metadata = None if stale else shown.metadata
        new = replace(shown, content=text or None, tool_calls=calls or None, metadata=metadata)
        changes: dict[str, Message | None] = {shown.id: new}
        if rewritten and (thought := self._transcript.view.get(reasoning_id(shown.id))):
            changes[thought.id] = (
                replace(thought, content=saved.reasoning) if saved.reasoning else None
            )
        return changes

    def _extend_reply(
        self, saved: GraphMessage, shown: Message | None, subagent_id: str | None
    ) -> None:
        shown, text = shown or Message(id=saved.id, role="assistant"), str(saved.content)
        if shown.role != "assistant":
            return
        thought = self._transcript.view.get(reasoning_id(saved.id))
        told = thought.text if thought else ""
        # A call that the graph emitted for display, and then saved, is one call.
        emitted = (self._transcript.view.get(call.id) for call in saved.tool_calls)
        self._transcript.withdraw({m.id for m in emitted if m and m.display_only} - {saved.id})
        reply = Reply(self._transcript, saved.id, subagent_id)
        if len(saved.reasoning) > len(told) and saved.reasoning.startswith(told):
            reply.reasoning(saved.reasoning[len(told) :])
        if saved.extras and saved.extras != own_metadata(shown.metadata):
            reply.annotate({"runwire": saved.extras})
        if len(text) > len(shown.text):
            reply.text(text[len(shown.text) :])
        known = sum(call.display_only for call in shown.tool_calls or ())
        ran = [(reply.whole_call(c, DISPLAY_ONLY), c) for c in saved.provider_calls[known:]]
        for call in _pair_calls(shown, saved.tool_calls)[1]:
            reply.whole_call(call)
        reply.finish()
        for call_id, call in ran:
            status = FAILED["runwire"] if call.failed else {}
            self._transcript.emit(
                ev.ToolCallResult(
                    message_id=f"{call_id}:result",
                    tool_call_id=call_id,
                    content=call.result,
                    subagent_run_id=subagent_id,
                    metadata={"runwire": DISPLAY_ONLY["runwire"] | status},
                )
            )

    def _add_prompt(self, message: GraphMessage, subagent_id: str | None) -> None:
        """Add a user's or a system message. One with attachments needs a snapshot instead."""
        if subagent_id or not isinstance(message.content, str):
            return
        self._transcript.emit(ev.TextMessageStart(message_id=message.id, role=message.role))
        self._transcript.emit(ev.TextMessageContent(message_id=message.id, delta=message.content))
        self._transcript.emit(ev.TextMessageEnd(message_id=message.id))

    def _result(
        self, message: GraphMessage, call_id: str, subagent_id: str | None
    ) -> ev.ToolCallResult:
        own: dict[str, Any] = dict(FAILED["runwire"]) if message.failed else {}
        if self._artifacts and message.artifact is not None:
            own["artifact"] = to_json(message.artifact)
        return ev.ToolCallResult(
            message_id=message.id,
            tool_call_id=call_id,
            content=message.content,
            subagent_run_id=subagent_id,
            metadata={"runwire": own} if own else None,
        )


def is_shown(message: GraphMessage) -> bool:
    """Whether viewers get a message. They get no summary, and nothing that is empty."""
    if message.role == "other" or message.injected:
        return False
    parts = (message.content, message.reasoning, message.tool_calls, message.provider_calls)
    return message.role == "tool" or any(parts) or bool(message.extras)


def same_content(shown: Message, saved: GraphMessage) -> bool:
    """Whether two contents are equal, apart from what a trip through LangChain drops."""

    def essence(content: Content) -> tuple[str, list[str]]:
        parts = [Part(type="text", text=content)] if isinstance(content, str) else content
        text = "\n".join(part.text for part in parts if part.text)
        return text, [part.source.value for part in parts if part.source]

    return essence(shown.content or shown.error or "") == essence(saved.content)


def _pair_calls(
    shown: Message, saved: Sequence[GraphToolCall]
) -> tuple[list[ToolCall], list[GraphToolCall]]:
    """Return the shown calls that were saved, corrected, and the saved calls that are not shown."""
    kept, left = [], list(saved)
    for call in shown.tool_calls or ():
        same_id = [other for other in left if other.id == model_call_id(call.id)]
        match = next((other for other in same_id if _same_call(call, other)), None)
        if call.display_only and not (shown.display_only and same_id):
            kept.append(call)
        elif same_id:
            left.remove(other := match or same_id[0])
            function = Function(name=other.name, arguments=other.arguments)
            intact = match and not call.display_only
            kept.append(call if intact else ToolCall(id=call.id, function=function))
    return kept, left


def _same_call(shown: ToolCall, saved: GraphToolCall) -> bool:
    arguments = shown.function.arguments
    same = arguments == saved.arguments or parse_args(arguments) == parse_args(saved.arguments)
    return same and shown.function.name == saved.name


def _without_lost_calls(before: list[Message], after: list[Message]) -> list[Message]:
    """Drop the results and subagents of the calls that `after` no longer has."""

    def call_ids(messages: list[Message]) -> set[str]:
        return {call.id for message in messages for call in message.tool_calls or ()}

    lost = call_ids(before) - call_ids(after)
    return without(after, {m.id for m in after if {m.tool_call_id, m.subagent_run_id} & lost})

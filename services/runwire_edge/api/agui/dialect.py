"""Dialects: the variants of AG-UI that older clients and CopilotKit need.

Events are stored in one form, and translated on their way to a viewer. Each event is translated
without regard to the others, so a cursor can resume in any dialect and on any edge.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.catchup import RESET
from runwire.agui.input import Binary
from runwire.agui.messages import Content, Interrupt, Message, Part
from runwire_edge.api.agui.legacy_interrupts import on_interrupt

CANCELLED = "runwire.cancelled"


class BareFinished(
    msgspec.Struct, omit_defaults=True, rename="camel", tag_field="type", tag="RUN_FINISHED"
):
    """A RUN_FINISHED with no outcome, as before AG-UI 1.0."""

    thread_id: str
    run_id: str
    usage: list[ev.Usage] | None = None
    timestamp: int | None = None
    result: Any = None


OutgoingEvent = ev.Event | BareFinished

# 0.0.57 replaces a reasoning message only if the snapshot holds one, and takes the last of an id.
_OLD_RESET = ev.MessagesSnapshot(messages=[*RESET[0].messages, *RESET[1].messages])


@dataclass(frozen=True)
class Dialect:
    old: bool = False
    """For `@ag-ui/client` 0.0.57 and 0.0.59. It implies `hides_subagents`."""
    hides_subagents: bool = False
    legacy_interrupts: bool = False

    def translate(self, event: ev.Event) -> Sequence[OutgoingEvent]:
        match event:
            case ev.RunStarted(input=ev.Echo() as echo):
                return [replace(event, input=replace(echo, messages=self._shown(echo.messages)))]
            case ev.MessagesSnapshot():
                return self._snapshot(event)
            case ev.RunFinished():
                return self._finished(event)
            case ev.RunStarted() | ev.RunError() | ev.StateSnapshot() | ev.StateDelta():
                return [event]
        if event.subagent_run_id and self.hides_subagents:
            return []
        if isinstance(event, ev.ToolCallResult) and self.old:
            return [replace(event, content=_flat(event.content))]
        return [event]

    def translate_all(self, events: Iterable[ev.Event]) -> list[OutgoingEvent]:
        return [outgoing for event in events for outgoing in self.translate(event)]

    def kept(self, messages: list[Message]) -> list[Message]:
        """What a client of this dialect is sure to hold of some messages."""
        shown = self._shown(messages)
        return list(map(_without_metadata, shown)) if self.old else shown

    def _shown(self, messages: list[Message]) -> list[Message]:
        if self.hides_subagents:
            messages = [message for message in messages if message.subagent_run_id is None]
        return list(map(_old_message, messages)) if self.old else messages

    def _snapshot(self, event: ev.MessagesSnapshot) -> Sequence[OutgoingEvent]:
        if self.old and event == RESET[1]:
            return [_OLD_RESET]
        shown = replace(event, messages=self._shown(event.messages))
        # A client keeps its reasoning when a snapshot has none, and this one meant to replace it.
        if _has_reasoning(event) and not _has_reasoning(shown):
            return [*self.translate_all(RESET), shown]
        return [shown]

    def _finished(self, event: ev.RunFinished) -> Sequence[OutgoingEvent]:
        bare = BareFinished(
            event.thread_id, event.run_id, event.usage, event.timestamp, event.result
        )
        match event.outcome:
            case ev.Interrupted(interrupts=interrupts) if self.legacy_interrupts:
                return [on_interrupt(interrupts), bare]
            case ev.Interrupted(interrupts=interrupts) if self.hides_subagents:
                outcome = ev.Interrupted(interrupts=list(map(_without_subagent, interrupts)))
                return [replace(event, outcome=outcome)]
            case ev.Cancelled() if self.old:
                return [ev.Custom(name=CANCELLED, value={}), bare]
            case ev.Success() if self.old:
                return [replace(event, outcome=ev.Success())]
        return [event]


STANDARD = Dialect()


def _has_reasoning(snapshot: ev.MessagesSnapshot) -> bool:
    return any(message.role == "reasoning" for message in snapshot.messages)


def _without_subagent(interrupt: Interrupt) -> Interrupt:
    """Drop an interrupt's links to a subagent and its call, which this client has not been sent."""
    if interrupt.subagent_run_id is None:
        return interrupt
    return replace(interrupt, subagent_run_id=None, tool_call_id=None)


def _without_metadata(message: Message) -> Message:
    if any(call.metadata for call in message.tool_calls or ()):
        calls = [replace(call, metadata=None) for call in message.tool_calls or ()]
        message = replace(message, tool_calls=calls)
    return replace(message, metadata=None) if message.metadata else message


def _old_message(message: Message) -> Message:
    if not isinstance(message.content, list):
        return message
    if message.role == "tool":
        return replace(message, content=_flat(message.content))
    return replace(message, content=list(map(_old_part, message.content)))


def _old_part(part: Part) -> Any:
    if part.source is None or part.source.type != "file":
        return part
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    mime_type = part.source.mime_type or "application/octet-stream"
    filename = name if isinstance(name, str) else None
    return Binary(id=part.source.value, mime_type=mime_type, filename=filename)


def _flat(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(f"[{part.type}]" if part.source else part.text or "" for part in content)

"""An AG-UI input as the payload of a run, and as a project's handlers see it."""

import copy
import dataclasses
import uuid
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.agui.input import RunInput
from runwire.agui.messages import Message, Part
from runwire.core.config import RunConfig
from runwire.core.planning.command_answers import CANCELLED_KEY
from runwire.core.requests import Turn
from runwire.core.thread import Thread
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.access.project_auth import storable
from runwire_edge.api.agui.input_checks import CheckedState, turn_of
from runwire_edge.api.agui.legacy_interrupts import legacy_command
from runwire_edge.value_checks import too_deep

Json = dict[str, Any]


@dataclass(frozen=True)
class TurnPayload:
    """Implements `Payload`."""

    agent: AgentInfo
    run_input: RunInput
    legacy_interrupts: bool
    depth: int
    checked: CheckedState = field(default_factory=CheckedState)

    def request_for(self, thread: Thread, config: RunConfig | None) -> Turn:
        agent, run_input, legacy = self.agent, self.run_input, self.legacy_interrupts
        return turn_of(agent, thread, run_input, config, legacy, self.depth, self.checked)

    def for_handlers(self) -> tuple[Json, Json | None]:
        """The handlers get all of the input, since any message and any key of it can be new."""
        try:
            state, command = copy.deepcopy((self._state, self._command))
        except RecursionError:
            raise too_deep("The input", self.depth) from None
        return state | {"messages": list(map(_shown, self.run_input.messages))}, command

    def after_handlers(self, run_input: Any, command: Any) -> "TurnPayload":
        if command != self._command:
            raise TypeError(
                "A handler changed the `command` of an AG-UI run. It can only refuse it."
            )
        state = dict(run_input or {})
        originals = {message.id: message for message in self.run_input.messages}
        messages = [_changed(shown, originals) for shown in state.pop("messages", [])]
        changed = replace(self.run_input, messages=messages)
        changed = changed if state == self._state else replace(changed, state=storable(state))
        return dataclasses.replace(self, run_input=changed)

    @property
    def _state(self) -> Json:
        state = self.run_input.state if isinstance(self.run_input.state, dict) else {}
        return {key: value for key, value in state.items() if key != "messages"}

    @property
    def _command(self) -> Json | None:
        """The answers, in the form in which `@ag-ui/langgraph` sends them to a LangGraph server."""
        if answers := self.run_input.resume:
            return {
                "resume": {
                    a.interrupt_id: a.payload if a.status == "resolved" else {CANCELLED_KEY: True}
                    for a in answers
                }
            }
        legacy = legacy_command(self.run_input) if self.legacy_interrupts else None
        return legacy and {"resume": legacy["resume"]}


def _shown(message: Message) -> Json:
    shown: Json = {"id": message.id, "role": message.role, "content": message.text}
    if attachments := _attachments(message):
        shown["attachments"] = msgspec.to_builtins(attachments)
    return shown


def _attachments(message: Message) -> list[Part]:
    parts = message.content if isinstance(message.content, list) else []
    return [part for part in parts if part.source]


def _changed(shown: Json, originals: dict[str, Message]) -> Message:
    """The message that a handler has left in the input, or has added to it."""
    original = originals.get(shown.get("id", ""))
    if original and shown == _shown(original):
        return original
    text = msgspec.convert(shown["content"], str)
    attachments = msgspec.convert(shown.get("attachments", []), list[Part])
    content = [Part(type="text", text=text), *attachments] if attachments else text
    if original:
        return replace(original, content=content)
    fields = {"id": shown.get("id") or str(uuid.uuid4()), "role": shown["role"]}
    return replace(msgspec.convert(fields, Message), content=content)

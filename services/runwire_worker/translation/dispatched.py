"""Translates the custom events that a graph dispatches or writes to its stream.

Each goes out as a CUSTOM event. Some also have an effect, as they do under CopilotKit and
`ag-ui-langgraph`, which spell them differently. What they show is for display only.
"""

import uuid
from typing import Any

from runwire.agui import events as ev
from runwire.agui.messages import DISPLAY_ONLY
from runwire_worker.graphs.json_values import dump_json, to_json
from runwire_worker.graphs.parts import Dispatched, GraphToolCall
from runwire_worker.translation.reply import Reply
from runwire_worker.translation.states import States
from runwire_worker.translation.transcript import Transcript

CUSTOM = "runwire.custom"

_STATE = ("copilotkit_manually_emit_intermediate_state", "manually_emit_state")
_MESSAGE = ("copilotkit_manually_emit_message", "manually_emit_message")
_CALL = ("copilotkit_manually_emit_tool_call", "manually_emit_tool_call")


def show_written(transcript: Transcript, value: Any, subagent_id: str | None) -> None:
    """Show a value from the stream writer."""
    name, value = CUSTOM, to_json(value)
    match value:
        case {"name": str() as own, "value": inner} if len(value) == 2:
            if not own.startswith("runwire."):
                name, value = own, inner
    transcript.emit(ev.Custom(name=name, value=value, subagent_run_id=subagent_id))


def show_dispatched(
    transcript: Transcript, states: States, event: Dispatched, subagent_id: str | None
) -> None:
    name, value = event.name, event.value
    if name in _STATE and isinstance(value, dict):
        states.preview(subagent_id, value)
    elif name in _MESSAGE and isinstance(value, dict):
        _show_text(transcript, value, subagent_id)
    elif name in _CALL and isinstance(value, dict):
        _show_call(transcript, value, subagent_id)
    elif name == "copilotkit_exit":
        name, value = "Exit", True
    show_written(transcript, {"name": name, "value": value}, subagent_id)


def _show_text(transcript: Transcript, value: dict[str, Any], subagent_id: str | None) -> None:
    text, message_id = value.get("message"), str(value.get("message_id") or uuid.uuid4())
    # A node that runs again, after an interrupt or a takeover, emits its messages again.
    if isinstance(text, str) and text and not transcript.view.get(message_id):
        reply = Reply(transcript, message_id, subagent_id)
        reply.annotate(DISPLAY_ONLY)
        reply.text(text)
        reply.finish()


def _show_call(transcript: Transcript, value: dict[str, Any], subagent_id: str | None) -> None:
    call_id, arguments = str(value.get("id") or uuid.uuid4()), value.get("args") or {}
    if isinstance(name := value.get("name"), str) and not transcript.view.get(call_id):
        reply = Reply(transcript, call_id, subagent_id)
        reply.annotate(DISPLAY_ONLY)
        text = arguments if isinstance(arguments, str) else dump_json(arguments)
        reply.whole_call(GraphToolCall(call_id, name, text), DISPLAY_ONLY)
        reply.finish()

"""Interrupts as older LangGraph frontends have them: a custom event, and an answer with no id.

Such a frontend shows one prompt at a time, so it is asked about one LangGraph interrupt at a time.
"""

from contextlib import suppress
from typing import Any

import msgspec

from runwire.agui import events as ev
from runwire.agui.approvals import origin
from runwire.agui.input import Answer, RunInput
from runwire.agui.messages import Interrupt
from runwire.core.thread import Thread


def on_interrupt(interrupts: list[Interrupt]) -> ev.Custom:
    value = _value(_first_group(interrupts))
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return ev.Custom(name="on_interrupt", value=text)


def legacy_command(run_input: RunInput) -> dict[str, Any] | None:
    """`forwardedProps.command`, if it has an answer."""
    props = run_input.forwarded_props
    command = props.get("command") if isinstance(props, dict) else None
    return command if isinstance(command, dict) and "resume" in command else None


def legacy_answers(thread: Thread, run_input: RunInput) -> list[Answer]:
    """Give `forwardedProps.command.resume` the ids of the open prompt, unless it is for another."""
    if (command := legacy_command(run_input)) is None or not thread.state.interrupts:
        return []
    group = _first_group(thread.state.interrupts)
    answered = command.get("interruptEvent")
    if answered is not None and _decoded(answered) != _decoded(_value(group)):
        return []
    if _is_stale(thread, run_input):
        return []
    payload = _decoded(command["resume"])
    return [Answer(interrupt_id=i.id, status="resolved", payload=payload) for i in group]


def _is_stale(thread: Thread, run_input: RunInput) -> bool:
    """Whether a client is stale: it holds some assistant messages, but not the latest."""
    client_ids = {m.id for m in run_input.messages if m.role == "assistant" and thread.knows(m.id)}
    said = (m.id for m in reversed(thread.messages) if m.role == "assistant" and m.for_model)
    return bool(client_ids) and next(said, None) not in client_ids


def _first_group(interrupts: list[Interrupt]) -> list[Interrupt]:
    return [i for i in interrupts if origin(i).source == origin(interrupts[0]).source]


def _value(group: list[Interrupt]) -> Any:
    """Rebuild the value that the graph raised. An approval also gets its id, to tell two apart."""
    origins = [origin(interrupt) for interrupt in group]
    actions = [
        {"name": o.tool, "args": o.args, "description": interrupt.message}
        for o, interrupt in zip(origins, group, strict=True)
    ]
    first = origins[0]
    if first.kind == "question":
        return first.value
    if first.kind == "call_approval":
        call = group[0].tool_call_id
        return {"id": first.source, "type": "tool_approval", "tool_call_id": call, **actions[0]}
    reviews = [{"action_name": o.tool, "allowed_decisions": o.decisions} for o in origins]
    return {"id": first.source, "action_requests": actions, "review_configs": reviews}


def _decoded(value: Any) -> Any:
    """Decode a value if it is JSON in a string, which these frontends often send."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(value) if isinstance(value, str) else value
    return value

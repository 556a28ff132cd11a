"""A LangGraph interrupt as AG-UI interrupts: one for each gated call, or one for a question."""

from itertools import starmap, zip_longest
from typing import Any

from runwire.agui.approvals import InterruptOrigin, approval_schema, as_metadata
from runwire.agui.messages import Interrupt, parse_args
from runwire.agui.view import View
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.parts import BreakpointReached, BudgetReached, GraphInterrupt


def to_interrupts(
    raised: GraphInterrupt, view: View, subagent_id: str | None, call: str | None
) -> list[Interrupt]:
    """`call` is the tool call that was running, if any."""
    value = to_json(raised.value)
    match value:
        case {"runwire": {"mayHaveRun": True}, "action_requests": [action]}:
            return [_asking_again(raised.id, action, view, subagent_id, call)]
        case {"action_requests": [*actions], "review_configs": [*reviews]}:
            if actions and all(starmap(_is_gated_call, zip_longest(actions, reviews))):
                return _batch(raised.id, actions, reviews, view, subagent_id)
        case {"type": "tool_approval", "tool_call_id": _, "name": str(tool), "args": dict(args)}:
            origin = InterruptOrigin(
                kind="call_approval", source=raised.id, tool=tool, args=args, schema=raised.schema
            )
            return [_approval(raised.id, origin, value.get("description"), call, subagent_id)]
    question = Interrupt(
        id=raised.id,
        reason="input_required",
        message=_question(value),
        tool_call_id=call,
        response_schema=raised.schema,
        subagent_run_id=subagent_id,
        metadata=as_metadata(InterruptOrigin(kind="question", source=raised.id, value=value)),
    )
    return [question]


def breakpoint_interrupt(reached: BreakpointReached) -> Interrupt:
    origin = InterruptOrigin(
        kind="question", source=reached.id, value={"next": reached.next}, breakpoint=True
    )
    message = f"The agent has paused before {', '.join(reached.next)}. Go on?"
    return Interrupt(
        id=reached.id, reason="confirmation", message=message, metadata=as_metadata(origin)
    )


def budget_interrupt(reached: BudgetReached) -> Interrupt:
    origin = InterruptOrigin(kind="question", source=reached.id, value=reached.value, budget=True)
    return Interrupt(
        id=reached.id,
        reason=reached.value["reason"],
        message=reached.value["message"],
        response_schema=approval_schema([]),
        metadata=as_metadata(origin),
    )


def _asking_again(
    source: str, action: Any, view: View, subagent_id: str | None, call_id: str | None
) -> Interrupt:
    """The running call can be that of an outer tool, which viewers see in place of this one."""
    call, tool = view.call(call_id or ""), action["name"]
    origin = InterruptOrigin(
        kind="approval",
        source=source,
        tool=tool,
        args=action["args"],
        decisions=["approve", "reject"],
        may_have_run=True,
    )
    own_call = call.id if call and call.function.name == tool else None
    return _approval(source, origin, action["description"], own_call, subagent_id)


def _is_gated_call(action: Any, review: Any) -> bool:
    """Whether an interrupt is about a gated call. A graph's own question can look like one."""
    match action, review:
        case {"name": str(), "args": dict()}, {"allowed_decisions": [*decisions]}:
            return all(isinstance(decision, str) for decision in decisions)
    return False


def _batch(
    source: str, actions: list[Any], reviews: list[Any], view: View, subagent_id: str | None
) -> list[Interrupt]:
    """The batch names no call ids, so each action is matched to a call by name and arguments."""
    waiting = [
        c
        for call_id, o in view.open_calls.items()
        if o == subagent_id and (c := view.call(call_id))
    ]
    interrupts = []
    for number, (action, review) in enumerate(zip(actions, reviews, strict=True)):
        name, args = action["name"], action["args"]
        matches = (
            c
            for c in waiting
            if (c.function.name, parse_args(c.function.arguments)) == (name, args)
        )
        call = next(matches, None)
        if call:
            waiting.remove(call)
        decisions = review["allowed_decisions"]
        origin = InterruptOrigin(
            kind="approval", source=source, tool=name, args=args, decisions=decisions
        )
        own_id = source if len(actions) == 1 else f"{source}-{number}"
        call_id = call.id if call else None
        interrupts.append(
            _approval(own_id, origin, action.get("description"), call_id, subagent_id)
        )
    return interrupts


def _approval(
    own_id: str,
    origin: InterruptOrigin,
    message: str | None,
    call: str | None,
    subagent_id: str | None,
) -> Interrupt:
    return Interrupt(
        id=own_id,
        reason="tool_call",
        message=message or f"Allow {origin.tool}?",
        tool_call_id=call,
        response_schema=approval_schema(origin.decisions),
        subagent_run_id=subagent_id,
        metadata=as_metadata(origin),
    )


def _question(value: Any) -> str | None:
    match value:
        case (str() as text) | {"message": str() as text} | {"question": str() as text}:
            return text
        case {"__copilotkit_interrupt_value__": question}:
            return _question(question)
    return None

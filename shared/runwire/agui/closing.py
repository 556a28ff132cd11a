"""Builds the events that end a run validly, whatever its view still has open."""

from runwire.agui import events as ev
from runwire.agui.messages import FAILED, Interrupt
from runwire.agui.view import Opener, View

NOT_COMPLETED = "The tool call did not complete: it was stopped, or its result never came."


def stand_in_id(call_id: str) -> str:
    """The message id of the result that Runwire gives a call which never got one."""
    return f"{call_id}:stopped"


def closer(opener: Opener) -> ev.Event:
    subagent_id = opener.subagent_run_id
    match opener:
        case ev.StepStarted():
            return ev.StepFinished(step_name=opener.step_name, subagent_run_id=subagent_id)
        case ev.TextMessageStart():
            return ev.TextMessageEnd(message_id=opener.message_id, subagent_run_id=subagent_id)
        case ev.ReasoningMessageStart():
            return ev.ReasoningMessageEnd(message_id=opener.message_id, subagent_run_id=subagent_id)
        case ev.ReasoningStart():
            return ev.ReasoningEnd(message_id=opener.message_id, subagent_run_id=subagent_id)
        case ev.ToolCallStart():
            return ev.ToolCallEnd(tool_call_id=opener.tool_call_id, subagent_run_id=subagent_id)


def close_items(view: View) -> list[ev.Event]:
    """End the open messages, calls and steps, innermost first. Subagents stay open."""
    return [closer(opener) for opener in reversed(view.open.values())]


def missing_results(view: View) -> list[ev.ToolCallResult]:
    """Build a stand-in result for each open call. Providers reject a call with no result."""
    return [
        ev.ToolCallResult(
            message_id=stand_in_id(call_id),
            tool_call_id=call_id,
            content=NOT_COMPLETED,
            subagent_run_id=subagent_id,
            metadata=FAILED,
        )
        for call_id, subagent_id in view.open_calls.items()
    ]


def waiting_outcome(view: View, interrupts: list[Interrupt]) -> ev.Success | ev.Interrupted:
    """The outcome of a run whose graph finished or reached an interrupt."""
    if interrupts:
        return ev.Interrupted(interrupts=interrupts)
    return ev.Success(pending_tool_call_ids=view.pending_calls or None)


def close_run(view: View, terminal: ev.Terminal) -> list[ev.Event]:
    """Close everything that is open, and append the terminal event."""
    events = close_items(view)
    outcome = terminal.outcome if isinstance(terminal, ev.RunFinished) else None
    for subagent in reversed(view.subagents):
        if subagent not in view.subagent_ends:
            events.append(_end_subagent(view, subagent, terminal))
    if not isinstance(outcome, ev.Success | ev.Interrupted):
        events += missing_results(view)
    return [*events, terminal]


def _end_subagent(view: View, subagent: str, terminal: ev.Terminal) -> ev.Event:
    if isinstance(terminal, ev.RunError):
        return ev.SubagentError(
            subagent_run_id=subagent, message="The run failed.", code=terminal.code
        )
    match terminal.outcome:
        case ev.Interrupted(interrupts=interrupts):
            ids = [i.id for i in interrupts if subagent in _lineage(view, i.subagent_run_id)]
            suspended = ev.Suspended(interrupt_ids=ids or None)
            return ev.SubagentFinished(subagent_run_id=subagent, outcome=suspended)
        case ev.Success():
            return ev.SubagentFinished(subagent_run_id=subagent, outcome=ev.Success())
        case ev.Cancelled():
            return ev.SubagentError(
                subagent_run_id=subagent, message="The run was stopped.", code="CANCELLED"
            )


def _lineage(view: View, subagent: str | None) -> list[str]:
    lineage = []
    while subagent in view.subagents:
        lineage.append(subagent)
        subagent = view.subagents[subagent].parent_subagent_run_id
    return lineage

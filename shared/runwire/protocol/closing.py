"""From a view, the events that close all that is open."""

from runwire.protocol import events as ev
from runwire.protocol.messages import FAILED, Interrupt
from runwire.protocol.view import Opener, View

NOT_COMPLETED = "The tool call did not complete: it was stopped, or its result never came."


def closer(opener: Opener) -> ev.Event:
    owner = opener.subagent_run_id
    match opener:
        case ev.StepStarted():
            return ev.StepFinished(step_name=opener.step_name, subagent_run_id=owner)
        case ev.TextMessageStart():
            return ev.TextMessageEnd(message_id=opener.message_id, subagent_run_id=owner)
        case ev.ReasoningMessageStart():
            return ev.ReasoningMessageEnd(message_id=opener.message_id, subagent_run_id=owner)
        case ev.ReasoningStart():
            return ev.ReasoningEnd(message_id=opener.message_id, subagent_run_id=owner)
        case ev.ToolCallStart():
            return ev.ToolCallEnd(tool_call_id=opener.tool_call_id, subagent_run_id=owner)


def close_items(view: View) -> list[ev.Event]:
    """End the open messages, calls and steps, innermost first. Subagents stay open."""
    return [closer(opener) for opener in reversed(view.open.values())]


def missing_results(view: View) -> list[ev.ToolCallResult]:
    """A failed result for each call that has none: providers refuse a call without a result."""
    return [
        ev.ToolCallResult(
            message_id=f"{call_id}:stopped",
            tool_call_id=call_id,
            content=NOT_COMPLETED,
            subagent_run_id=owner,
            metadata=FAILED,
        )
        for call_id, owner in view.unanswered.items()
    ]


def waiting_outcome(view: View, interrupts: list[Interrupt]) -> ev.Success | ev.Interrupted:
    """The outcome of a run that came to rest by itself."""
    if interrupts:
        return ev.Interrupted(interrupts=interrupts)
    return ev.Success(pending_tool_call_ids=view.pending_calls or None)


def close_run(view: View, terminal: ev.Terminal) -> list[ev.Event]:
    """All that takes an open run to its end, whatever it was doing."""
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

"""Builds the "ended" record of a run.

The record holds the events that close the run, and the run's change to the thread. Any process can
build it from the run's stored events, so a run can be ended without its graph.
"""

import copy
import time
from collections.abc import Collection, Sequence
from typing import Literal

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.approvals import Decision
from runwire.agui.catchup import snapshots, state_snapshot
from runwire.agui.closing import close_items, close_run, waiting_outcome
from runwire.agui.messages import Interrupt, without
from runwire.agui.view import View
from runwire.core.planning.approvals import reopened
from runwire.core.planning.planner import plan_run
from runwire.core.planning.plans import GraphPlan
from runwire.core.records import (
    Accepted,
    CheckpointPosition,
    Ended,
    Imported,
    ThreadChange,
)
from runwire.core.run import Run
from runwire.core.run_summary import CallNote
from runwire.core.thread import Thread


def cancelled(thread: Thread, run: Run) -> ev.RunFinished:
    return ev.RunFinished(thread_id=thread.id, run_id=run.id, outcome=ev.Cancelled())


def end_unstarted(thread: Thread, run: Run, terminal: ev.Terminal, stored: int = 0) -> Ended:
    """End a run that has no events to go by. It leaves the thread as it was."""
    return _ended(run, stored, [ev.run_started(thread.id, run.id), terminal], None)


def end_unchanged(run: Run, stored: int, closing: list[ev.Event]) -> Ended:
    """End a run that has begun, and whose events have changed nothing."""
    return _ended(run, stored, closing, None)


def end_started(
    thread: Thread,
    run: Run,
    view: View,
    terminal: ev.Terminal,
    *,
    stored: int,
    unstored: Sequence[ev.Event] = (),
    position: CheckpointPosition | None = None,
) -> Ended:
    """End a run whose events add up to `view`.

    `stored` of those events are stored, and `unstored` are the rest. `position` is the graph's last
    checkpoint. Without one, this run's checkpoints are ignored, and the next run gives the graph
    what this one added from the thread log.
    """
    view = view.fork()
    if run.discard:
        closing, change = _discard(thread, run, view, terminal.usage)
        return _ended(run, stored, [*unstored, *closing], change)
    if position is None:
        withdrawal = _withdraw_unconfirmed(thread, view)
        unstored = [*unstored, *withdrawal]
        view.apply_all(withdrawal)
    closing = close_run(view, terminal)
    before = {message.id for message in view.messages}
    view.apply_all(closing)
    if position is None:
        position = _position_from_log(thread, run, view)
    else:
        late = [m.id for m in view.messages if m.for_model and m.id not in before]
        position = replace(position, missing_messages=[*position.missing_messages, *late])
    change = thread.change_to(view, view.interrupts, position)
    return _ended(run, stored, [*unstored, *closing], change)


def end_again(thread: Thread, run: Run, events: Sequence[ev.Event]) -> Ended:
    """End a run whose events are complete, after NATS has lost its "ended" record.

    Which checkpoint it ended at is lost too. So its messages are kept, and its questions are not.
    """
    view = thread.view_before(run).apply_all(events[:-1])
    position = replace(_position_from_log(thread, run, view), retry=None, decisions=[])
    change = thread.change_to(view, [], position)
    return Ended(
        run=run.id, at=time.time(), stored=len(events) - 1, closing=[events[-1]], change=change
    )


def imported(
    agent: str,
    thread_id: str,
    accepted: Accepted,
    view: View,
    interrupts: list[Interrupt],
    position: CheckpointPosition,
) -> Imported:
    """The record that creates a thread with a history."""
    run_id, now, outcome = accepted.run, accepted.at, waiting_outcome(view, interrupts)
    finished = ev.RunFinished(
        thread_id=thread_id, run_id=run_id, outcome=outcome, timestamp=int(now * 1000)
    )
    change = Thread(agent, thread_id).change_to(view, interrupts, position)
    closing: list[ev.Event] = [ev.run_started(thread_id, run_id), finished]
    ended = Ended(run=run_id, at=now, stored=0, closing=closing, change=change)
    return Imported(at=now, accepted=accepted, ended=ended)


def store_damaged(what: str) -> ev.RunError:
    return ev.RunError(code="store_damaged", message=f"NATS has lost {what}. Send a new message.")


def store_full() -> ev.RunError:
    message = (
        "The store of NATS has no room for more of this run."
        " Delete threads, or give JetStream more storage."
    )
    return ev.RunError(code="store_full", message=message)


def undoing(thread: Thread, view: View) -> list[ev.Event]:
    """The events that take a run's viewers back to the thread as it is stored."""
    undo = snapshots(view.messages, thread.messages)
    if view.state != thread.state.values:
        undo += state_snapshot(thread.state.values)
    return undo


def _discard(
    thread: Thread, run: Run, view: View, usage: list[ev.Usage] | None
) -> tuple[list[ev.Event], ThreadChange]:
    events = close_items(view)
    view.apply_all(events)
    undo = undoing(thread, view)
    view.apply_all(undo)
    view.open_calls = {}
    events += undo + close_run(view, replace(cancelled(thread, run), usage=usage))
    position = thread.state.position
    if position.retry and position.retry.from_head:
        position = replace(position, retry=None)  # The head is now this run's.
    interrupts = reopened(thread.state.interrupts, run, thread.call_starts)
    return events, thread.change_to(view, interrupts, position)


def _withdraw_unconfirmed(thread: Thread, view: View) -> list[ev.Event]:
    """Withdraw the output of unfinished steps, when no graph can say whether it keeps that.

    An agent's `model` and `tools` steps show only its own conversation, which stays. Any other
    step may be showing a router's decision or an inner agent, which no model may be given later.
    """
    if view.open_steps <= {"model", "tools"}:
        return []
    doubtful = view.unconfirmed.union(thread.state.position.waiting)
    shown = {m.id for m in view.messages if m.display_only}
    return close_items(view) + snapshots(view.messages, without(view.messages, doubtful - shown))


def _position_from_log(thread: Thread, run: Run, view: View) -> CheckpointPosition:
    plan = plan_run(thread, run)
    opened = View(thread.messages, thread.state.values).apply_all(plan.opening)
    missing = {*plan.position.missing_messages, *plan.position.waiting}
    changed = {key for key, value in view.state.items() if opened.state.get(key) != value}
    retry, decisions = plan.position.retry, []
    if isinstance(plan, GraphPlan):
        retry = plan.retry_point(run, plan.position.missing_messages, from_head=True)
        decisions = plan.answers.calls if plan.answers else []
    return replace(
        plan.position,
        missing_messages=[
            m.id for m in view.messages if m.for_model and (m.id in missing or not opened.get(m.id))
        ],
        missing_keys=sorted(changed.union(plan.position.missing_keys)),
        waiting=[],
        decisions=decisions,
        retry=retry,
        needs_seal=plan.position.needs_seal or bool(thread.state.interrupts),
    )


_OUTCOMES: dict[str, Literal["edited", "rejected", "answered"]] = {
    "edit": "edited",
    "reject": "rejected",
    "respond": "answered",
}


def call_notes(decisions: Sequence[Decision], raised: Collection[str]) -> list[CallNote]:
    notes = []
    for decision in decisions:
        outcome = _OUTCOMES.get(decision.value["type"])
        if decision.call_id and outcome:
            args = decision.value.get("edited_action", {}).get("args")
            notes.append(CallNote(tool_call_id=decision.call_id, outcome=outcome, args=args))
    return notes + [CallNote(tool_call_id=call, outcome="raised") for call in sorted(raised)]


def _ended(run: Run, stored: int, closing: list[ev.Event], change: ThreadChange | None) -> Ended:
    now = time.time()
    terminal = copy.copy(closing[-1])
    terminal.timestamp = int(now * 1000)
    if isinstance(terminal, ev.RunError):
        # Most frontends show the message and nothing else.
        terminal.message += f" Trace id: {run.trace_id}."
        terminal.metadata = {"runwire": {"traceId": run.trace_id}}
    return Ended(
        run=run.id, at=now, stored=stored, closing=[*closing[:-1], terminal], change=change
    )

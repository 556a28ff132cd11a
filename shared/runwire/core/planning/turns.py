"""Decides what a `Turn` means. The first rule that applies wins:

1. An interrupt is open: check the answers. New messages wait until the interrupt is resolved.
2. There are new messages: append them.
3. The client asks for a retry: go on with the last run, if it failed or was stopped.
4. The last message is a user message of the history: rewind to it, as an edit or a regeneration.
5. Otherwise only a graph that does not work on messages runs.

A rewind returns to the `CheckpointPosition` from before the run that added the message, and gives
the graph the messages between there and the target. That is enough because every run records the
position it ended at. If that checkpoint was pruned, the graph starts empty, and is given all that
viewers had then.
`persistence/checkpoint_log.py` in the worker has the rules for going back.
"""

import dataclasses
from typing import Any

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui import patch
from runwire.agui.approvals import CheckedAnswers, origin, resume_refused
from runwire.agui.catchup import snapshots, state_snapshot
from runwire.agui.closing import missing_results, stand_in_id
from runwire.agui.messages import FAILED, Message, without
from runwire.agui.reports import Answered, Call, Continues, report
from runwire.agui.view import View, result_message
from runwire.core.planning.approvals import (
    answered_among,
    check_answers_of,
    for_approvers,
    with_current_ids,
)
from runwire.core.planning.client_changes import client_changes, earlier_changes
from runwire.core.planning.late_answers import late_answers
from runwire.core.planning.plans import AnswerInterrupts, Plan, Retry, Show, StartTurn
from runwire.core.records import CheckpointPosition, RetryPoint
from runwire.core.requests import GraphCommand, Turn
from runwire.core.run import Run
from runwire.core.thread import Thread


def plan_turn(thread: Thread, run: Run, turn: Turn) -> Plan:
    plan = _plan(thread, run, turn)
    if late := late_answers(thread, turn.resume):
        return dataclasses.replace(plan, opening=[*plan.opening, resume_refused(late)])
    return plan


def _plan(thread: Thread, run: Run, turn: Turn) -> Plan:
    if thread.state.interrupts:
        return plan_answer(thread, run, turn)
    plan = _append(thread, run, turn)
    if isinstance(plan, StartTurn):
        return plan
    if turn.retry:
        failed = thread.last_status in ("error", "cancelled")
        if point := thread.state.position.retry:
            return plan_retry(thread, run, point)
        if not failed:
            return plan
        if plan.position.missing_messages:
            return _append(thread, run, turn, force=True)
    if turn.resume:
        return plan
    if target := _target(thread, turn):
        return _rewind(thread, run, turn, target)
    return _append(thread, run, turn, force=True) if turn.invokes else plan


def empty_position(view: View) -> CheckpointPosition:
    """The position of an empty graph, which is to be given all that viewers have."""
    return CheckpointPosition(
        missing_messages=[message.id for message in view.messages if message.for_model],
        missing_keys=sorted(view.state),
    )


def plan_retry(thread: Thread, run: Run, point: RetryPoint) -> Retry:
    """Take back what ended the last run: its stand-in results, and text that was cut short."""
    position = thread.state.position
    added = set(position.missing_messages).difference(point.messages)
    stand_ins = {
        m.id
        for m in thread.messages
        if m.id == stand_in_id(m.tool_call_id or "")
        and (m.id in added or (m.subagent_run_id and stand_in_id(m.subagent_run_id) in added))
    }
    shown = [m for m in thread.messages if m.id in added - stand_ins]
    cut = {m.id for m in shown[-1:] if m.role == "assistant" and not m.tool_calls}
    state, keys = _state_change(thread, run, thread.state.values)
    opening = [
        ev.run_started(thread.id, run.id),
        *snapshots(thread.messages, without(thread.messages, stand_ins | cut)),
        *state,
    ]
    position = replace(
        position,
        missing_messages=point.messages,
        missing_keys=sorted({*position.missing_keys, *keys}),
        waiting=[m.id for m in shown if m.id not in cut],
    )
    answers = CheckedAnswers(calls=position.decisions)
    return Retry(opening, position, point, answers=answers)


def plan_answer(
    thread: Thread, run: Run, turn: Turn, command: GraphCommand | None = None
) -> AnswerInterrupts | Show:
    current = thread.state
    new = _new(thread, turn)
    waiting = [m for m in new if m.role not in ("tool", "assistant")]
    results = _frontend_results(thread, run, new)
    state, keys = _state_change(thread, run, current.values)
    opening = [ev.run_started(thread.id, run.id, waiting), *map(_result_event, results), *state]
    position = with_missing(current.position, waiting + results, keys)
    # An approver and the thread's user each answer their own part.
    is_partial = turn.partial or for_approvers(current.interrupts, run.accepted.needs_approver)
    resume = with_current_ids(current.interrupts, turn.resume)
    answered = answered_among(current.interrupts, resume if is_partial else ())
    answers = check_answers_of(thread, run, answered or current.interrupts, resume)
    if results or not answers.problems:
        opening.append(_continues(thread, run, {} if answers.problems else answers.decisions))
    if not answers.problems:
        answers.calls += current.position.decisions
        return AnswerInterrupts(opening, position, command, answers=answers)
    return Show([*opening, resume_refused(answers.problems)], position, current.interrupts)


def _frontend_results(thread: Thread, run: Run, new: list[Message]) -> list[Message]:
    """Pick the results of frontend tools out of the messages that arrive during an interrupt.

    Any other tool message is a frontend's own record of its answer, and is dropped.
    """
    view, names = View(thread.messages), {tool.name for tool in run.settings.tools}
    gated = {interrupt.tool_call_id for interrupt in thread.state.interrupts}
    calls = (view.call(call_id) for call_id in view.pending_calls if call_id not in gated)
    waiting = {call.id for call in calls if call and call.function.name in names}
    return list({m.tool_call_id: m for m in new if m.tool_call_id in waiting}.values())


def _append(thread: Thread, run: Run, turn: Turn, *, force: bool = False) -> StartTurn | Show:
    view = View(thread.messages)
    earlier_calls = set(view.open_calls)
    added: list[Message] = []
    for message in _new(thread, turn):
        if message.role != "tool" or message.tool_call_id in view.open_calls:
            view.add(message)
            added.append(message)
    runs_graph = force or any(m.for_model and m.role in ("user", "tool") for m in added)
    if runs_graph:
        for result in missing_results(view):
            added.append(result_message(result))
            view.add(added[-1])
    ids = {message.id for message in added}
    added = [message for message in view.messages if message.id in ids]
    # The input of RUN_STARTED can only append, and a result belongs behind its call.
    results = [m for m in added if m.tool_call_id in earlier_calls]
    appended = [m for m in added if m.tool_call_id not in earlier_calls]
    state, keys = _state_change(thread, run, thread.state.values)
    opening = [ev.run_started(thread.id, run.id, appended), *map(_result_event, results), *state]
    if results:
        opening.append(_continues(thread, run, {}))
    position = with_missing(thread.state.position, added, keys)
    return StartTurn(opening, position) if runs_graph else Show(opening, position)


def _rewind(thread: Thread, run: Run, turn: Turn, target: Message) -> StartTurn:
    source = thread.added_by[target.id]
    at = next(n for n, message in enumerate(thread.messages) if message.id == target.id)
    base = source.before
    inserted = {m.id for m in thread.messages[:at] if _is_inserted_since(thread, m, source)}
    earlier_messages = without(thread.messages[:at], {*base.position.waiting, *inserted})
    view = View([*earlier_messages, target], base.values)
    view.apply_all(missing_results(view))
    saved = {m.id for m in thread.view_before(source).messages} - {*base.position.missing_messages}
    # What the client set with this message is a part of its turn, and so is set again.
    changes: dict[str, Any] = {}
    for earlier in thread.runs[source.number : run.number]:
        sent = [message.id for message in earlier.request.messages]
        if target.id in sent and earlier.ended and earlier.ended.change and not earlier.discard:
            changes |= earlier_changes(thread, earlier, base.values | changes)
    changes |= client_changes(thread, turn, base.values | changes)
    opening = [
        ev.run_started(thread.id, run.id),
        *snapshots(thread.messages, view.messages),
        *state_snapshot(base.values | changes),
    ]
    position = replace(
        base.position,
        missing_messages=[],
        waiting=[],
        needs_seal=base.position.needs_seal or bool(base.interrupts),
    )
    if source.number < thread.pruned_runs:
        keys = sorted(base.values | changes)
        return StartTurn(opening, replace(empty_position(view), missing_keys=keys))
    unsaved = [message for message in view.messages if message.id not in saved]
    return StartTurn(opening, with_missing(position, unsaved, list(changes)))


def _is_inserted_since(thread: Thread, message: Message, source: Run) -> bool:
    """Whether the graph put a prompt, such as a summary, into the history in a rewound turn."""
    run = thread.added_by[message.id]
    if run.number < source.number or message.role not in ("system", "user"):
        return False
    # In these cases the request does not list all that came before the turn's own message.
    if not isinstance(run.request, Turn) or run.claim is None:
        return False
    if run is source and source.before.interrupts:
        return False
    return all(sent.id != message.id for sent in run.request.messages)


def _new(thread: Thread, turn: Turn) -> list[Message]:
    """The turn's unknown messages. Only a new thread takes reasoning and subagent messages."""
    new = {m.id: m for m in turn.messages if not thread.knows(m.id)}
    return [m for m in new.values() if m.for_model or not thread.added_by]


def _target(thread: Thread, turn: Turn) -> Message | None:
    """Find the user message to edit or regenerate from.

    If the client sends a text that this message had before, it is a stale tab, and there is none.
    """
    last = turn.messages[-1] if turn.messages else None
    if last is None or last.role != "user":
        return None
    current = next((m for m in thread.messages if m.id == last.id), None)
    if current is None or current.role != "user" or not current.for_model:
        return None
    if current.content == last.content:
        return current
    if last.content in thread.user_contents[last.id] and not turn.edit:
        return None
    return replace(current, content=last.content)


def _state_change(
    thread: Thread, run: Run, state: dict[str, Any]
) -> tuple[list[ev.Event], list[str]]:
    changes = client_changes(thread, run.request, state) if isinstance(run.request, Turn) else {}
    if not any(earlier.ended and earlier.ended.change for earlier in thread.runs):
        return state_snapshot(changes), list(changes)
    # Each key is replaced whole. The sender has already made its change, and would apply a finer
    # patch a second time.
    delta = [{"op": "add", "path": patch.pointer("", k), "value": v} for k, v in changes.items()]
    return [ev.StateDelta(delta=delta)] if delta else [], list(changes)


def _continues(thread: Thread, run: Run, decisions: dict[str, str]) -> ev.Custom:
    """Build the report that lets a reader of this run alone name its results and time answers."""
    view = View(thread.messages)
    calls = [call for call_id in view.open_calls if (call := view.call(call_id))]
    answers = [
        Answered(
            interrupt_id=interrupt.id,
            decision=decisions[interrupt.id],
            waited_ms=max(0, int((run.accepted.at - thread.asked_at(interrupt)) * 1000)),
            tool_call_id=interrupt.tool_call_id,
            name=origin(interrupt).tool,
        )
        for interrupt in thread.state.interrupts
        if interrupt.id in decisions
    ]
    named = [Call(tool_call_id=call.id, name=call.function.name) for call in calls]
    return report(ev.CONTINUES, Continues(calls=named, answers=answers))


def with_missing(
    position: CheckpointPosition, messages: list[Message], keys: list[str]
) -> CheckpointPosition:
    return replace(
        position,
        missing_messages=[
            *position.missing_messages,
            *(message.id for message in messages if message.for_model),
        ],
        missing_keys=sorted({*position.missing_keys, *keys}),
    )


def _result_event(message: Message) -> ev.Event:
    assert message.tool_call_id is not None
    return ev.ToolCallResult(
        message_id=message.id,
        tool_call_id=message.tool_call_id,
        content=message.content or message.error or "",
        subagent_run_id=message.subagent_run_id,
        metadata=(message.metadata or {}) | FAILED if message.error else message.metadata,
    )

"""What a run's input means, decided when the run starts.

The plan depends on the thread's history and the stored request alone, so whoever takes the run
over comes to the same one. The first rule that applies wins:

1. An interrupt is open: check the answers, and hold any new message.
2. There are new messages: append them.
3. The last message is a user message of the history: edit or regenerate from there.
4. Otherwise the model is not called.
"""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from runwire.protocol import events as ev
from runwire.protocol import patch
from runwire.protocol.approvals import Verdict, judge, origin
from runwire.protocol.catchup import snapshots, state_snapshot
from runwire.protocol.closing import missing_results
from runwire.protocol.messages import FAILED, Interrupt, Message
from runwire.protocol.records import Mark, Request
from runwire.protocol.reports import Answered, Call, Continues, report
from runwire.protocol.request import client_changes
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View, result_message


@dataclass(frozen=True)
class Plan:
    opening: list[ev.Event]
    """The first events of the run."""
    mark: Mark
    """Where the graph starts from, and what it lacks once the opening is applied."""
    runs_graph: bool
    verdict: Verdict | None = None
    """The checked answers, if the run resumes the graph."""
    restated: list[Interrupt] = field(default_factory=list)


def plan_run(thread: Thread, run: Run) -> Plan:
    request = run.accepted.request
    if thread.standing.interrupts:
        return _answer(thread, run)
    plan = _append(thread, run)
    if not plan.runs_graph and not request.resume and (target := _target(thread, request)):
        return _rewind(thread, run, target)
    return plan


def _answer(thread: Thread, run: Run) -> Plan:
    request, standing = run.accepted.request, thread.standing
    new = _new(thread, request)
    held = [m for m in new if m.role not in ("tool", "assistant")]
    results = _frontend_results(thread, run, new)
    state, keys = _state_change(thread, run, standing.state)
    opening = [ev.run_started(thread.id, run.id, held), *map(_result_event, results), *state]
    mark = _lacking(standing.mark, held + results, keys)
    named = {answer.interrupt_id for answer in request.resume} if request.partial else ()
    asked = [i for i in standing.interrupts if i.id in named] or standing.interrupts
    verdict = judge(asked, request.resume)
    if results or not verdict.problems:
        opening.append(_continues(thread, run, {} if verdict.problems else verdict.decisions))
    if not verdict.problems:
        return Plan(opening, mark, runs_graph=True, verdict=verdict)
    why = [{"interruptId": key, "message": text} for key, text in verdict.problems.items()]
    opening.append(ev.Custom(name=ev.RESUME_REFUSED, value=why))
    return Plan(opening, mark, runs_graph=False, restated=standing.interrupts)


def _frontend_results(thread: Thread, run: Run, new: list[Message]) -> list[Message]:
    """Any other tool message during an interrupt is a frontend's echo of its answer."""
    view, names = View(thread.messages), {tool.name for tool in run.tools}
    gated = {interrupt.tool_call_id for interrupt in thread.standing.interrupts}
    calls = (view.call(call_id) for call_id in view.pending_calls if call_id not in gated)
    waiting = {call.id for call in calls if call and call.function.name in names}
    return list({m.tool_call_id: m for m in new if m.tool_call_id in waiting}.values())


def _append(thread: Thread, run: Run) -> Plan:
    view = View(thread.messages)
    earlier_calls = set(view.unanswered)
    added: list[Message] = []
    for message in _new(thread, run.accepted.request):
        if message.role != "tool" or message.tool_call_id in view.unanswered:
            view.add(message)
            added.append(message)
    runs_graph = any(m.for_model and m.role in ("user", "tool") for m in added)
    if runs_graph:
        for result in missing_results(view):
            added.append(result_message(result))
            view.add(added[-1])
    ids = {message.id for message in added}
    added = [message for message in view.messages if message.id in ids]
    # The input of RUN_STARTED can only append, and a result belongs behind its call.
    results = [m for m in added if m.tool_call_id in earlier_calls]
    appended = [m for m in added if m.tool_call_id not in earlier_calls]
    state, keys = _state_change(thread, run, thread.standing.state)
    opening = [ev.run_started(thread.id, run.id, appended), *map(_result_event, results), *state]
    if results:
        opening.append(_continues(thread, run, {}))
    return Plan(opening, _lacking(thread.standing.mark, added, keys), runs_graph)


def _rewind(thread: Thread, run: Run, target: Message) -> Plan:
    source = thread.added_by[target.id]
    at = next(n for n, message in enumerate(thread.messages) if message.id == target.id)
    base = source.before
    view = View([*thread.messages[:at], target], base.state)
    view.apply_all(missing_results(view))
    saved = {m.id for m in thread.view_before(source).messages} - {*base.mark.messages}
    changes = client_changes(thread, run.accepted.request, base.state)
    opening = [
        ev.run_started(thread.id, run.id),
        *snapshots(thread.messages, view.messages),
        *state_snapshot(base.state | changes),
    ]
    mark = replace(base.mark, messages=[], unsealed=base.mark.unsealed or bool(base.interrupts))
    unsaved = [message for message in view.messages if message.id not in saved]
    return Plan(opening, _lacking(mark, unsaved, list(changes)), runs_graph=True)


def _new(thread: Thread, request: Request) -> list[Message]:
    """Only a new thread takes reasoning and subagent messages, as part of a given history."""
    new = {m.id: m for m in request.messages if not thread.knows(m.id)}
    return [m for m in new.values() if m.for_model or not thread.added_by]


def _target(thread: Thread, request: Request) -> Message | None:
    """The message to edit or regenerate from. An old version of it marks a stale tab."""
    last = request.messages[-1] if request.messages else None
    if last is None or last.role != "user":
        return None
    current = next((m for m in thread.messages if m.id == last.id), None)
    if current is None or current.role != "user" or not current.for_model:
        return None
    if current.content == last.content:
        return current
    if last.content in thread.user_contents[last.id]:
        return None
    return replace(current, content=last.content)


def _state_change(
    thread: Thread, run: Run, state: dict[str, Any]
) -> tuple[list[ev.Event], list[str]]:
    changes = client_changes(thread, run.accepted.request, state)
    if not any(earlier.ended and earlier.ended.change for earlier in thread.runs):
        return state_snapshot(changes), list(changes)
    # Whole keys: the sender has made its change already, and a finer patch would repeat it.
    delta = [{"op": "add", "path": patch.pointer("", k), "value": v} for k, v in changes.items()]
    return [ev.StateDelta(delta=delta)] if delta else [], list(changes)


def _continues(thread: Thread, run: Run, decisions: dict[str, str]) -> ev.Custom:
    """With this, a reader of the run's events alone can name each result, and time each answer."""
    view = View(thread.messages)
    calls = [call for call_id in view.unanswered if (call := view.call(call_id))]
    answers = [
        Answered(
            interrupt_id=interrupt.id,
            decision=decisions[interrupt.id],
            waited_ms=max(0, int((run.accepted.at - _asked_at(thread, interrupt)) * 1000)),
            tool_call_id=interrupt.tool_call_id,
            name=origin(interrupt).tool,
        )
        for interrupt in thread.standing.interrupts
        if interrupt.id in decisions
    ]
    named = [Call(tool_call_id=call.id, name=call.function.name) for call in calls]
    return report(ev.CONTINUES, Continues(calls=named, answers=answers))


def _asked_at(thread: Thread, interrupt: Interrupt) -> float:
    ended = (run for run in reversed(thread.runs) if run.ended)
    run = next(run for run in ended if interrupt not in run.before.interrupts)
    assert run.ended is not None
    return run.ended.at


def _lacking(mark: Mark, messages: list[Message], keys: list[str]) -> Mark:
    return replace(
        mark,
        messages=[*mark.messages, *(message.id for message in messages if message.for_model)],
        keys=sorted({*mark.keys, *keys}),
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

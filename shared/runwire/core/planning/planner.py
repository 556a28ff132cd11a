"""Decides what a run's request means, at the moment that the run starts.

The plan depends only on the thread's history and the stored request, so a worker that takes the run
over computes the same plan. `turns.py` has the rules for a turn. For a graph input or a command,
the first rule that applies wins:

1. It names an older checkpoint: the graph gets it as it is.
2. It resumes an open interrupt, or goes on from a breakpoint: that is an answer, as in a turn. So
   it is checked, and bound to its call.
3. It has no input, and the last run failed or was stopped: that is a retry.
4. It steers, and an interrupt is open: its messages wait for the answer, as in a turn.
5. It has input: open questions and unfinished tasks are dropped, and each open call that the input
   does not answer gets a stand-in result. `goto: "__end__"` does the same, and runs nothing.
6. Otherwise the graph gets it as it is.
"""

from collections.abc import Collection

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.approvals import CheckedAnswers
from runwire.agui.closing import missing_results
from runwire.agui.input import Answer
from runwire.agui.view import View, result_message
from runwire.core.planning.command_answers import answers_from, only_breakpoints, problem_with
from runwire.core.planning.plans import Plan, Refuse, RunAsSent, Show, UpdateState
from runwire.core.planning.turns import plan_answer, plan_retry, plan_turn, with_missing
from runwire.core.records import CheckpointPosition
from runwire.core.requests import GraphCommand, GraphInput, StateUpdate, Turn
from runwire.core.run import Run
from runwire.core.thread import Thread

_END = "__end__"


def plan_run(thread: Thread, run: Run) -> Plan:
    match request := run.request:
        case Turn():
            return plan_turn(thread, run, request)
        case StateUpdate():
            return UpdateState(*_plain_start(thread, run), request, is_fork(thread, request))
        case _ if is_fork(thread, request):
            return RunAsSent(*_plain_start(thread, run), request, forks=True)
        case GraphInput():
            return _plan_input(thread, run, request)
        case GraphCommand():
            return _plan_command(thread, run, request)


def is_fork(thread: Thread, request: GraphInput | GraphCommand | StateUpdate) -> bool:
    named, last = request.checkpoint.get("checkpoint_id"), thread.state.position.checkpoint_id
    return bool(request.checkpoint.get("checkpoint_ns")) or named not in (None, last)


def _plan_input(thread: Thread, run: Run, request: GraphInput) -> Plan:
    position, interrupts = thread.state.position, thread.state.interrupts
    if run.accepted.steers and interrupts:
        return _hold_back(thread, run, request)
    if request.input is not None:
        return RunAsSent(*_start_over(thread, run, request.answered_calls), request)
    if interrupts and only_breakpoints(interrupts):
        answers = [Answer(interrupt_id=i.id, status="resolved", payload=True) for i in interrupts]
        return plan_answer(thread, run, Turn(resume=answers))
    if position.retry and not interrupts:
        return plan_retry(thread, run, position.retry)
    return _go_on(thread, run, request)


def _hold_back(thread: Thread, run: Run, request: GraphInput) -> Plan:
    """A message that steers must not drop a question. It reaches the graph after the answer."""
    only_messages = isinstance(request.input, dict) and request.input.keys() == {"messages"}
    if only_messages and request.messages:
        return plan_answer(thread, run, Turn(messages=request.messages))
    reason = (
        "The thread waits for an answer, and only text can wait with it. Answer, then send this."
    )
    return Refuse([ev.run_started(thread.id, run.id)], thread.state.position, reason)


def _plan_command(thread: Thread, run: Run, command: GraphCommand) -> Plan:
    interrupts = thread.state.interrupts
    if command.resume is not None and not only_breakpoints(interrupts):
        if problem := problem_with(command.resume, interrupts):
            return Refuse([ev.run_started(thread.id, run.id)], thread.state.position, problem)
        answers = answers_from(command.resume, interrupts)
        return plan_answer(thread, run, Turn(resume=answers, partial=True), command)
    if command.goto in (_END, [_END]) and command.update is None:
        return Show(*_start_over(thread, run, ()))
    return _go_on(thread, run, command)


def _go_on(thread: Thread, run: Run, request: GraphInput | GraphCommand) -> RunAsSent:
    """Calls that were rejected stay so, whatever the request does."""
    state = thread.state
    answers = CheckedAnswers(calls=state.position.decisions) if state.interrupts else None
    return RunAsSent(*_plain_start(thread, run), request, answers=answers)


def _plain_start(thread: Thread, run: Run) -> tuple[list[ev.Event], CheckpointPosition]:
    """The opening and the position for a request that gets the checkpoint as it is."""
    position = replace(thread.state.position, missing_messages=[], needs_seal=False)
    return [ev.run_started(thread.id, run.id)], position


def _start_over(
    thread: Thread, run: Run, answered_calls: Collection[str]
) -> tuple[list[ev.Event], CheckpointPosition]:
    """The opening and the position for a request that drops what the thread was doing."""
    state = thread.state
    shown = [m for m in run.request.messages if not thread.knows(m.id)]
    results = missing_results(View(thread.messages))
    stand_ins = [result for result in results if result.tool_call_id not in answered_calls]
    needs_seal = state.position.needs_seal or bool(state.interrupts)
    position = replace(state.position, needs_seal=needs_seal)
    opening: list[ev.Event] = [ev.run_started(thread.id, run.id, shown), *stand_ins]
    return opening, with_missing(position, [*map(result_message, stand_ins), *shown], [])

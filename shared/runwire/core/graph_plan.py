"""Decides what a run means, whichever API it came from. The rules for AG-UI are in `plan.py`.

For a run of the LangGraph API, the first rule that applies wins:

1. It names an older checkpoint, or only updates the state: the graph gets the request as it is.
2. It resumes an open interrupt, or goes on from a breakpoint: that is an answer, as in AG-UI. So it
   is checked, and bound to its call.
3. It has no input, and the last run failed or was stopped: that is a retry.
4. It has input: open questions and unfinished tasks are dropped, and each open call that the input
   does not answer gets a stand-in result. `goto: "__end__"` does the same, and runs nothing.
5. Otherwise the graph gets the request as it is.
"""

import dataclasses

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.approvals import CheckedAnswers
from runwire.agui.closing import missing_results
from runwire.agui.input import Answer
from runwire.agui.view import View, result_message
from runwire.core.graph_answers import answers_from, only_breakpoints, problem_with
from runwire.core.graph_request import GraphRequest
from runwire.core.plan import Plan, plan_agui_run, plan_answer, plan_retry, with_missing
from runwire.core.records import RunRequest
from runwire.core.run import Run
from runwire.core.thread import Thread

_END = "__end__"


def plan_run(thread: Thread, run: Run) -> Plan:
    if (asked := run.graph) is None:
        return plan_agui_run(thread, run)
    position, interrupts = thread.state.position, thread.state.interrupts
    as_it_is = Plan(
        [ev.run_started(thread.id, run.id)],
        replace(position, missing_messages=[], needs_seal=False),
        runs_graph=True,
        direct=True,
    )
    if is_fork(thread, asked) or asked.supersteps:
        return as_it_is
    if asked.resume is not None and not only_breakpoints(interrupts):
        if problem := problem_with(asked.resume, interrupts):
            return Plan(as_it_is.opening, position, runs_graph=False, refusal=problem)
        answers = answers_from(asked.resume, interrupts)
        return plan_answer(thread, run, RunRequest(resume=answers, partial=True))
    if asked.input is None and not asked.has_command:
        if interrupts and only_breakpoints(interrupts):
            answers = [
                Answer(interrupt_id=i.id, status="resolved", payload=True) for i in interrupts
            ]
            return plan_answer(thread, run, RunRequest(resume=answers))
        if position.retry and not interrupts:
            return plan_retry(thread, run, position.retry)
    ends = asked.goto in (_END, [_END]) and asked.update is None
    if ends or not asked.continues:
        return _start_over(thread, run, asked, runs_graph=not ends)
    if interrupts:
        # Calls that were rejected stay so, whatever the request does.
        return dataclasses.replace(as_it_is, answers=CheckedAnswers(calls=position.decisions))
    return as_it_is


def is_fork(thread: Thread, asked: GraphRequest) -> bool:
    named, last = asked.checkpoint.get("checkpoint_id"), thread.state.position.checkpoint_id
    return bool(asked.checkpoint.get("checkpoint_ns")) or named not in (None, last)


def _start_over(thread: Thread, run: Run, asked: GraphRequest, *, runs_graph: bool) -> Plan:
    state = thread.state
    shown = [m for m in run.accepted.request.messages if not thread.knows(m.id)]
    results = missing_results(View(thread.messages))
    stand_ins = [one for one in results if one.tool_call_id not in asked.answered_calls]
    position = replace(
        state.position, needs_seal=state.position.needs_seal or bool(state.interrupts)
    )
    return Plan(
        [ev.run_started(thread.id, run.id, shown), *stand_ins],
        with_missing(position, [*map(result_message, stand_ins), *shown], []),
        runs_graph,
        direct=runs_graph,
    )

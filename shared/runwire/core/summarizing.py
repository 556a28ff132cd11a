"""Works out the summaries of a thread's runs from its records."""

from collections.abc import Iterator

from runwire.agui import events as ev
from runwire.agui.approvals import check_answers, origin, wording_of
from runwire.agui.input import Answer
from runwire.agui.messages import Interrupt
from runwire.core.planning.command_answers import answers_in
from runwire.core.requests import GraphInput, Turn
from runwire.core.run import Run
from runwire.core.run_summary import AnsweredQuestion, RunSummary
from runwire.core.thread import Thread

_MOST_KEPT = 1000


def summaries_of(thread: Thread, first: int = 0) -> Iterator[tuple[Run, RunSummary]]:
    """Those of the runs from the number `first` on, up to one that has not ended."""
    after: str | None = None
    turn: str | None = None
    for run in thread.runs:
        if run.ended is None:
            return
        before = after
        for message in run.ended.change.messages if run.ended.change else ():
            if message.role != "tool" and not message.subagent_run_id:
                after, turn = message.id, message.id if message.role == "user" else turn
        if run.number >= first and not run.is_import:
            yield run, _summary(run, before, after, turn)


def worth_keeping(thread: Thread, *, with_inputs: bool) -> list[RunSummary]:
    """The newest summaries that tell more than the messages do, and whose message is still here."""
    shown = {None, *(message.id for message in thread.messages)}
    return [
        summary
        for summary in (*thread.earlier_runs, *(summary for _, summary in summaries_of(thread)))
        if not shown.isdisjoint([summary.after, summary.turn or summary.after])
        if summary.calls
        or summary.questions
        or (summary.status in ("error", "cancelled") and (summary.turn or with_inputs))
        or (summary.input is not None and with_inputs)
    ][-_MOST_KEPT:]


def answers_taken(run: Run) -> list[tuple[Interrupt, Answer]]:
    """The answers of an ended run that took effect."""
    asked = run.before.interrupts
    if not (asked and run.ended and run.ended.change) or run.discard:
        return []
    # A node can ask the very same question again.
    has_moved = run.before.position.last_write != run.after.position.last_write
    answers = {answer.interrupt_id: answer for answer in answers_in(run.request, asked)}
    return [
        (interrupt, answers[interrupt.id])
        for interrupt in asked
        if interrupt.id in answers and (has_moved or interrupt not in run.after.interrupts)
    ]


def decision_on(thread: Thread, interrupt_id: str) -> tuple[Run, str] | None:
    """The run that settled an interrupt last, and its kind of answer, such as `approve`."""
    for run in reversed(thread.runs):
        if any(interrupt.id == interrupt_id for interrupt in run.before.interrupts):
            taken = answers_taken(run)
            checked = check_answers([pair[0] for pair in taken], [pair[1] for pair in taken])
            if decision := checked.decisions.get(interrupt_id):
                return run, decision
    return None


def _summary(run: Run, before: str | None, after: str | None, turn: str | None) -> RunSummary:
    assert run.ended is not None
    terminal, run_input = run.terminal, _input_of(run)
    result = terminal.result if isinstance(terminal, ev.RunFinished) else None
    return RunSummary(
        run=run.id,
        status=run.status,
        after=after,
        turn=turn,
        before=before,
        error=(terminal.code, terminal.message) if isinstance(terminal, ev.RunError) else None,
        failed_node=run.ended.failed_node,
        calls=run.ended.calls,
        questions=[
            AnsweredQuestion(
                question=wording_of(interrupt),
                answer=answer.payload if answer.status == "resolved" else None,
                is_cancelled=answer.status == "cancelled",
            )
            for interrupt, answer in answers_taken(run)
            if origin(interrupt).kind == "question"
        ],
        input=run_input,
        result=_result_of(run, result) if after is None and run.status == "success" else None,
        user=run.user,
        has_handlers=run.accepted.by_project,
    )


def _input_of(run: Run) -> object:
    request = run.request
    if isinstance(request, Turn) and request.invokes and not (request.resume or request.retry):
        return None if request.messages else request.state | request.input
    if isinstance(request, GraphInput) and not request.messages:
        has_messages = isinstance(request.input, dict) and "messages" in request.input
        return None if has_messages else request.input
    return None


def _result_of(run: Run, declared: object) -> object:
    """The graph's declared output, or else the public keys that the run has changed."""
    old, new = run.before.values, run.after.values
    changed = {key: value for key, value in new.items() if key not in old or old[key] != value}
    return declared if declared is not None else changed or None

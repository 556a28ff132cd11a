"""Who may give which answer, and what an approval is then good for.

1. Only an approver's run approves or edits a call of a tool that `--needs-approver` lists.
2. Some answers count only if their interrupt was open when their run was accepted: an approver's,
   a yes to a call that may have run, and a yes to more budget. Otherwise a repeated click, which
   waits in the queue, would answer what nobody has seen.
3. A command can change a call that waits, and LangGraph then asks under the same id. An approver
   may have seen the old call, so the new one can only be rejected.
4. Each approval has a name of its own. The first start of its call uses that up.
"""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from runwire.agui.approvals import (
    MAY_HAVE_RUN,
    AnswerProblem,
    CheckedAnswers,
    as_metadata,
    check_answers,
    is_no,
    origin,
)
from runwire.agui.input import Answer
from runwire.agui.messages import Interrupt
from runwire.core.records import CallStarted
from runwire.core.requests import GraphCommand
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import quote

APPROVE_SCOPE = "runwire:approve"

_UNSEEN = AnswerProblem("unanswered", "It was asked after this answer was sent. Answer it again.")
_CHANGED = AnswerProblem(
    "needs_approver", "This call was changed after it was asked about, so it can only be rejected."
)


def for_approvers(interrupts: Sequence[Interrupt], tools: Collection[str]) -> list[Interrupt]:
    return [interrupt for interrupt in interrupts if tools and origin(interrupt).tool in tools]


def answered_among(interrupts: list[Interrupt], resume: Sequence[Answer]) -> list[Interrupt]:
    named = {answer.interrupt_id for answer in resume}
    return [interrupt for interrupt in interrupts if interrupt.id in named]


def with_current_ids(interrupts: list[Interrupt], resume: list[Answer]) -> list[Answer]:
    """A no still holds for an interrupt that `reopened` has given a new id. A yes does not."""

    def current(answer: Answer) -> Answer:
        if answer.status == "cancelled" or is_no(answer.payload):
            for interrupt in interrupts:
                is_renamed = interrupt.id.startswith(f"{answer.interrupt_id}-")
                if is_renamed and origin(interrupt).may_have_run:
                    return replace(answer, interrupt_id=interrupt.id)
        return answer

    return list(map(current, resume))


def needs_approver(tool: str) -> AnswerProblem:
    message = (
        f"Only another user with the scope `{APPROVE_SCOPE}`, or an admin, can approve or edit a"
        f" call of {quote(tool)} (--needs-approver). You can reject it."
    )
    return AnswerProblem("needs_approver", message)


def check_answers_of(
    thread: Thread, run: Run, interrupts: list[Interrupt], resume: list[Answer]
) -> CheckedAnswers:
    """As `check_answers`, and with the rules above."""
    answers, accepted = check_answers(interrupts, resume), run.accepted
    if answers.problems:
        return answers
    seen, calls = {interrupt.id for interrupt in run.asked}, iter(answers.calls)
    answers.calls = []
    for interrupt in interrupts:
        about, is_seen = origin(interrupt), interrupt.id in seen
        if about.kind == "question":
            if about.budget and about.source in answers.values and not is_seen:
                answers.problems[interrupt.id] = _UNSEEN
            continue
        decision = next(calls)
        if decision.lets_run:
            listed = decision.tools.intersection(accepted.needs_approver)
            if listed and not accepted.approves:
                answers.problems[interrupt.id] = needs_approver(min(listed))
            elif listed and _was_changed(thread, interrupt):
                answers.problems[interrupt.id] = _CHANGED
            elif (listed or about.may_have_run) and not is_seen:
                answers.problems[interrupt.id] = _UNSEEN
            name, by_approver = _approval_name(run, interrupt), accepted.approves and is_seen
            decision = replace(decision, approval=name, by_approver=by_approver)
        answers.calls.append(decision)
    return answers


def reopened(interrupts: list[Interrupt], run: Run, starts: list[CallStarted]) -> list[Interrupt]:
    """The interrupts after a rollback of the run that answered them.

    One whose call has started gets a new id, so that no old yes names it.
    """
    used = {start.approval for start in starts}
    return [
        _asked_again(interrupt, run) if _approval_name(run, interrupt) in used else interrupt
        for interrupt in interrupts
    ]


def _was_changed(thread: Thread, interrupt: Interrupt) -> bool:
    about, first = origin(interrupt), list[tuple[str | None, dict[str, Any] | None]]()
    for run in thread.runs:
        asked = [
            (o.tool, o.args) for o in map(origin, run.after.interrupts) if o.source == about.source
        ]
        first = first or asked
        updates = isinstance(run.request, GraphCommand) and run.request.update is not None
        if updates and (about.tool, about.args) in asked and (about.tool, about.args) not in first:
            return True
    return False


def _approval_name(run: Run, interrupt: Interrupt) -> str:
    return f"{run.key}:{interrupt.id}"


def _asked_again(interrupt: Interrupt, run: Run) -> Interrupt:
    about = origin(interrupt)
    return replace(
        interrupt,
        id=f"{interrupt.id}-{run.key}",
        message=interrupt.message if about.may_have_run else f"{MAY_HAVE_RUN} {interrupt.message}",
        metadata=as_metadata(replace(about, may_have_run=True)),
    )

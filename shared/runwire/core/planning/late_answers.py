"""Tells a client that its answer has come after another one, which decided otherwise."""

from runwire.agui.approvals import AnswerProblem
from runwire.agui.input import Answer
from runwire.core.summarizing import answers_taken, decision_on
from runwire.core.thread import Thread

_DECIDED = {
    "approve": "approved",
    "edit": "approved with changes",
    "reject": "rejected",
    "respond": "given a reply",
    "answer": "answered",
    "cancel": "cancelled",
}
_NO_LONGER_ASKED = AnswerProblem(
    "already_answered", "The thread has gone on without an answer, so this one does not count."
)


def late_answers(thread: Thread, answers: list[Answer]) -> dict[str, AnswerProblem]:
    """By the id of the interrupt. A repeat of the answer that counted is no problem."""
    problems, open_ids = {}, {interrupt.id for interrupt in thread.state.interrupts}
    for answer in answers:
        # One that a rollback has opened again can have a suffix.
        if any(f"{one}-".startswith(f"{answer.interrupt_id}-") for one in open_ids):
            continue
        if decided := decision_on(thread, answer.interrupt_id):
            run, decision = decided
            if all(answer != taken for _, taken in answers_taken(run)):
                how = "at its deadline" if run.accepted.is_deadline else "by an earlier answer"
                message = f"It had been {_DECIDED[decision]} {how}, so this answer does not count."
                problems[answer.interrupt_id] = AnswerProblem("already_answered", message)
        elif any(one.id == answer.interrupt_id for r in thread.runs for one in r.after.interrupts):
            problems[answer.interrupt_id] = _NO_LONGER_ASKED
    return problems

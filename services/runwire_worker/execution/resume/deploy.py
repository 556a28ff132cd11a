"""The rules for going on with a thread whose graph may have changed since it asked its questions.

| The graph now                      | What happens                                             |
|------------------------------------|----------------------------------------------------------|
| Has the same code and gates        | It gets the answers at once                              |
| May ask something else             | It is continued first, to see what it asks now           |
| Has other code, and a tool's own question was declined | That call is refused                 |
| Has other code, and a node's question was cancelled    | The whole step counts as cancelled   |

`binding.py` then matches the answers to what the graph asks.
"""

import dataclasses
from dataclasses import dataclass

from runwire.agui.approvals import AnswerProblem, CheckedAnswers, by_source, origin
from runwire.agui.messages import Interrupt
from runwire.agui.view import View
from runwire.core.records import CheckpointPosition
from runwire_worker.execution.resume.binding import (
    answered_questions,
    call_rules,
    cancels_a_node,
    declined_calls,
    only_cancels,
)
from runwire_worker.graphs.interface import GraphShape, Permissions

STEP_GONE = AnswerProblem(
    "step_gone",
    "The agent has changed, and no longer has the step that asked. Send a new message.",
)
QUESTION_GONE = AnswerProblem(
    "question_gone", "The agent has changed, and went on without asking this again."
)
_STEP_CANCELLED = AnswerProblem(
    "step_cancelled", "The agent has changed, and another question of this step was cancelled."
)


@dataclass(frozen=True)
class Resumption:
    """How a run goes on from the interrupts that its thread waits at."""

    answers: CheckedAnswers
    """The answers that the graph may be given."""
    permissions: Permissions
    may_ask_otherwise: bool
    """The graph may now ask something else than what people have answered."""
    may_continue: bool
    """The graph may be continued with no answers, to learn what it asks.

    It may not if its step was cancelled: a node that no longer asks would run to its end.
    """
    refused: dict[str, AnswerProblem]
    """The answers that take no effect, by the id of their interrupt."""
    must_ask_again: list[Interrupt]
    """The questions whose answers take effect only if the changed graph asks them again."""


def plan_resumption(
    interrupts: list[Interrupt],
    answers: CheckedAnswers,
    position: CheckpointPosition,
    shape: GraphShape,
    view: View,
) -> Resumption:
    """`position` is where the graph stopped, and `shape` describes the graph that is to go on."""
    deployed = position.fingerprint not in (None, shape.fingerprint)
    if deployed:
        calls = [*answers.calls, *declined_calls(interrupts, answers, view)]
        answers = dataclasses.replace(answers, calls=calls)
    rules = call_rules(view, answers.calls, shape.gates if deployed else {})
    permissions = Permissions(rules, answers.values.keys(), deployed)
    refused = {}
    if deployed and cancels_a_node(interrupts, answers, view):
        answered = (i for i in interrupts if origin(i).source not in answers.dismissed)
        refused = {interrupt.id: _STEP_CANCELLED for interrupt in answered}
        refusals = [call for call in answers.calls if call.value["type"] != "approve"]
        answers = CheckedAnswers(calls=refusals, dismissed=set(by_source(interrupts)))
        may_continue = False
    else:
        may_continue = not only_cancels(interrupts, answers)
    return Resumption(
        answers,
        permissions,
        may_ask_otherwise=deployed or _gates_may_differ(interrupts, position, shape),
        may_continue=may_continue,
        refused=refused,
        must_ask_again=answered_questions(interrupts, answers) if deployed else [],
    )


def _gates_may_differ(
    interrupts: list[Interrupt], position: CheckpointPosition, shape: GraphShape
) -> bool:
    """Whether the same code may list other gated calls than those in these interrupts."""
    gated = {origin(i).source for i in interrupts if origin(i).kind != "question"}
    if any(decision.source in gated for decision in position.decisions):
        return True  # Only a part of its request was shown.
    return bool(gated) and (position.fingerprint is None or shape.gates_vary)

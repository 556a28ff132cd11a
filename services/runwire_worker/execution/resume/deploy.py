"""The rules for going on with a thread whose graph may have changed since it asked its questions.

| The graph now                      | What happens                                             |
|------------------------------------|----------------------------------------------------------|
| Has the same code and gates        | It gets the answers at once                              |
| May ask something else             | It is continued first, to see what it asks now           |
| Has other code, and a tool's own question was declined | That call is refused                 |
| Has other code, and a node's question was cancelled    | The whole step counts as cancelled   |
| Has other code in a node whose question got a no       | The same                             |
| Lacks a node of the step, and an answer cancels        | The same                             |
| Lacks a node of the step otherwise | The run is refused, and the questions stay open          |
| Has other code in a node that failed or was stopped after a no | A retry is refused           |

`binding.py` then matches the answers to what the graph asks.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from runwire.agui.approvals import AnswerProblem, CheckedAnswers, by_source, origin
from runwire.agui.messages import Interrupt
from runwire.agui.view import View
from runwire.core.records import CheckpointPosition
from runwire.errors import quote
from runwire_worker.execution.resume.binding import (
    answered_questions,
    call_rules,
    cancels_a_node,
    declined_calls,
    declined_nodes,
    only_cancels,
)
from runwire_worker.graphs.interface import GraphShape, Permissions, StepChanges

QUESTION_GONE = AnswerProblem(
    "question_gone", "The agent has changed, and went on without asking this again."
)
_STEP_CANCELLED = AnswerProblem(
    "step_cancelled", "The agent has changed, and another question of this step was cancelled."
)
_NODE_CHANGED = AnswerProblem(
    "node_changed", "The node that asked has changed, so a no cancels it, and it does not run."
)
_DECLINED_AND_CHANGED = (
    "The node that got a no has changed since, and could run without it."
    " Roll back and retry, or send a new message"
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
    repeats_gates: bool = False
    """An agent has lost the node that asked for approvals. It goes on from its model's reply."""
    refusal: str | None = None
    """Why the run must not begin."""


def is_deployed(position: CheckpointPosition, shape: GraphShape) -> bool:
    """Whether the graph has other code than the one that wrote a checkpoint."""
    return position.fingerprint not in (None, shape.fingerprint)


def plan_resumption(
    interrupts: list[Interrupt],
    answers: CheckedAnswers,
    position: CheckpointPosition,
    shape: GraphShape,
    view: View,
    changes: StepChanges,
) -> Resumption:
    """`position` is where the graph stopped, and `shape` describes the graph that is to go on."""
    if deployed := is_deployed(position, shape):
        calls = [*answers.calls, *declined_calls(interrupts, answers, view)]
        answers = dataclasses.replace(answers, calls=calls)
    rules = call_rules(view, answers.calls, shape.gates if deployed else {})
    permissions = Permissions(rules, answers.values.keys(), deployed)
    repeats_gates = lost_its_gates(interrupts, shape, view, changes)
    lacks_step = changes.gone_nodes or (changes.has_no_step and interrupts)
    is_gone, changed = bool(lacks_step) and not repeats_gates, set[str]()
    if deployed and changes.asking_code is not None and not is_gone:
        unchanged = dict(changes.asking_code.items() & position.asking_code.items())
        changed = declined_nodes(interrupts, answers, view) - unchanged.keys()
    cancels = answers.has_cancellation or answers.dismissed
    refused, may_continue = {}, not only_cancels(interrupts, answers)
    if changed or (is_gone and cancels) or (deployed and cancels_a_node(interrupts, answers, view)):
        refused = {
            interrupt.id: _NODE_CHANGED if origin(interrupt).source in changed else _STEP_CANCELLED
            for interrupt in interrupts
            if origin(interrupt).source not in answers.dismissed
        }
        refusals = [call for call in answers.calls if call.value["type"] != "approve"]
        answers = CheckedAnswers(calls=refusals, dismissed=set(by_source(interrupts)))
        may_continue = False
    refusal = None
    if is_gone and not cancels:
        refusal = step_gone(changes.gone_nodes, waits=bool(interrupts))
    elif deployed and position.retry and changes.asking_code is not None:
        is_unchanged = position.retry.declined.items() <= changes.asking_code.items()
        refusal = None if is_unchanged else _DECLINED_AND_CHANGED
    return Resumption(
        answers,
        permissions,
        may_ask_otherwise=deployed or _gates_may_differ(interrupts, position, shape),
        may_continue=may_continue,
        refused=refused,
        must_ask_again=answered_questions(interrupts, answers) if deployed else [],
        repeats_gates=repeats_gates,
        refusal=refusal,
    )


def lost_its_gates(
    interrupts: list[Interrupt], shape: GraphShape, view: View, changes: StepChanges
) -> bool:
    """Whether an agent waits for approvals, and no longer has the node that asked for them."""
    are_approvals = bool(interrupts) and all(origin(i).kind != "question" for i in interrupts)
    return (
        changes.has_no_step and are_approvals and shape.has_model_node and bool(view.pending_calls)
    )


def step_gone(gone_nodes: Sequence[str], *, waits: bool) -> str:
    nodes = " and ".join(map(quote, gone_nodes[:3]))
    lacks = f"The agent has changed, and no longer has the {f'node {nodes}' if nodes else 'step'}"
    if waits:
        return (
            f"{lacks} that this thread waits at. The question stays open: roll back, or cancel it"
        )
    return f"{lacks} that this thread stopped at. Roll back and retry, or send a new message"


def _gates_may_differ(
    interrupts: list[Interrupt], position: CheckpointPosition, shape: GraphShape
) -> bool:
    """Whether the same code may list other gated calls than those in these interrupts."""
    gated = {origin(i).source for i in interrupts if origin(i).kind != "question"}
    if any(decision.source in gated for decision in position.decisions):
        return True  # Only a part of its request was shown.
    return bool(gated) and (position.fingerprint is None or shape.gates_vary)

"""How the graph is invoked next."""

import itertools

import pytest

from runwire.agui.approvals import CheckedAnswers
from runwire_worker.execution.resume.invocations import (
    Continue,
    Dismissed,
    Done,
    SendAnswers,
    SendMessages,
    Stage,
    next_invocation,
    stage_after_takeover,
)
from runwire_worker.graphs.interface import GraphState
from runwire_worker.graphs.parts import GraphHistory
from tests.support.thread_logs import question

A, B = question("a"), question("b")
ANSWERS = CheckedAnswers(values={"a": "yes"})
CANCELLED = CheckedAnswers(dismissed={"a"})


@pytest.mark.parametrize(
    ("stage", "waiting", "answers", "has_messages", "expected"),
    [
        (Stage.MESSAGES_DUE, [], CheckedAnswers(), True, SendMessages()),
        (Stage.FINISHED, [], CheckedAnswers(), True, Done([])),
        (Stage.FINISHED, [A], CANCELLED, True, Done([A])),
        (Stage.UNKNOWN, [], ANSWERS, False, Continue()),
        (Stage.ANSWERS_DUE, [A, B], ANSWERS, True, SendAnswers({"a": "yes"})),
        # The answer was used before a takeover, so it must not answer the next question.
        (Stage.ANSWERS_DUE, [B], ANSWERS, False, Done([B])),
        (Stage.ANSWERS_DUE, [], ANSWERS, False, Done([])),
        (Stage.ANSWERED, [A], ANSWERS, False, Done([A])),
        (Stage.ANSWERED, [B], ANSWERS, True, Done([B])),
        (Stage.ANSWERED, [], ANSWERS, True, SendMessages(after_answers=True)),
        (Stage.ANSWERS_DUE, [A], CANCELLED, False, Dismissed()),
        (Stage.ANSWERS_DUE, [A, B], CANCELLED, False, Done([A, B])),
        (
            Stage.ANSWERS_DUE,
            [A],
            CANCELLED,
            True,
            SendMessages(after_answers=True, seal_first=True),
        ),
    ],
)
def test_the_next_invocation(stage, waiting, answers, has_messages, expected):
    assert next_invocation(stage, waiting, answers, has_messages) == expected


def test_no_graph_is_invoked_twice_in_the_same_way():
    waits = ([], [A], [B], [A, B])
    for first, answers, has_messages in itertools.product(
        Stage, (ANSWERS, CANCELLED), (False, True)
    ):
        for results in itertools.product(waits, repeat=4):
            stage, taken = first, []
            for waiting in results:
                step = next_invocation(stage, waiting, answers, has_messages)
                if isinstance(step, Done | Dismissed):
                    break
                stage, taken = step.then, [*taken, type(step)]
            assert isinstance(step, Done | Dismissed) and len(set(taken)) == len(taken)


@pytest.mark.parametrize(
    ("invocation", "before_model", "pauses", "expected"),
    [
        ("messages", True, True, Stage.MESSAGES_DUE),
        ("run", True, True, Stage.ANSWERED),
        ("run", True, False, Stage.UNKNOWN),
        ("run", False, True, Stage.UNKNOWN),
        (None, False, False, Stage.UNKNOWN),
    ],
)
def test_the_stage_after_a_takeover(invocation, before_model, pauses, expected):
    state = GraphState({}, GraphHistory([], []), invocation, before_model)
    assert stage_after_takeover(state, "messages", pauses) is expected

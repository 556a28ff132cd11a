"""How a run goes on when the graph may have changed since it asked."""

from types import SimpleNamespace

import pytest

from runwire.agui.approvals import check_answers
from runwire.agui.input import Answer
from runwire.agui.view import View
from runwire.core.records import CheckpointPosition
from runwire_worker.execution.resume.deploy import plan_resumption
from tests.support.thread_logs import question

QUESTIONS = [question("a"), question("b")]


def resumption(deployed, **statuses):
    resume = [Answer(interrupt_id=i, status=status, payload=1) for i, status in statuses.items()]
    shape = SimpleNamespace(fingerprint="new" if deployed else "old", gates={}, gates_vary=False)
    position = CheckpointPosition(fingerprint="old")
    return plan_resumption(QUESTIONS, check_answers(QUESTIONS, resume), position, shape, View())


def test_the_same_code_gets_its_answers_at_once():
    plan = resumption(False, a="resolved", b="cancelled")
    assert (plan.may_ask_otherwise, plan.refused, plan.must_ask_again) == (False, {}, [])
    assert plan.answers.values == {"a": 1}


def test_other_code_must_ask_again():
    plan = resumption(True, a="resolved", b="resolved")
    assert plan.may_ask_otherwise and plan.may_continue and plan.must_ask_again == QUESTIONS


def test_under_other_code_one_cancellation_cancels_the_whole_step():
    plan = resumption(True, a="resolved", b="cancelled")
    assert (plan.may_continue, plan.answers.values) == (False, {})
    assert {key: problem.code for key, problem in plan.refused.items()} == {"a": "step_cancelled"}


@pytest.mark.parametrize("deployed", [False, True])
def test_a_step_whose_questions_are_all_cancelled_is_never_continued(deployed):
    assert not resumption(deployed, a="cancelled", b="cancelled").may_continue

"""How a run goes on when the graph may have changed since it asked."""

from types import SimpleNamespace

import pytest

from runwire.agui.approvals import check_answers
from runwire.agui.input import Answer
from runwire.agui.view import View
from runwire.core.records import CheckpointPosition
from runwire_worker.execution.resume.deploy import plan_resumption
from runwire_worker.graphs.interface import StepChanges
from tests.support.thread_logs import question

QUESTIONS = [question("a"), question("b")]
SAME_STEP = StepChanges(asking_code={"a": "1", "b": "2"})
NOES = [False, {"approved": False}, {"type": "reject"}, {"decisions": [{"type": "reject"}]}]


def resumption(deployed, changes=SAME_STEP, payload=1, **statuses):
    resume = [Answer(interrupt_id=i, status=s, payload=payload) for i, s in statuses.items()]
    shape = SimpleNamespace(fingerprint="new" if deployed else "old", gates={}, gates_vary=False)
    position = CheckpointPosition(fingerprint="old", asking_code=SAME_STEP.asking_code)
    answers = check_answers(QUESTIONS, resume)
    return plan_resumption(QUESTIONS, answers, position, shape, View(), changes)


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


@pytest.mark.parametrize("payload", [*NOES, True, 0, "no", {"approved": True}])
@pytest.mark.parametrize("code", [{"a": "1", "b": "2"}, {"a": "other", "b": "2"}, {"b": "2"}])
def test_a_no_cancels_a_node_whose_code_has_changed_or_cannot_be_seen(payload, code):
    plan = resumption(True, StepChanges(asking_code=code), payload, a="resolved", b="resolved")
    cancels = any(payload is no for no in NOES) and code.get("a") != "1"
    codes = {key: problem.code for key, problem in plan.refused.items()}
    assert codes == ({"a": "node_changed", "b": "step_cancelled"} if cancels else {})
    assert plan.may_continue is not cancels


@pytest.mark.parametrize("payload", [True, False])
def test_only_a_cancellation_closes_a_question_whose_node_is_gone(payload):
    gone = StepChanges(gone_nodes=["review"], asking_code={})
    assert "'review'" in resumption(True, gone, payload, a="resolved", b="resolved").refusal
    plan = resumption(True, gone, payload, a="cancelled", b="resolved")
    assert (plan.refusal, plan.may_continue) == (None, False)

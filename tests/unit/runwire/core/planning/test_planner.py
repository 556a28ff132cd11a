"""What a graph input, a command or a state update means for its thread."""

import pytest

from runwire.core.planning.planner import plan_run
from runwire.core.planning.plans import AnswerInterrupts, Refuse, RunAsSent, Show, UpdateState
from runwire.core.requests import GraphCommand, GraphInput, StateUpdate
from tests.support.thread_logs import Log, question, reply, user

FIRST, SECOND = "a" * 32, "b" * 32


def plan_for(request, *interrupts):
    log = Log().play("1", *reply("a1"), messages=[user("u1")], interrupts=map(question, interrupts))
    thread = log.accept("new", request=request).thread
    return plan_run(thread, thread.by_id["new"])


@pytest.mark.parametrize(
    ("request_", "interrupts", "kind"),
    [
        (GraphInput(input={}), [], RunAsSent),
        (GraphInput(), [], RunAsSent),
        (GraphCommand(resume="yes"), [FIRST], AnswerInterrupts),
        (GraphCommand(resume={FIRST: "yes"}), [FIRST, SECOND], AnswerInterrupts),
        (GraphCommand(resume="yes"), [FIRST, SECOND], Refuse),
        (GraphCommand(resume={SECOND: "yes"}), [FIRST], Refuse),
        (GraphCommand(goto="__end__"), [FIRST], Show),
        (GraphCommand(goto="node"), [FIRST], RunAsSent),
        (StateUpdate(supersteps=[]), [FIRST], UpdateState),
    ],
)
def test_the_kind_of_plan(request_, interrupts, kind):
    assert type(plan_for(request_, *interrupts)) is kind


def test_new_input_drops_the_step_that_waits():
    assert plan_for(GraphInput(input={}), FIRST).position.needs_seal
    assert not plan_for(GraphInput(), FIRST).position.needs_seal


@pytest.mark.parametrize(
    ("checkpoint", "forks"),
    [
        ({}, False),
        ({"checkpoint_id": "after-1"}, False),
        ({"checkpoint_id": "older"}, True),
        ({"checkpoint_ns": "inner:1"}, True),
    ],
)
def test_only_another_checkpoint_than_the_last_is_a_fork(checkpoint, forks):
    assert plan_for(GraphInput(checkpoint=checkpoint)).forks is forks

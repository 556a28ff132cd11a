"""Which calls may start."""

import pytest

from runwire.core.records import CallStarted
from runwire_worker.graphs.interface import CallRule
from runwire_worker.graphs.langgraph.call_gate import (
    AskAgain,
    CallGate,
    LacksApprover,
    RecordFirst,
    ToolCall,
    refusal_for,
)

REJECTED = CallRule("c", "send", {"to": "a"}, "no")
EDITED = CallRule("c", "send", {"to": "b"}, None)
WITH_NO_ID = CallRule(None, "send", {"to": "a"}, "no")


@pytest.mark.parametrize(
    ("rules", "call_id", "tool", "to", "refusal"),
    [
        ([REJECTED], "c", "send", "a", "no"),
        ([REJECTED], "c", "send", "changed by a middleware", "no"),
        ([REJECTED], "other", "send", "a", None),
        ([REJECTED], "c", "other", "a", None),
        ([REJECTED, EDITED], "c", "send", "b", None),
        ([WITH_NO_ID], "any", "send", "a", "no"),
        ([WITH_NO_ID], "any", "send", "b", None),
    ],
)
def test_the_refusal_of_a_call(rules, call_id, tool, to, refusal):
    assert refusal_for(rules, call_id, tool, {"to": to}) == refusal


def test_a_new_call_with_an_old_id_is_not_refused():
    gate = CallGate([REJECTED])
    assert gate.refusal("send", "c", {"to": "a"}) == "no"
    gate.note_reply([("c", "send")])
    assert gate.refusal("send", "c", {"to": "a"}) is None


CALL = ToolCall("c", "send", {"to": "a"})


def approval(name, **more):
    return CallRule("c", "send", {"to": "a"}, None, name, **more)


def test_an_approval_is_used_up_by_a_start_and_given_back_by_a_pause():
    gate = CallGate([approval("first")])
    start = gate.decide(CALL)
    gate.note_pause(start.call)
    assert gate.decide(CALL) == start == RecordFirst(start.call, "first")
    assert isinstance(gate.decide(CALL), AskAgain)
    stored = [CallStarted(run="r", at=0, call=start.call, approval="first")]
    assert isinstance(CallGate([], stored).decide(CALL), AskAgain)
    assert CallGate([approval("second")], stored).decide(CALL).approval == "second"


def test_a_listed_tool_needs_an_approvers_approval_of_these_arguments():
    def verdict(rules, call=CALL):
        return CallGate(rules, needs_approver=["send"]).decide(call)

    theirs = [approval("a", by_approver=True)]
    assert isinstance(verdict(theirs), RecordFirst)
    changed = ToolCall("c", "send", {"to": "b"})
    assert verdict([]) == verdict([approval("a")]) == verdict(theirs, changed) == LacksApprover()


def test_a_node_may_invoke_a_marked_tool_twice_but_not_be_repeated():
    gate, call = CallGate([]), ToolCall(None, "refund", {}, "task", at_most_once=True)
    assert gate.decide(call).call != gate.decide(call).call
    gate.begin()
    assert isinstance(gate.decide(call), AskAgain)

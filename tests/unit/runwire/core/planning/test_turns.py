"""What a run's input means."""

import pytest

from runwire.agui import events as ev
from runwire.agui.input import Answer
from runwire.agui.messages import Message
from runwire.core.planning.planner import plan_run
from runwire.core.planning.plans import GraphPlan, Show
from runwire.core.requests import SeenMessage
from tests.support.thread_logs import Log, question, reply, user


def two_turns():
    log = Log().play("1", *reply("a1"), messages=[user("u1")])
    return log.play("2", *reply("a2"), messages=[user("u2")])


def waiting():
    return Log().play("1", *reply("a1"), messages=[user("u1")], interrupts=[question("q")])


def planned(log, **request):
    thread = log.accept("new", **request).thread
    plan = plan_run(thread, thread.by_id["new"])
    return plan, thread.view_before(thread.by_id["new"]).apply_all(plan.opening)


YES = [Answer(interrupt_id="q", status="resolved", payload="yes")]
STRAY_RESULT = Message(id="t", role="tool", tool_call_id="unknown", content="")


@pytest.mark.parametrize(
    ("log", "given", "runs", "start", "missing", "shown"),
    [
        (Log, {"messages": [user("u1")]}, True, None, "u1", "u1"),
        (two_turns, {"messages": [user("u3")]}, True, "after-2", "u3", "u1 a1 u2 a2 u3"),
        (two_turns, {}, False, "after-2", "", "u1 a1 u2 a2"),
        (two_turns, {"messages": [STRAY_RESULT]}, False, "after-2", "", "u1 a1 u2 a2"),
        (two_turns, {"messages": [user("u2")]}, True, "after-1", "u2", "u1 a1 u2"),
        (two_turns, {"messages": [user("u1", "edited")]}, True, None, "u1", "u1"),
        (waiting, {"resume": YES}, True, "after-1", "", "u1 a1"),
        (waiting, {"messages": [user("u2")]}, False, "after-1", "u2", "u1 a1 u2"),
        (waiting, {"messages": [user("u2")], "resume": YES}, True, "after-1", "u2", "u1 a1 u2"),
    ],
)
def test_the_plan_for_an_input(log, given, runs, start, missing, shown):
    plan, view = planned(log(), **given)
    assert (isinstance(plan, GraphPlan), plan.position.checkpoint_id) == (runs, start)
    assert plan.position.missing_messages == missing.split()
    assert [message.id for message in view.messages] == shown.split()


def test_a_text_that_a_message_had_before_comes_from_a_stale_tab():
    log = two_turns().play("3", *reply("a3"), messages=[user("u2", "edited")])
    assert isinstance(planned(log, messages=[user("u2")])[0], Show)


@pytest.mark.parametrize(("whole", "expected"), [(True, 50), (False, 100)])
def test_a_client_that_left_in_mid_run_cannot_undo_what_the_run_wrote(whole, expected):
    wrote = ev.StateDelta(delta=[{"op": "add", "path": "/progress", "value": 100}])
    log = Log().play("1", *reply("a1"), wrote, messages=[user("u1")])
    _, view = planned(log, seen=SeenMessage(id="a1", whole=whole), state={"progress": 50, "x": 1})
    assert view.state == {"progress": expected, "x": 1}

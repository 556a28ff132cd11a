"""Whose run an answer is."""

import pytest
from msgspec.structs import replace

from runwire.core.requests import GraphCommand, GraphInput, Turn
from runwire_edge.access.caller import Caller
from runwire_edge.runs.answering import with_sender
from tests.support.thread_logs import Log, question, user

ANSWER = GraphCommand(resume="yes")


def as_asked_user(sent, thread, *, has_project_auth, **how):
    caller = Caller(sent.identity, sent.admin, **how)
    return with_sender(sent, thread, caller, has_project_auth=has_project_auth)


def sent_by(name, request, **more):
    return replace(Log().accept("new", request=request, user=name).thread.runs[0].accepted, **more)


@pytest.mark.parametrize(
    ("sent", "runs_as", "approver"),
    [
        (sent_by("root", ANSWER, admin=True), "ann", "root"),
        (sent_by("root", Turn(), admin=True), "ann", "root"),
        (sent_by("root", GraphInput(input={}), admin=True), "root", None),
        (sent_by("root", ANSWER, admin=True, by_project=True), "root", None),
        (sent_by("bob", ANSWER), "bob", None),
    ],
)
def test_only_an_admin_by_runwires_own_tokens_goes_on_as_the_user(sent, runs_as, approver):
    thread = Log().play("a", interrupts=[question("q")], messages=[user("u")], user="ann").thread
    record = as_asked_user(sent, thread, has_project_auth=False)
    assert (record.identity.sub, record.approver) == (runs_as, approver)
    assert record.admin is (sent.admin and approver is None)


def test_an_answer_that_waits_behind_several_runs_is_never_an_admins():
    thread = Log().add(sent_by("root", Turn(), admin=True)).accept("b", user="ann").thread
    assert (
        as_asked_user(
            sent_by("root", ANSWER, admin=True), thread, has_project_auth=False
        ).identity.sub
        == "ann"
    )


@pytest.mark.parametrize(
    ("name", "admin", "how", "approves"),
    [
        ("bea", False, {"is_approver": True}, True),
        ("root", True, {}, True),
        ("bob", False, {}, False),
        ("ann", True, {"is_approver": True}, False),
        ("root", True, {"from_graph": True}, False),
    ],
)
def test_nobody_approves_for_themselves_and_no_graph_does(name, admin, how, approves):
    thread = Log().play("a", interrupts=[question("q")], messages=[user("u")], user="ann").thread
    sent = sent_by(name, ANSWER, admin=admin, needs_approver=["send"])
    assert as_asked_user(sent, thread, has_project_auth=False, **how).approves is approves

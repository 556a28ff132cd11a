"""What an admin approves runs with the rights of the user who was asked."""

import pytest

from tests.support.access import with_token
from tests.support.guarded import ADMIN_KEY, STARTERS, OverAgui, OverLangGraph, ok, signed_in

pytestmark = pytest.mark.parametrize("project", ["tokens", "all"])


def who_ran(seen):
    options = seen["configurable"]
    return (
        options["langgraph_auth_user_id"],
        options["user_id"],
        options.get("x-org"),
        seen["permissions"],
    )


@pytest.mark.parametrize("starter", STARTERS)
async def test_an_answer_goes_on_as_the_user_and_records_the_approver(deployment, starter):
    ann = starter(signed_in(deployment, "ann"), "echo")
    await ann.run("ask", headers={"X-Org": "anns"})
    admin = ann.for_user(with_token(deployment, ADMIN_KEY))
    admin.stack.headers["X-Org"] = "admins"
    assert await admin.answer("yes") == 200
    assert who_ran((await ann.values())["seen"]) == ("ann", "ann", "anns", [])
    assert [run.get("approver") for run in (await ann.thread.get())["runs"]] == [None, "key:ops"]
    assert (await ok(ann.stack, "GET", f"{ann.path}/runs"))[0]["approver"] == "key:ops"


async def test_an_admins_refused_answer_in_between_changes_nothing(deployment):
    ann = OverAgui(signed_in(deployment, "ann"), "echo")
    await ann.run("ask")
    admin = ann.for_user(with_token(deployment, ADMIN_KEY))
    await admin.run(fields={"resume": [{"interruptId": "other", "status": "resolved"}]})
    await admin.answer("yes")
    assert who_ran((await ann.values())["seen"])[0] == "ann"


@pytest.mark.parametrize("starter", [OverAgui, OverLangGraph])
async def test_a_retry_is_the_users_too_and_a_new_message_is_the_admins(deployment, starter):
    ann = starter(signed_in(deployment, "ann"), "echo")
    await ann.run("fail")
    admin = ann.for_user(with_token(deployment, ADMIN_KEY))
    retry = {"runwire": {"retry": True}} if starter is OverAgui else {}
    assert who_ran(await admin.seen(None, context={"mended": True}, **retry))[0] == "ann"
    assert who_ran(await admin.seen("hi"))[0] == "key:ops"

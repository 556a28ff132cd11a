"""No user poses as another through `user_id`, and a gateway's header wins over the body."""

import pytest

from tests.support.access import with_token
from tests.support.guarded import (
    ADMIN_KEY,
    KEY,
    STARTERS,
    OverAgui,
    OverLangGraph,
    ok,
    send,
    signed_in,
)
from tests.support.sdk import saying

ANN = {"user_id": "ann"}
WAYS = [
    {"context": ANN},
    {"config": ANN},
    {"config": {"configurable": ANN}},
    {"config": {"metadata": ANN}},
    {"config": {"configurable": ANN}, "context": {"user_id": "bob"}},
    {"headers": ANN},
]
pytestmark = pytest.mark.parametrize("project", ["tokens", "all"])


def user_ids(seen):
    return {seen["configurable"]["user_id"], seen["context"]["user_id"], *seen["metadata"].values()}


@pytest.mark.parametrize("starter", STARTERS)
async def test_a_user_sends_only_their_own(deployment, starter):
    bob = starter(signed_in(deployment, "bob"), "echo")
    assert [await bob.run("hi", **way) for way in WAYS] == [403] * len(WAYS)
    assert (await send(bob.stack, "GET", bob.path)).status == 404
    assert (
        user_ids(await bob.seen())
        == user_ids(await bob.seen(context={"user_id": "bob"}))
        == {"bob"}
    )


@pytest.mark.parametrize("starter", [OverAgui, OverLangGraph])
@pytest.mark.parametrize("key", [KEY, ADMIN_KEY])
async def test_a_service_names_its_user_and_the_answer_keeps_it(deployment, starter, key):
    service = starter(with_token(deployment, key), "echo")
    await service.run("ask", context=ANN)
    assert await service.answer("yes") == 200
    assert user_ids((await service.values())["seen"]) == {"ann"}


async def test_the_owners_answer_does_not_inherit_the_id_that_an_admin_set(deployment):
    bob = OverLangGraph(signed_in(deployment, "bob"), "echo")
    await bob.run("hi")
    await bob.for_user(with_token(deployment, ADMIN_KEY)).run("ask", context=ANN)
    await bob.answer("yes")
    seen = (await bob.values())["seen"]
    assert (user_ids(seen), seen["permissions"]) == ({"bob"}, [])


async def test_metadata_and_an_alias_do_not_bring_it_either(deployment):
    bob = signed_in(deployment, "bob")
    forged = ANN | {"langgraph_auth_user_id": "ann"}
    thread = await ok(bob, "POST", "/threads", {"metadata": forged})
    assert user_ids(await OverLangGraph(bob, "echo", thread["thread_id"]).seen(metadata=ANN)) == {
        "bob"
    }
    assert await OverLangGraph(bob, "typed").seen(context={"userId": "ann"}) == "bob"


async def test_a_batch_with_one_forged_id_starts_nothing(deployment):
    carol = signed_in(deployment, "carol")
    run = {"assistant_id": "echo", "input": saying("hi"), "on_completion": "keep"}
    assert (await send(carol, "POST", "/runs/batch", [run, run | {"context": ANN}])).status == 403
    assert await ok(carol, "POST", "/threads/count") == 0


async def test_in_an_assistant_it_is_replaced(deployment, project):
    bob = signed_in(deployment, "bob")
    keeper = with_token(deployment, ADMIN_KEY) if project == "tokens" else bob
    assistant = await ok(keeper, "POST", "/assistants", {"graph_id": "echo", "context": ANN})
    seen = await OverLangGraph(bob, "echo").seen(assistant_id=assistant["assistant_id"])
    assert user_ids(seen) == {"bob"}


@pytest.mark.parametrize("starter", STARTERS)
async def test_a_header_wins_and_no_pattern_passes_on_a_credential(deployment, starter):
    headers = {"X-Org": "gateway", "X-API-Key": "secret", "Cookie": "secret"}
    bob = starter(signed_in(deployment, "bob"), "echo")
    seen = await bob.seen(headers=headers, context={"x-org": "body"})
    assert seen["configurable"]["x-org"] == seen["context"]["x-org"] == "gateway"
    assert "secret" not in str(seen) + str(await ok(bob.stack, "GET", f"{bob.path}/history"))


async def test_a_jwt_cannot_pose_as_an_api_key(deployment, project):
    await OverAgui(with_token(deployment, KEY), "echo").run("hi")
    poser = OverAgui(signed_in(deployment, "key:ci"), "echo")
    assert await poser.run("hi", context=ANN) == (401 if project == "tokens" else 403)

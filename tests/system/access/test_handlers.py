"""What a project's handlers are asked, and what their answers and changes do."""

import uuid

import pytest
from langgraph_sdk import Auth

from tests.support.guarded import STARTERS, OverAgui, OverLangGraph, ok, send, signed_in
from tests.support.ledger import Ledger
from tests.support.sdk import saying, sdk_for

KWARGS = {"input", "command", "config", "context", "stream_mode", "interrupt_before", "webhook"}
KWARGS |= {"interrupt_after", "feedback_keys", "temporary", "subgraphs", "resumable"}
KWARGS |= {"checkpoint_during", "durability"}


@pytest.fixture
def project():
    return "all"


@pytest.mark.parametrize("starter", STARTERS)
async def test_an_answer_over_any_api_shows_as_a_command(deployment, starter):
    clerk, ann = (starter(signed_in(deployment, name), "echo") for name in ("clerk", "ann"))
    for user, status in ((clerk, 403), (ann, 200)):
        assert await user.run("ask") == 200
        assert await user.answer(False) == status
        assert bool((await user.thread.get())["interrupts"]) is (status == 403)


async def test_so_does_going_on_from_a_breakpoint(deployment):
    for name, status in (("clerk", 403), ("ann", 200)):
        user = OverLangGraph(signed_in(deployment, name), "stops")
        assert [await user.run("hi"), await user.run(None)] == [200, status]


@pytest.mark.parametrize("starter", STARTERS)
async def test_what_a_handler_changes_takes_effect(deployment, starter):
    user = starter(signed_in(deployment, "steered"), "echo")
    seen = await user.seen(
        "a secret", headers={"X-Org": "gateway"}, context={"user_id": "account-7"}
    )
    options = seen["configurable"]
    assert (seen["text"], seen["limit"]) == ("redacted", 7)
    assert (options["user_id"], options["x-org"]) == ("account-7", "handler")
    assert "a secret" not in str(await user.thread.get())


async def test_each_handler_gets_the_keys_of_the_sdks_type(deployment):
    async with sdk_for(signed_in(deployment, "watched")) as sdk:
        thread_id = (await sdk.threads.create())["thread_id"]
        await sdk.runs.wait(thread_id, "vault", input=saying("ask"), interrupt_after=["node"])
        await OverAgui(signed_in(deployment, "watched"), "vault", thread_id).answer("yes")
        await sdk.runs.wait(None, "vault", input=saying("hi"))
        await sdk.threads.update(thread_id, metadata={"a": 1})
        await sdk.threads.search()
        assistant_id = (await sdk.assistants.create("vault"))["assistant_id"]
        await sdk.assistants.update(
            (await sdk.assistants.get(assistant_id))["assistant_id"], name="n"
        )
        await sdk.assistants.search()
        await sdk.assistants.delete(assistant_id)
        cron_id = (await sdk.crons.create_for_thread(thread_id, "vault", schedule="0 0 1 1 *"))[
            "cron_id"
        ]
        await sdk.crons.update(cron_id, enabled=False)
        await sdk.crons.search()
        await sdk.crons.delete(cron_id)
        await sdk.store.put_item(["n"], "k", {})
        await sdk.store.get_item(["n"], "k")
        await sdk.store.search_items(["n"])
        await sdk.store.list_namespaces()
        await sdk.store.delete_item(["n"], "k")
        await sdk.threads.delete(thread_id)
    calls = Ledger(deployment.folder, "watched").read()
    first = {call["kind"]: call["value"] for call in reversed(calls)}
    lacking = {}
    for kind, value in first.items():
        words = "runs.create" if kind == "threads.create_run" else kind.replace("_", ".")
        declared = getattr(Auth.types, words.title().replace(".", "")).__annotations__
        lacking |= {kind: keys} if (keys := declared.keys() - value.keys()) else {}
    assert len(first) == 20
    # LangGraph's server leaves these out of such requests too.
    assert lacking == {
        "threads.create": {"ttl"},
        "threads.create_run": {"action"},
        "threads.read": {"run_id"},
        "threads.update": {"action"},
        "threads.delete": {"run_id"},
        "threads.search": {"thread_id"},
        "assistants.update": {"version"},
    }
    asked, answered, stateless = (c["value"] for c in calls if c["kind"] == "threads.create_run")
    assert asked["kwargs"].keys() == answered["kwargs"].keys() == KWARGS
    assert (asked["kwargs"]["input"], asked["kwargs"]["interrupt_after"]) == (
        saying("ask"),
        ["node"],
    )
    assert list(answered["kwargs"]["command"]["resume"].values()) == ["yes"]
    assert (asked["thread_id"], stateless["thread_id"]) == ("UUID", None)


async def test_a_user_may_create_a_thread_that_they_cannot_read(deployment):
    blind, thread_id = signed_in(deployment, "blind"), str(uuid.uuid4())
    created = await ok(blind, "POST", "/threads", {"thread_id": thread_id})
    assert (created["thread_id"], created["metadata"]) == (thread_id, {"owner": "blind"})
    again = {"thread_id": thread_id, "if_exists": "do_nothing"}
    assert (await send(signed_in(deployment, "bob"), "POST", "/threads", again)).status == 409


async def test_metadata_that_a_handler_stamps_on_a_search_filters_it(deployment):
    ann, stamped = signed_in(deployment, "ann"), signed_in(deployment, "stamped")
    for user in (ann, stamped):
        await OverAgui(user, "vault").run("ask")
        await ok(user, "POST", "/assistants", {"graph_id": "vault"})
    listings = [
        await ok(stamped, "POST", "/threads/search"),
        (await ok(stamped, "GET", "/agents/vault/threads"))["threads"],
        await ok(stamped, "POST", "/assistants/search", {"name": "Untitled"}),
    ]
    assert [[one["metadata"]["owner"] for one in listing] for listing in listings] == [
        ["stamped"]
    ] * 3
    assert len((await ok(stamped, "GET", "/inbox"))["waiting"]) == 1


async def test_a_copy_cannot_take_the_id_of_anothers_empty_thread(deployment):
    empty = await ok(ann := signed_in(deployment, "ann"), "POST", "/threads")
    bob = OverAgui(signed_in(deployment, "bob"), "vault")
    await bob.run("hi")
    assert (
        await bob.thread.request("POST", "/copy", json={"threadId": empty["thread_id"]})
    ).status == 409
    assert await ok(ann, "GET", f"/threads/{empty['thread_id']}") == empty


async def test_nor_does_a_later_run_or_an_old_checkpoint_pass_a_breakpoint(deployment):
    clerk = OverLangGraph(signed_in(deployment, "clerk"), "stops")
    assert await clerk.run(None, after_seconds=60) == 403
    await clerk.run("hi")
    stopped = (await ok(clerk.stack, "GET", f"{clerk.path}/state"))["checkpoint_id"]
    await ok(clerk.stack, "POST", f"{clerk.path}/state", {"values": {"seen": 1}, "as_node": "node"})
    assert await clerk.run(None, checkpoint_id=stopped) == 403


async def test_an_answer_keeps_its_config_beside_what_a_handler_adds(deployment):
    user = OverAgui(signed_in(deployment, "tagged"), "echo")
    await user.run("ask", context={"plan": "gold"}, config={"recursion_limit": 77})
    await user.answer("yes")
    seen = (await user.values())["seen"]
    assert (seen["context"]["plan"], seen["context"]["org"], seen["limit"]) == ("gold", "acme", 77)

"""A project's `@auth.on.store` gives a graph the same part of the store as its user's requests."""

import re
import uuid

import pytest

from tests.storage.streams import restore
from tests.support.access import with_token
from tests.support.guarded import ADMIN_KEY, GUARDED, STARTERS, OverLangGraph, ok, send, signed_in
from tests.support.processes import ROOT
from tests.support.projects import write
from tests.support.script import call, script
from tests.support.sdk import API

ALL = GUARDED / "all.json"


@pytest.fixture
def project():
    return "all"


def new_user(stack):
    user = signed_in(stack, name := f"user-{uuid.uuid4().hex[:8]}")
    user.name = name
    return user


async def notes(user, text, agent="notes"):
    return await OverLangGraph(user, agent).seen(text)


async def all_items(stack):
    found = await ok(with_token(stack, ADMIN_KEY), "POST", "/store/items/search", {"limit": 1000})
    return {".".join(item["namespace"]): item for item in found["items"]}


@pytest.mark.parametrize("agent", ["notes", "made"])
@pytest.mark.parametrize("starter", STARTERS[::3])
async def test_a_graph_sees_only_its_users_items_and_no_prefix(deployment, starter, agent):
    ann, bob = new_user(deployment), new_user(deployment)
    assert await starter(ann, agent).seen("put memories.food tea") == [["memories.food", "tea"]]
    assert await starter(bob, agent).seen("search .") == []
    assert await starter(bob, agent).seen(f"search {ann.name}") == []
    item = await ok(ann, "GET", "/store/items?namespace=memories.food&key=note")
    assert (item["namespace"], item["value"]) == ([ann.name, "memories", "food"], {"text": "tea"})
    assert await notes(ann, "list .", agent) == [["memories"]]
    assert await notes(ann, "sync memories.food", agent) == ["memories", "food"]
    assert await notes(ann, "delete memories.food", agent) == []


async def test_an_admins_answer_stays_in_the_users_scope_also_on_a_copy(deployment):
    await notes(new_user(deployment), "put memories tea")
    await (asked := OverLangGraph(ann := new_user(deployment), "notes")).run("ask .")
    copy = await ok(ann, "POST", f"{asked.path}/copy")
    for thread_id in (asked.thread.id, copy["thread_id"]):
        await (
            admin := OverLangGraph(with_token(deployment, ADMIN_KEY), "notes", thread_id)
        ).answer("yes")
        assert (await admin.values())["seen"] == []


async def test_a_graph_in_node_too(deployment):
    ann = new_user(deployment)
    await OverLangGraph(ann, "in_node").run(script(call("memory", key="k", text="tea")))
    assert (await all_items(deployment))[f"{ann.name}.notes"]["value"] == {"text": "tea"}


async def test_a_refusal_holds_only_over_http_and_any_other_error_fails_the_run(deployment):
    closed = signed_in(deployment, "closed")
    assert (await send(closed, "POST", "/store/items/search")).status == 403
    assert await notes(closed, "put memories tea") == [["memories", "tea"]]
    assert "closed.memories" in await all_items(deployment)
    await (broken := OverLangGraph(closed, "notes")).run("put broken tea")
    assert (await ok(closed, "GET", broken.path))["status"] == "error"


async def test_a_global_handler_applies_as_on_langgraphs_server(quick):
    security = (GUARDED / "security.py").read_text().replace("for_all.on.store(own_items)", "")
    config = {
        "graphs": {"notes": f"{GUARDED}/graphs.py:notes"},
        "auth": {"path": "./guards.py:for_all"},
    }
    write(quick.folder, {"guards.py": security, "langgraph.json": config})
    await quick.start(workers=0, edge=(*API, "--project", quick.folder))
    await quick.add_worker(quick.folder)
    ann = with_token(quick, "ann")
    for owner in ("ann", "bob"):
        item = {"namespace": ["n"], "key": owner, "value": {"owner": owner, "text": owner}}
        await ok(ann, "PUT", "/store/items", item)

    async def keys(**search):
        return [
            item["key"] for item in (await ok(ann, "POST", "/store/items/search", search))["items"]
        ]

    assert [await keys(), await keys(filter={"owner": "bob"})] == [["ann"], []]
    assert (await ok(ann, "POST", "/store/namespaces"))["namespaces"] == [["n"]]
    assert len(await notes(ann, "search n")) == 2


@pytest.mark.slow
async def test_items_from_before_are_reported_and_moved_whole(quick):
    flags = (*API, "--project", ALL, "--api-keys", f"ops:{ADMIN_KEY}:admin")
    await quick.start(workers=0, edge=flags)
    unscoped = await quick.add_worker(ALL, "--no-scoped-store")
    ann, bob = with_token(quick, "ann"), with_token(quick, "bob")
    for user, place in (
        (ann, "memories.ann"),
        (bob, "memories.bob"),
        (ann, "shared"),
        (ann, "public"),
    ):
        await notes(user, f"put {place} old")
    await ok(
        bob,
        "PUT",
        "/store/items",
        {"namespace": ["memories", "bob"], "key": "note", "value": {"text": "new"}},
    )
    before = await all_items(quick)
    unscoped.kill()
    worker = await quick.add_worker(ALL)
    assert await notes(ann, "search memories.ann") == []
    await worker.says(r"has items in 'memories.ann'.*runwire scope-store")

    async def scope_store(*options):
        command = quick.keep(quick.runwire("scope-store", ALL, *options))
        return await command.exited(), command.output

    await scope_store("--dry-run")
    assert await all_items(quick) == before
    code, output = await scope_store()
    assert code == 1 and "'shared': 1 item of no known user" in output and "another value" in output
    assert (await scope_store("--namespace", "shared", "--user", "bob"))[0] == 0
    after = await all_items(quick)
    assert set(after) == {
        "ann.memories.ann",
        "bob.memories.bob",
        "memories.bob",
        "bob.shared",
        "public",
    }
    assert after["ann.memories.ann"] == before["memories.ann"] | {
        "namespace": ["ann", "memories", "ann"]
    }
    assert await notes(ann, "search memories") == [["memories.ann", "old"]]
    assert (await scope_store("--user", "bob"))[0] == 2


@pytest.mark.slow
async def test_a_worker_says_so_until_the_items_of_an_earlier_release_are_settled(quick):
    await quick.start(edges=0, workers=0)
    await restore(quick.nats.url, ROOT / "tests/storage/format-2")
    await (await quick.add_worker(ALL)).says("Run `runwire scope-store`")
    report = quick.keep(quick.runwire("scope-store", ALL))
    assert await report.exited() == 1
    for first_label in set(re.findall(r"^'(\w+)", report.output, re.MULTILINE)):
        command = quick.keep(
            quick.runwire("scope-store", ALL, "--namespace", first_label, "--user", "ann")
        )
        assert await command.exited() == 0
    worker = await quick.add_worker(ALL)
    await quick.add_edge(*API, "--project", ALL)
    assert (await ok(with_token(quick, "ann"), "POST", "/store/items/search"))["items"]
    assert "scope-store" not in worker.output

"""A thread's `ttl`, a project's `checkpointer.ttl`, pruning, and `delete_threads`."""

import asyncio
import uuid

import pytest
from langgraph_sdk.errors import APIStatusError

from tests.support import projects
from tests.support.access import SECRET, as_user
from tests.support.disk import files_with
from tests.support.drivers import APPROVAL, DRIVERS
from tests.support.guarded import ok, send, signed_in, start_guarded
from tests.support.jsonrpc import rpc
from tests.support.network import stored_bytes
from tests.support.processes import eventually
from tests.support.script import call, said, script, task
from tests.support.sdk import API, PROTOCOLS, opened, saying, sdk_for, texts

SOON = 0.02
KEEP = {"ttl": SOON, "strategy": "keep_latest"}


async def is_deleted(stack, thread_id):
    async def is_gone():
        return (await send(stack, "GET", f"/threads/{thread_id}")).status == 404

    await eventually(is_gone)


async def is_pruned(sdk, thread_id):
    async def has_one_checkpoint():
        return len(await sdk.threads.get_history(thread_id)) == 1

    await eventually(has_one_checkpoint)


async def prune(sdk, thread_id):
    assert await sdk.threads.prune([thread_id], strategy="keep_latest") == {"pruned_count": 1}


async def test_a_ttl_deletes_a_thread_but_cuts_no_run_short(api, sdk):
    empty, busy = await opened(sdk, api, ttl=SOON), await opened(sdk, api, ttl=0.05)
    later, kept = await opened(sdk, api), await opened(sdk, api, ttl=60)
    run = await busy.post(script(call("wait", gate="g")))
    await later.run("hi"), await kept.run("hi")
    await sdk.threads.update(later.id, metadata={}, ttl=0.06)
    await is_deleted(api, empty.id), await is_deleted(api, later.id)
    busy.ledger.open("g")
    assert (await run).outcome == "success"
    await is_deleted(api, busy.id)
    ttl = (await sdk.threads.get(kept.id, include=["ttl"]))["ttl"]
    assert (ttl["strategy"], ttl["ttl_minutes"]) == ("delete", 60) and ttl["expires_at"]


async def test_the_ttl_of_a_copy_counts_from_the_copying(api, sdk):
    original = await opened(sdk, api, ttl=60)
    await original.run("hi")
    ids = original.id, (await sdk.threads.copy(original.id))["thread_id"]
    first, second = [(await sdk.threads.get(one, include=["ttl"]))["ttl"] for one in ids]
    assert second["ttl_minutes"] == 60 and second["expires_at"] > first["expires_at"]


@pytest.mark.parametrize("ttl", [-1, "soon", {"ttl": 1, "strategy": "shred"}, {"minutes": 1}])
async def test_a_wrong_ttl_is_refused(api, ttl):
    response = await send(api, "POST", "/threads", {"ttl": ttl})
    assert response.status == 422 and "ttl" in response.body["detail"]


@pytest.mark.parametrize("strategy", ["delete", "keep_latest"])
async def test_a_projects_ttl_applies_on_every_api(quick, strategy):
    old = (await quick.start(edge=API)).thread()
    await old.run("before the project had a ttl")
    quick.workers[0].kill()
    declared = {"default_ttl": 0.05, "strategy": strategy, "sweep_interval_minutes": 60}
    config = {"graphs": {"deep": "tests.agents.graphs:deep"}, "checkpointer": {"ttl": declared}}
    projects.write(quick.folder, {"langgraph.json": config})
    await quick.add_worker(quick.folder / "langgraph.json")
    await quick.add_edge(*API)
    quick.edges.pop(0).kill()
    await old.run("after")
    drivers = [driver(quick) for driver in DRIVERS]
    await asyncio.gather(*(driver.run("hi") for driver in drivers))
    async with sdk_for(quick) as sdk:
        if strategy == "keep_latest":
            for thread in (old, *(driver.thread for driver in drivers)):
                await is_pruned(sdk, thread.id)
            return
        for thread in (await opened(sdk, quick), *(driver.thread for driver in drivers)):
            await is_deleted(quick, thread.id)
    assert len((await old.get())["runs"]) == 2


@pytest.mark.both_languages
async def test_a_pruned_thread_keeps_its_state_and_its_times_and_goes_on(api, sdk):
    tab = (thread := await opened(sdk, api)).tab()
    for turn in range(3):
        await tab.run(script(call("echo", text="x"), [f"said {turn}"]))
    before, state = await sdk.threads.get(thread.id), await sdk.threads.get_state(thread.id)
    follower = await thread.watch()
    await prune(sdk, thread.id)
    assert await sdk.threads.get(thread.id) == before
    [only] = await sdk.threads.get_history(thread.id)
    assert (only["values"], only["checkpoint"]) == (state["values"], state["checkpoint"])
    more = await tab.run("more")
    assert [text for text in thread.model_saw() if "said" in text][1::2] == [
        f"said {turn}" for turn in range(3)
    ]
    await eventually(lambda: any(event.get("delta") == "ok" for event in follower.events))
    await thread.agrees(more)
    copy = await ok(api, "POST", f"/threads/{thread.id}/copy")
    assert texts(await sdk.runs.wait(copy["thread_id"], "deep", input=saying("x")))[0] == "said 0"


@pytest.mark.both_languages
@pytest.mark.parametrize("where", ["agent", "subagent"])
async def test_an_open_approval_survives(api, sdk, where):
    thread, sending = await opened(sdk, api), call("send", to="ann")
    await thread.run("earlier")
    await thread.run(script(sending if where == "agent" else task(sending)))
    await prune(sdk, thread.id)
    assert len(await sdk.threads.get_history(thread.id)) == 1
    await sdk.runs.wait(thread.id, "deep", command={"resume": APPROVAL})
    assert len(thread.ledger.read("send")) == 1
    assert (await sdk.threads.get(thread.id))["status"] == "idle"


async def test_a_pruned_turn_can_be_edited_and_its_checkpoint_is_refused(api, sdk):
    thread = await opened(sdk, api)
    await thread.run("one")
    old = (await sdk.threads.get_state(thread.id))["checkpoint"]
    await thread.run("two"), await thread.run("three")
    await prune(sdk, thread.id)
    with pytest.raises(Exception, match="no such checkpoint"):
        await sdk.runs.wait(thread.id, "deep", input=saying("fork"), checkpoint=old)
    messages = (await thread.get())["messages"][:3]
    messages[2]["content"] = "TWO"
    assert (await thread.run(messages=messages)).outcome == "success"
    assert thread.model_saw() == ["one", "ok", "TWO"]


async def test_a_running_thread_is_not_pruned(api, sdk):
    thread = await opened(sdk, api)
    run = await thread.post(script(call("wait", gate="g")))
    await thread.at_gate("g")
    with pytest.raises(APIStatusError, match="run in progress"):
        await prune(sdk, thread.id)
    thread.ledger.open("g")
    assert (await run).outcome == "success"


@pytest.mark.slow
@pytest.mark.parametrize(("tasks", "approvals"), [(20, 2), (1, 20)], ids=["short", "long"])
async def test_a_task_that_waits_outlasts_the_dropping_of_old_runs(quick, tasks, approvals):
    flags = ["--retention", 2]
    await quick.start(edge=[*API, *PROTOCOLS, *flags], worker=flags)

    async def ask(method, **params):
        return (await send(quick, "POST", "/a2a/deep", rpc(method, **params))).body

    async def say(part, **fields):
        message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [part], **fields}
        return (await ask("SendMessage", message=message))["result"]["task"]

    earlier = [await say({"text": "hi"}, contextId="c") for _ in range(tasks)]
    calls = [call("send", to=str(number)) for number in range(approvals)]
    waiting = await say({"text": script(*calls, "Done")}, contextId="c")
    for _ in range(approvals - 1):
        await say({"data": {"approved": True}}, taskId=waiting["id"])
    await asyncio.sleep(2)
    async with sdk_for(quick) as sdk:
        await prune(sdk, "c")
    assert "error" in await ask("GetTask", id=earlier[0]["id"])
    done = await say({"data": {"approved": True}}, taskId=waiting["id"])
    assert (done["id"], done["status"]["state"]) == (waiting["id"], "TASK_STATE_COMPLETED")


@pytest.mark.slow
async def test_a_thread_that_is_kept_alive_stores_in_line_with_its_state(quick):
    """Each run replaces the state. The thread is never idle for its `ttl`."""
    await quick.start(edges=2, workers=0, edge=[*API, "--retention", 2])
    for _ in range(2):
        await quick.add_worker("gauge=tests.agents.growing:gauge", "--retention", 2)
    async with sdk_for(quick) as sdk:
        thread_id = (await sdk.threads.create(ttl=KEEP, metadata={"a": 1}))["thread_id"]
        created, sizes = (await sdk.threads.get(thread_id))["created_at"], []
        for turn in range(1, 241):
            values = await sdk.runs.wait(thread_id, "gauge", input={"note": f"xylophone {turn}"})
            assert values["count"] == turn
            await asyncio.sleep(0.05)
            if turn % 10 == 0:
                held = await stored_bytes(quick.nats.url)
                sizes.append(held["threads"] + held["checkpoints"])
        assert max(sizes[16:]) < 1.5 * max(sizes[:12]), sizes
        await quick.add_edge(*API)
        async with sdk_for(quick, 2) as cold:
            [found] = await cold.threads.search(metadata={"a": 1})
            assert (found["created_at"], found["values"]) == (created, values)
            assert len(await cold.runs.list(thread_id, limit=1000)) < 120
        await sdk.threads.delete(thread_id)

    async def holds_next_to_nothing():
        held = await stored_bytes(quick.nats.url)
        return held["threads"] + held["checkpoints"] < 2000

    await eventually(holds_next_to_nothing, 60)
    assert not [
        name
        for name in files_with(quick.nats.store, "xylophone")
        if "events" not in name and "frames" not in name
    ]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["pruned before", "pruned after"])
async def test_an_edge_that_dies_in_a_pruning_leaves_nothing_behind(quick, place):
    thread = (await quick.start(edge=API)).thread()
    for turn in range(5):
        await thread.run(script([f"said {turn}"]))
    before = (await stored_bytes(quick.nats.url))["checkpoints"]
    doomed = await quick.add_edge(*API, env={"TEST_DIE_AT": place})
    body = {"thread_ids": [thread.id], "strategy": "keep_latest"}
    pruning = quick.request("POST", f"{doomed.url}/threads/prune", json=body)
    await asyncio.gather(pruning, return_exceptions=True)
    await doomed.says("dies")

    async def has_only_one_set():
        now = (await stored_bytes(quick.nats.url))["checkpoints"]
        return now == before if place == "pruned before" else now < before / 3

    await eventually(has_only_one_set, 60)
    await thread.run("more")
    assert said((await thread.get())["messages"])[-2:] == ["said 4", "ok"]
    assert len(thread.model_saw()) == 11


async def test_delete_threads_takes_only_the_callers_threads_of_that_assistant(quick):
    await start_guarded(quick, "threads")
    ann, bob = signed_in(quick, "ann"), signed_in(quick, "bob")
    assistant = (await ok(ann, "POST", "/assistants", {"graph_id": "echo"}))["assistant_id"]

    async def thread_of(user, assistant_id):
        thread_id = (await ok(user, "POST", "/threads", {}))["thread_id"]
        body = {"assistant_id": assistant_id, "input": saying("hi")}
        await ok(user, "POST", f"/threads/{thread_id}/runs/wait", body)
        return thread_id

    await thread_of(ann, assistant), await thread_of(ann, assistant)
    kept = {ann: await thread_of(ann, "echo"), bob: await thread_of(bob, assistant)}
    assert (await send(ann, "DELETE", "/assistants/echo?delete_threads=true")).status == 409
    await ok(ann, "DELETE", f"/assistants/{assistant}?delete_threads=true")
    for user, thread_id in kept.items():
        assert [t["thread_id"] for t in await ok(user, "POST", "/threads/search", {})] == [
            thread_id
        ]
    assert (await send(ann, "GET", f"/assistants/{assistant}")).status == 404


async def test_tokens_of_the_previous_secret_pass_during_a_rotation(quick):
    new = SECRET[::-1]
    await quick.start(edge=["--jwt-secret", new, "--jwt-previous-secret", SECRET])
    for key, status in ((new, 200), (SECRET, 200), (SECRET.upper(), 401)):
        assert (await send(as_user(quick, "ann", key=key), "GET", "/inbox")).status == status
    assert (await send(as_user(quick, "ann", exp=1), "GET", "/inbox")).status == 401
    alone = quick.keep(quick.runwire("edge", "--port", 0, "--jwt-previous-secret", SECRET))
    assert "needs --jwt-secret" in await projects.one_error(alone)

"""`runwire export` and `runwire restore`."""

import asyncio
import gzip
import signal
from contextlib import asynccontextmanager

import pytest

from tests.support.access import SECRET, as_user, with_token
from tests.support.commands import command
from tests.support.guarded import ADMIN_KEY, ok, send
from tests.support.network import stored, stored_bytes
from tests.support.processes import eventually
from tests.support.projects import write
from tests.support.script import approve, call, said, script, task
from tests.support.sdk import API, saying, sdk_for, texts
from tests.support.stack import Stack

FLAGS = [*API, "--jwt-secret", SECRET, "--api-keys", f"ops:{ADMIN_KEY}:admin"]
PARENT = """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_sdk import get_client

async def delegate(state):
    child = await (client := get_client()).threads.create()
    message = {"role": "user", "content": state["messages"][0].content}
    await client.runs.wait(child["thread_id"], "deep", input={"messages": [message]})

graph = StateGraph(MessagesState).add_node(delegate).add_edge(START, "delegate").compile()
"""


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "all.runwire"


async def start(stack, **how):
    await stack.start(edge=FLAGS, agents=("deep", "plain"), **how)
    return with_token(stack, ADMIN_KEY), as_user(stack, "ann"), as_user(stack, "bob")


@asynccontextmanager
async def elsewhere(stack, **env):
    """An empty NATS, with the same ledger and other settings."""
    async with Stack(stack.folder, stack.official, stack.fork_server, **env) as other:
        other.targets, other.env = stack.targets, stack.env | env
        other.nats = await other.keep(other.broker(other.folder)).ready()
        other.env["RUNWIRE_NATS"] = other.nats.url
        yield other


async def all_about(admin):
    """What the APIs show of a deployment."""
    async with sdk_for(admin) as sdk:
        threads = await sdk.threads.search(limit=100)
        ids = [thread["thread_id"] for thread in threads]
        return {
            "threads": threads,
            "histories": [await sdk.threads.get_history(one, limit=1000) for one in ids],
            "runs": [await sdk.runs.list(one, limit=1000) for one in ids],
            "listing": await admin.listing(),
            "views": [await admin.thread(id=t["threadId"]).get() for t in await admin.listing()],
            "inbox": await ok(admin, "GET", "/inbox"),
            "assistants": await sdk.assistants.search(),
            "crons": await sdk.crons.search(),
            "items": await sdk.store.search_items([]),
        }


@pytest.mark.both_languages(slow=True)
async def test_everything_comes_back_in_a_deployment_with_other_shards(quick, archive):
    admin, ann, bob = await start(quick)
    edited, waiting, pruned = ann.thread(), ann.thread(id="wäits/*"), bob.thread()
    for text in ("one", "two"):
        await edited.run(text), await pruned.run(text)
    await edited.run(messages=[(await edited.get())["messages"][0] | {"content": "ONE"}])
    await waiting.run(script(task(call("send", to="ann"))))
    async with sdk_for(admin) as sdk:
        await sdk.threads.prune([pruned.id], strategy="keep_latest")
        await pruned.run("three")
        forked = (await sdk.threads.create(metadata={"a": 1}, ttl=60))["thread_id"]
        await sdk.runs.wait(forked, "deep", input=saying("trunk"))
        first = (await sdk.threads.get_state(forked))["checkpoint"]
        for branch in ("left", "right"):
            await sdk.runs.wait(forked, "deep", input=saying(branch), checkpoint=first)
        await sdk.threads.create(metadata={"empty": True})
        await sdk.threads.copy(forked)
        assistant = await sdk.assistants.create("deep", name="mine")
        await sdk.assistants.update(assistant["assistant_id"], name="renamed")
        await sdk.crons.create_for_thread(forked, "deep", schedule="0 0 1 1 *", input=saying("x"))
        await sdk.store.put_item(["notes", "änn"], "large", {"text": "x" * 2_000_000})
        await sdk.store.put_item(["notes"], "k", {"n": 1})
    await edited.request("PATCH", json={"title": "Renamed"})
    before = await all_about(admin)
    assert "6 threads exported" in await command(quick, "export", archive)
    assert archive.stat().st_mode & 0o077 == 0

    async with elsewhere(quick, RUNWIRE_SHARDS="3", RUNWIRE_PREFIX="other") as other:
        assert "6 threads restored" in await command(other, "restore", archive)
        admin, ann, bob = await start(other)
        assert await all_about(admin) == before
        held = await stored_bytes(other.nats.url)
        assert "6 threads there already" in await command(other, "restore", archive)
        assert await stored_bytes(other.nats.url) == held
        assert (await bob.thread(id=edited.id).request("GET")).status == 404
        edited, waiting = ann.thread(id=edited.id), ann.thread(id=waiting.id)
        old_run = (await edited.get())["runs"][0]["runId"]
        assert (await edited.request("GET", f"/runs/{old_run}/events")).status == 410
        answers = list(map(approve, (await waiting.get())["interrupts"]))
        assert (await waiting.run(resume=answers)).outcome == "success"
        assert len(waiting.ledger.read("send")) == 1
        await (tab := edited.tab()).connect()
        await edited.agrees(await tab.run("more"))
        assert edited.model_saw() == ["ONE", "ok", "more"]
        await edited.run(messages=[(await edited.get())["messages"][0] | {"content": "anew"}])
        assert edited.model_saw() == ["anew"]
        await bob.thread(id=pruned.id).run("four")
        assert pruned.model_saw()[::2] == ["one", "two", "three", "four"]


async def test_a_failed_run_can_be_retried_elsewhere(quick, archive):
    _, ann, bob = await start(quick)
    thread = ann.thread()
    await bob.thread().run("not selected")
    run = await thread.post(script(call("echo", text="once"), call("wait", gate="g"), ["done"]))
    await thread.at_gate("g")
    await thread.abort(run.id)
    assert "1 thread exported" in await command(quick, "export", archive, "--thread", thread.id)
    async with elsewhere(quick) as other:
        await other.start()
        await command(other, "restore", archive)
        thread.ledger.open("g")
        retried = other.thread(id=thread.id)
        await retried.run(forwardedProps={"runwire": {"retry": True}})
        assert said((await retried.get())["messages"])[-1] == "done"
        assert len(thread.ledger.read("echo")) == 1 and len(await other.listing()) == 1


async def test_an_approval_that_was_being_used_is_not_used_again(quick, archive):
    _, ann, _ = await start(quick)
    thread = ann.thread()
    asked = await thread.run(script(call("send", to="ann", gate="g")))
    await thread.post(resume=list(map(approve, asked.interrupts)))
    await thread.at_gate("g")
    assert "as of before the run in progress" in await command(quick, "export", archive)
    async with elsewhere(quick) as other:
        await command(other, "restore", archive)
        restored = (await start(other))[1].thread(id=thread.id)
        view = await restored.get()
        assert [run["status"] for run in view["runs"]] == ["interrupted", "cancelled"]
        [question] = view["interrupts"]
        assert (
            question["metadata"]["runwire"]["mayHaveRun"] and len(thread.ledger.read("send")) == 1
        )
        thread.ledger.open("g")
        assert (await restored.run(resume=[approve(question)])).outcome == "success"


async def test_a_run_for_later_still_runs(quick, archive):
    admin, _, _ = await start(quick)
    async with sdk_for(admin) as sdk:
        thread_id = (await sdk.threads.create())["thread_id"]
        await sdk.runs.create(thread_id, "deep", input=saying("later"), after_seconds=2)
    quick.workers[0].kill()
    await command(quick, "export", archive)
    async with elsewhere(quick) as other:
        await command(other, "restore", archive)
        thread = (await start(other))[0].thread(id=thread_id)

        async def has_run():
            return said((await thread.get())["messages"]) == ["ok"]

        await eventually(has_run)


async def test_in_a_live_deployment_nothing_newer_is_overwritten_unless_told(quick, archive):
    admin, ann, bob = await start(quick)
    newer, deleted, erased = ann.thread(), ann.thread(), bob.thread()
    for thread in (newer, deleted, erased):
        await thread.run(script(["old"]))
    async with sdk_for(admin) as sdk:
        await sdk.store.put_item(["a"], "k", {"n": 1}), await sdk.store.put_item(["bob"], "k", {})
        await command(quick, "export", archive)
        await sdk.store.put_item(["a"], "k", {"n": 2})
        await newer.run(script(["new"])), await deleted.delete()
        await ok(admin, "DELETE", "/users/bob?namespace=bob")
        output = await command(quick, "restore", archive)
        assert newer.id in output and "--overwrite" in output and "erased after" in output
        assert said((await newer.get())["messages"]) == ["old", "new"]
        assert [item["value"] for item in (await sdk.store.search_items([]))["items"]] == [{"n": 2}]
        assert (await erased.request("GET")).status == 404
        await asyncio.sleep(2)  # The purge of the deleted thread must spare the restored one.
        await deleted.run("back")
        assert deleted.model_saw()[1:] == ["old", "back"]

        await command(quick, "export", later := archive.with_name("later"))
        running = await newer.post(script(call("wait", gate="g")))
        await newer.at_gate("g")
        await command(
            quick, "restore", archive, "--overwrite", "--thread", newer.id, "--namespace", "a"
        )
        await running.ended()
        assert said((await newer.get())["messages"]) == ["old"]
        assert (await sdk.store.get_item(["a"], "k"))["value"] == {"n": 1}
        assert "1 thread restored" in await command(quick, "restore", later)
        assert texts(await sdk.runs.wait(newer.id, "deep", input=saying("x"))) == [
            "old",
            "new",
            "ok",
        ]

    async def has_one_set_of_checkpoints_each():
        return len({subject for subject, _, _ in await stored(quick.nats.url, "checkpoints")}) == 2

    await eventually(has_one_set_of_checkpoints_each)


async def test_a_thread_that_was_only_pruned_since_is_brought_up_to_date(quick, archive):
    admin, ann, _ = await start(quick)
    await (thread := ann.thread()).run(script(["monday"]))
    await command(quick, "export", monday := archive.with_name("monday"))
    await thread.run(script(["tuesday"]))
    await command(quick, "export", archive)
    await command(quick, "restore", monday, "--overwrite")
    async with sdk_for(admin) as sdk:
        await sdk.threads.prune([thread.id], strategy="keep_latest")
    assert "1 thread there already" in await command(quick, "restore", monday)
    assert "1 thread restored" in await command(quick, "restore", archive)
    assert said((await thread.get())["messages"]) == ["monday", "tuesday"]


async def test_selecting(quick, archive):
    _, ann, bob = await start(quick)
    for thread in (ann.thread(), ann.thread("plain"), bob.thread()):
        await thread.run("ann and bob")
    for flags, count in (("--user ann", 2), ("--agent deep", 2), ("--user ann --agent deep", 1)):
        output = await command(quick, "export", archive, *flags.split())
        assert f"{count} thread" in output and "store is left out" in output
    kept = archive.read_bytes()
    assert "selects nothing" in await command(quick, "export", archive, "--user", "anne", code=1)
    assert archive.read_bytes() == kept
    assert "selects nothing" in await command(quick, "restore", archive, "--user", "bob", code=1)
    (notes := archive.with_name("notes.txt")).write_text("mine")
    assert "is no archive" in await command(quick, "export", notes, code=1)
    assert "no deployment" in await command(quick, "export", archive, "--prefix", "typo", code=1)


async def test_a_selection_brings_only_the_agents_that_it_uses(quick, archive):
    _, ann, bob = await start(quick)
    await ann.thread().run("hi"), await bob.thread("plain").run("hi")
    await command(quick, "export", archive)
    await command(quick, "export", anns := archive.with_name("anns"), "--user", "ann")
    for arguments in ([archive, "--user", "ann"], [anns]):
        async with elsewhere(quick) as other:
            await command(other, "restore", *arguments)
            agents = await stored(other.nats.url, "agents")
            assert [subject for subject, _, _ in agents] == ["runwire.agents.deep"]


async def test_an_erased_user_comes_back_only_when_named(quick, archive):
    admin, ann, bob = await start(quick)
    await ann.thread(id="anns").run("hi"), await bob.thread(id="bobs").run("hi")
    async with sdk_for(admin) as sdk:
        await sdk.store.put_item(["notes", "ann"], "k", {})
        await sdk.crons.create_for_thread("anns", "deep", schedule="0 0 1 1 *")

        async def held():
            items = (await sdk.store.search_items([]))["items"]
            return len(await ann.listing()), len(await sdk.crons.search()), len(items)

        both, anns = archive.with_name("both"), archive.with_name("anns")
        await command(quick, "export", archive)
        await command(quick, "export", both, "--user", "ann", "--user", "bob")
        await command(quick, "export", anns, "--user", "ann", "--namespace", "notes")
        await ok(admin, "DELETE", "/users/ann?namespace=notes.ann")
        for arguments in ([archive], [both], [archive, "--user", "bob", "--namespace", "notes"]):
            assert "since it was erased" in await command(quick, "restore", *arguments)
            assert await held() == (0, 0, 0)
        await command(quick, "restore", anns)
        assert await held() == (1, 0, 1)


async def test_a_restored_child_is_still_erased_with_the_user_of_its_parent(quick, archive):
    admin, ann, _ = await start(quick)
    write(quick.folder, {"parent.py": PARENT})
    await quick.add_worker(f"parent={quick.folder}/parent.py:graph")
    await ann.thread("parent", "anns").run("private")
    await admin.thread("parent", "anns").run("The child of this run is the admin's.")
    await command(quick, "export", archive)
    assert (await ok(admin, "DELETE", "/users/ann"))["removed"]["threads"] == 3
    assert "3 threads left out" in await command(quick, "restore", archive)
    async with elsewhere(quick) as other:
        await command(other, "restore", archive)
        admin, _, _ = await start(other, workers=0)
        assert (await ok(admin, "DELETE", "/users/ann"))["removed"]["threads"] == 3


async def test_a_cut_or_damaged_archive_is_refused_before_anything_is_written(quick, archive):
    _, ann, _ = await start(quick)
    for _ in range(3):
        await ann.thread().run("hi")
    await command(quick, "export", archive)
    whole = archive.read_bytes()
    plain, middle = gzip.decompress(whole), len(whole) // 2
    spoilt = {
        "cut": [whole[:middle], whole[:-3], gzip.compress(plain[:-18])],
        "damaged": [
            whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
            whole + b"x",
        ],
        "no archive": [b"", b"{}", gzip.compress(b"other")],
        "Upgrade it": [gzip.compress(plain.replace(b"archive 1", b"archive 2", 1))],
    }
    async with elsewhere(quick) as other:
        for cause, files in spoilt.items():
            for data in files:
                archive.write_bytes(data)
                assert cause in await command(other, "restore", archive, code=1)
        assert not await stored_bytes(other.nats.url)


@pytest.mark.slow
async def test_each_command_can_be_killed_halfway_and_run_again(quick, archive):
    admin, ann, _ = await start(quick)
    original = ann.thread()
    await original.run(script(call("echo", text="x"), ["said"]))
    for _ in range(300):
        await original.request("POST", "/copy", json={})
    exporting = quick.keep(quick.runwire("export", archive))
    await exporting.says("Exporting threads")
    exporting.signal(signal.SIGKILL)
    await exporting.exited()
    assert not archive.exists()
    await command(quick, "export", archive)
    assert [path.name for path in archive.parent.glob("all.*")] == [archive.name]
    async with elsewhere(quick) as other:
        admin, _, _ = await start(other)
        for place in ("100 after", "rewritten before", "rewritten after"):
            await command(other, "restore", archive, code=-9, env={"TEST_DIE_AT": place})
        await command(other, "restore", archive)
        assert (await send(admin, "POST", "/threads/count", {})).body == 301

        async def has_no_leftovers():
            return len({s for s, _, _ in await stored(other.nats.url, "checkpoints")}) == 301

        await eventually(has_no_leftovers, 60)


@pytest.mark.slow
async def test_threads_that_run_during_an_export_come_back_whole(quick, archive):
    admin, ann, _ = await start(quick)
    threads, stop = [ann.thread("plain") for _ in range(6)], asyncio.Event()

    async def keep_busy(thread):
        while not stop.is_set():
            await thread.run(script(call("echo", text="x"), ["said"]))
            await ok(
                admin,
                "POST",
                "/threads/prune",
                {"thread_ids": [thread.id], "strategy": "keep_latest"},
            )

    for thread in threads:
        await thread.run(script(call("echo", text="x"), ["said"]))
    busy = asyncio.gather(*map(keep_busy, threads))
    archives = [archive.with_name(f"{number}.runwire") for number in range(4)]
    for path in archives:
        assert "Error" not in await command(quick, "export", path)
    stop.set()
    await busy
    async with elsewhere(quick) as other:
        _, ann, _ = await start(other)
        for path in archives:
            await command(other, "restore", path, "--overwrite")
            for thread in (ann.thread("plain", original.id) for original in threads):
                shown = len((await thread.get())["messages"])
                assert shown % 4 == 0 and (await thread.run("on")).outcome == "success"
                assert len(thread.model_saw()) == shown + 1
        assert "NATS has lost" not in other.logs()

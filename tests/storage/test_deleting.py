"""DELETE, and expiry."""

import asyncio
import signal

import pytest

from tests.support.access import SECRET, as_user
from tests.support.network import jetstream, numbered, stored
from tests.support.processes import eventually
from tests.support.script import call, gate, said, script, task, tokens

KINDS = ("threads", "events", "checkpoints")


async def only_the_tombstone_is_left(stack, thread):
    async def is_so():
        found = [message for kind in KINDS for message in await stored(stack.nats.url, kind)]
        left = [
            m
            for m in found
            if thread.id in m[0] or thread.id.encode() in m[2] or b"PRIVATE" in m[2]
        ]
        return len(left) == 1 and b'"deleted"' in left[0][2] and b"ann" not in left[0][2]

    await eventually(is_so)


@pytest.mark.parametrize("worker", ["alive", "gone"])
async def test_nothing_is_left_but_the_tombstone(quick, worker):
    ann = as_user(await quick.start(edges=2, edge=["--jwt-secret", SECRET]), "ann")
    thread, other = ann.thread(), ann.thread()
    await thread.run(script(["PRIVATE", task("PRIVATE")]))
    await other.run("kept")
    await thread.run("PRIVATE " * 300_000)
    follower = await thread.watch(edge=1)
    if worker == "gone":
        quick.workers[0].kill()
    await thread.delete()
    assert (await follower.ended()).cut
    for edge in (0, 1):
        assert (await thread.request("GET", edge=edge)).status == 404
    assert (await thread.request("DELETE")).status == 404
    assert [listed["threadId"] for listed in await ann.listing()] == [other.id]
    await only_the_tombstone_is_left(quick, thread)
    assert said((await other.get())["messages"]) == ["ok"]


async def test_while_it_runs_and_another_thread_waits(quick):
    await quick.start(edges=2, worker=["--concurrency", 1])
    thread, other = quick.thread(), quick.thread()
    running = await thread.post(script(["PRIVATE", call("wait", gate="g")]), edge=1, runId="same")
    await thread.at_gate("g")
    queued, waiting = await thread.post("PRIVATE"), await other.post("hi")
    await thread.delete()
    assert [(await run).outcome for run in (running, queued, waiting)] == [
        "cancelled",
        "cancelled",
        "success",
    ]
    await eventually(lambda: thread.ledger.read("cancelled"))
    await only_the_tombstone_is_left(quick, thread)
    await thread.agrees(await thread.tab(1).run("anew", run_id="same"))
    assert thread.model_saw() == ["anew"]


@pytest.mark.parametrize("reused", [False, True])
async def test_a_frozen_worker_cannot_bring_it_back(quick, reused):
    thread = (await quick.start()).thread()
    await thread.post(
        script(["PRIVATE", gate("g"), tokens(20), call("echo", text="PRIVATE")]), runId="r"
    )
    await thread.at_gate("g")
    quick.workers[0].signal(signal.SIGSTOP)
    await thread.delete()
    await only_the_tombstone_is_left(quick, thread)
    if reused:
        await quick.add_worker()
        await thread.run("anew", runId="r")
    thread.ledger.open("g")
    quick.workers[0].signal(signal.SIGCONT)
    await quick.workers[0].says("another owner")
    if reused:
        assert said((await thread.tab().connect("/runs/r/events")).messages) == ["ok"]
        await thread.delete()
    await only_the_tombstone_is_left(quick, thread)
    assert thread.ledger.read("echo") == []


async def test_a_worker_finishes_the_clean_up_of_an_edge_that_died(quick):
    thread = (await quick.start()).thread()
    await thread.run("PRIVATE")
    doomed = await quick.add_edge(env={"TEST_DIE_AT": "deleted after"})
    await asyncio.gather(thread.delete(edge=1), return_exceptions=True)
    await doomed.says("dies after deleted")
    await only_the_tombstone_is_left(quick, thread)


@pytest.mark.slow
async def test_an_id_that_is_deleted_and_used_again_and_again(quick):
    thread = (await quick.start(edges=2, workers=2)).thread()
    for number in range(15):
        run = await thread.run(f"turn {number}", runId="r", edge=number % 2)
        assert run.outcome == "success" and thread.model_saw() == [f"turn {number}"]
        await thread.delete(edge=number // 2 % 2)
    await only_the_tombstone_is_left(quick, thread)


async def test_idle_threads_expire_and_busy_ones_do_not(quick):
    await quick.start(edges=2, edge=["--thread-ttl", 1])
    busy, idle = quick.thread(), quick.thread()
    await busy.run("earlier")
    run = await busy.post(script(call("wait", gate="g")))
    await idle.run("PRIVATE")
    await only_the_tombstone_is_left(quick, idle)
    assert len((await busy.get())["runs"]) == 2
    busy.ledger.open("g")
    assert (await run).outcome == "success"
    await only_the_tombstone_is_left(quick, busy)


async def test_a_log_with_a_hole_is_reported_and_can_be_deleted(quick):
    thread = (await quick.start()).thread()
    await thread.run("one"), await thread.run("two")
    hole = (await numbered(quick.nats.url, "threads"))[2][0]
    await jetstream(quick.nats.url, "STREAM.MSG.DELETE.runwire_threads", {"seq": hole})
    await quick.add_edge()
    assert (await thread.request("GET", edge=1)).body["error"]["code"] == "thread_damaged"
    await thread.delete(edge=1)
    await thread.agrees(await thread.tab(1).run("anew"))

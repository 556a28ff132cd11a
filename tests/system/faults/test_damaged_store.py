"""NATS comes back without the tail of a stream, or with one stream from an older backup."""

import asyncio

import nats
import pytest

from runwire.agui.events import RunFinished
from runwire.consumer import Consumer
from tests.support.processes import eventually
from tests.support.script import approve, call, gate, results, said, script

STREAMS = ["threads", "events", "checkpoints", "store", "agents", "keys", "usage"]


async def backup(stack):
    copy = await stack.nats.backup()
    await stack.all_connected()
    return copy


async def roll_back(stack, copy, *kinds, **how):
    await stack.nats.roll_back(copy, *kinds, **how)
    await stack.all_connected()


@pytest.mark.parametrize("consumers", [False, True], ids=["lost tail", "older backup"])
@pytest.mark.parametrize("kind", STREAMS)
async def test_runs_go_on_and_the_model_sees_what_viewers_see(own, kind, consumers):
    await own.start()
    thread = own.thread()
    await thread.run(script(call("write_file", file_path="/a", content="kept"), "one"))
    copy = await backup(own)
    for number in range(4):
        await thread.run(script(call("memory", key="k", text="v"), f"later {number}"))
    await roll_back(own, copy, kind, consumers=consumers)
    assert (await own.thread().run("a new thread")).outcome == "success"
    tab = thread.tab()
    await tab.connect()
    run = await tab.run(script(call("read_file", "r", file_path="/a"), "last"))
    assert run.outcome == "success" and "kept" in results(run.messages)["r"]
    assert thread.model_saw() == [m or "" for m in conversation_of(run.messages)[:-1]]
    assert len(said(run.messages, "user")) == (2 if kind == "threads" else 6)
    await thread.agrees(run)
    assert [listed["status"] for listed in await own.listing()] == ["success"] * 2
    if kind == "checkpoints" or (kind == "threads" and not consumers):
        assert is_reported(own, "NATS has lost")


def is_reported(stack, words):
    """A newer NATS moves a work queue back by itself, and then says so in its own log."""
    return words in stack.logs() or "past last stream sequence" in stack.nats.output


def conversation_of(messages):
    return [message.get("content") for message in messages]


async def test_runs_start_after_a_power_cut_that_took_every_process(own):
    await own.start()
    await own.thread().run("before")
    copy = await backup(own)
    for _ in range(5):
        await own.thread().run("lost")
    own.edges.pop().kill(), own.workers.pop().kill()
    await own.nats.roll_back(copy, "threads")
    await own.add_edge()
    threads = [own.thread() for _ in range(20)]
    runs = [await thread.post("queued while no worker runs") for thread in threads]
    await own.add_worker()
    assert [(await run).outcome for run in runs] == ["success"] * 20
    assert is_reported(own, "NATS has lost the newest records of the thread log")


async def test_a_run_whose_end_was_lost_ends_again_without_running(own):
    await own.start()
    thread = own.thread()
    run = await thread.post(script([gate("g"), "the answer"]))
    await thread.at_gate("g")
    copy = await backup(own)
    thread.ledger.open("g")
    await run
    await roll_back(own, copy, "threads")

    async def has_ended():
        return await thread.status(run.id) == "success"

    await eventually(has_ended)
    assert len(thread.ledger.read("model")) == 1
    assert (await (await thread.watch(f"/runs/{run.id}/events"))).events == run.events
    await thread.run("next")
    assert thread.model_saw()[-2:] == ["the answer", "next"]


@pytest.mark.parametrize("kind", ["threads", "events", "checkpoints"])
async def test_a_run_in_progress_ends_with_each_step_once(own, kind):
    await own.start()
    thread = own.thread()
    steps = [call("wait", gate="a"), ["middle ", call("echo", text="x")], call("wait", gate="b")]
    run_id = await thread.submit(script(*steps, "end"))
    await thread.at_gate("a")
    copy = await backup(own)
    thread.ledger.open("a")
    await thread.at_gate("b")
    await roll_back(own, copy, kind)
    thread.ledger.open("b")

    async def has_ended():
        return await thread.status(run_id) == "success"

    await eventually(has_ended)
    seen = await thread.agrees(await thread.tab().connect(f"/runs/{run_id}/events"))
    assert said(seen.messages, "tool") == ["passed a", "x", "passed b"]
    await thread.run("next")
    assert thread.model_saw()[:-1] == [m or "" for m in conversation_of(seen.messages)]


async def test_an_approval_whose_checkpoint_is_lost_is_refused_as_damaged(own):
    await own.start()
    thread = own.thread()
    tab = thread.tab()
    await tab.run("first")
    copy = await backup(own)
    [interrupt] = (await tab.run(script(call("send", to="ann")))).interrupts
    await roll_back(own, copy, "checkpoints")
    assert (await tab.run(resume=[approve(interrupt)])).outcome == "store_damaged"
    await (tab := thread.tab()).connect()
    run = await tab.run("again")
    assert run.outcome == "success" and thread.ledger.read("send") == []
    assert len(thread.model_saw()) == len(run.messages) - 1


async def test_a_consumer_group_gets_the_events_that_follow_a_loss(own):
    await own.start()
    await own.thread().run("before")
    copy = await backup(own)

    async def until_finished(consumer, run_id):
        async with asyncio.timeout(30):
            async for received in consumer:
                await received.ack()
                if received.run_id == run_id and isinstance(received.event, RunFinished):
                    return True
        return False

    async with Consumer("group", nats=own.nats.url) as consumer:
        for _ in range(5):
            assert await until_finished(consumer, (await own.thread().run("lost")).id)
        await roll_back(own, copy, "events")
        assert await until_finished(consumer, (await own.thread().run("after")).id)


async def test_an_open_run_whose_delivery_was_acknowledged_still_runs(own):
    await own.start()
    own.workers.pop().kill()
    thread = own.thread()
    run = await thread.post("stranded")
    client = await nats.connect(own.nats.url)
    queue = await client.jetstream().pull_subscribe_bind("workers_deep", "runwire_threads")
    [delivery] = await queue.fetch()
    await delivery.ack_sync()
    await client.close()
    await own.add_edge()
    await own.add_worker()
    assert (await run).outcome == "success"
    assert "has passed a run that is still open" in own.logs()

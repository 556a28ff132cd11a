"""The consumer API."""

import asyncio
import random
import sys
from collections import defaultdict
from datetime import UTC, datetime

import msgspec
import pytest

from runwire.consumer import Consumer, events
from runwire.errors import SetupError
from tests.support.docs import samples
from tests.support.processes import ROOT, Process, eventually
from tests.support.script import call, gate, script, tokens


def member(stack, group="g", **options):
    return Consumer(group, nats=stack.nats.url, **options)


async def read_runs(consumer, count=1, ack=True):
    found = []
    async with asyncio.timeout(30):
        while count:
            found.append(item := await anext(consumer))
            count -= isinstance(item.event, events.Terminal)
            if ack:
                await item.ack()
    return found


def plain(items):
    return msgspec.json.decode(msgspec.json.encode([item.event for item in items]))


async def test_typed_events_with_ids_and_cursors_and_a_durable_position(quick):
    thread = (await quick.start()).thread(id="a.b *\n")
    run = await thread.run(script(call("echo", text="x" * 2_500_000)))
    async with member(quick, lease=600) as consumer:
        unacknowledged = await read_runs(consumer, ack=False)
    async with member(quick, lease=600) as consumer:
        items = await read_runs(consumer)
    stored = await (await thread.watch(f"/runs/{run.id}/events"))
    assert plain(items) == plain(unacknowledged) == stored.events
    assert [item.cursor for item in items] == stored.cursors
    assert {(i.agent, i.thread_id, i.run_id) for i in items} == {("deep", thread.id, run.id)}
    later = await thread.run("again")
    async with member(quick) as consumer:
        assert {item.run_id for item in await read_runs(consumer)} == {later.id}


async def test_where_a_group_starts_and_what_it_reads(quick):
    await quick.start(agents=("deep", "plain"))
    runs = [await quick.thread().run("one")]
    between = datetime.now(UTC)
    runs.append(await quick.thread().run("two"))
    async with member(quick, "now", start="now") as now:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(now), 0.05)
        runs.append(await quick.thread("plain").run("three"))
        assert (await read_runs(now))[0].run_id == runs[2].id
    for name, options, run in (
        ("all", {}, 0),
        ("timed", {"start": between}, 1),
        ("one agent", {"agent": "plain"}, 2),
    ):
        async with member(quick, name, **options) as consumer:
            assert {item.run_id for item in await read_runs(consumer)} == {runs[run].id}
    with pytest.raises(SetupError, match="another `agent`"):
        await member(quick, "all", agent="plain").__aenter__()


async def test_members_share_the_work_and_each_run_keeps_its_order(quick):
    await quick.start(worker=["--tick", "0.002"])
    seen, shares, chance = defaultdict(list), [0, 0, 0], random.Random(1)

    async def take_part(number):
        async with member(quick) as consumer:
            async for item in consumer:
                await asyncio.sleep(chance.random() / 500)
                seen[item.run_id].append(item.cursor)
                shares[number] += 1
                await item.ack()

    members = [asyncio.create_task(take_part(number)) for number in range(3)]
    threads, work = [quick.thread() for _ in range(8)], script(tokens(40, pause=0.003))
    runs = await asyncio.gather(*(thread.run(work) for thread in threads))
    stored = {
        run.id: (await (await thread.watch(f"/runs/{run.id}/events"))).cursors
        for thread, run in zip(threads, runs, strict=True)
    }
    await eventually(lambda: sum(shares) >= sum(map(len, stored.values())))
    for task in members:
        task.cancel()
    await asyncio.wait(members)
    assert seen == stored and min(shares) > 0


async def test_what_a_killed_member_held_comes_first(quick):
    thread = (await quick.start()).thread()
    run = await thread.post(script(["half", gate("g"), "whole"]))
    await run.until_text("half")
    program = (
        "import asyncio; from runwire.consumer import Consumer\n"
        "async def main():\n"
        f"    async with Consumer('g', nats='{quick.nats.url}', lease=0.5) as consumer:\n"
        "        async for item in consumer: print(item.event, flush=True)\n"
        "asyncio.run(main())"
    )
    doomed = quick.keep(Process(quick.folder, [sys.executable, "-c", program]))
    await doomed.says("delta='half'")
    doomed.kill()
    thread.ledger.open("g")
    async with member(quick, lease=0.5) as consumer:
        assert plain(await read_runs(consumer)) == (await run).events


async def test_it_sees_what_a_takeover_withdrew(quick):
    thread = (await quick.start(workers=2, worker=["--lease", "0.5"])).thread()
    run = await thread.post(script(["half", gate("g")]))
    started = await run.until("TEXT_MESSAGE_START")
    quick.worker_of(await thread.at_gate("g")).kill()
    thread.ledger.open("g")
    async with member(quick) as consumer:
        items = await read_runs(consumer)
    assert [item.withdrawn for item in items if item.withdrawn] == [{started["messageId"]}]
    assert "runwire.takeover" in [event.get("name") for event in plain(items)]


async def test_the_samples_of_the_docs(quick):
    thread = (await quick.start()).thread(id="é 1")
    run = await thread.run(script(call("echo", text="é" * 300_000)))
    for page, language, command in (
        ("analytics.md", "python", [sys.executable, "-u", "-c"]),
        ("nats.md", "js", ["node", "--input-type=module", "--eval"]),
    ):
        [sample] = samples(page, language)
        sample = sample.replace("nats://127.0.0.1:4222", quick.nats.url)
        reader = quick.keep(Process(quick.folder, [*command, sample], cwd=ROOT / "tests/js"))
        await reader.says(f"é 1 {run.id} used 12 tokens")

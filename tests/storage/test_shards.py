"""Threads are spread over several streams, and every reader works over all of them."""

import nats
import pytest

from runwire.consumer import Consumer
from tests.support.network import jetstream
from tests.support.processes import eventually
from tests.support.script import call, gate, script
from tests.support.sink import holds, start_sink


async def counts(stack, kind, shards):
    names = [f"runwire_{kind}", *(f"runwire_{kind}-{number}" for number in range(1, shards))]
    infos = [await jetstream(stack.nats.url, f"STREAM.INFO.{name}") for name in names]
    return [info["state"]["messages"] for info in infos]


@pytest.mark.slow
async def test_runs_cursors_consumers_and_the_sink_work_over_all_shards(quick):
    await quick.start(workers=0, edge=("--shards", 3))
    # The streams exist, so the flags of later processes do not count.
    await quick.add_worker(), await quick.add_worker(), await quick.add_edge("--shards", 2)
    assert "made with --shards 3" in quick.edges[1].output
    client = await nats.connect(quick.nats.url)
    live = await client.subscribe("runwire.live.>")
    await client.flush()
    await start_sink(quick, quick.folder / "data")
    threads = [quick.thread(id=f"t{number}") for number in range(9)]
    runs = [await thread.run(script(call("echo", text="x"), "done")) for thread in threads]
    assert all(await counts(quick, "events", 3)) and all(await counts(quick, "checkpoints", 3))
    assert live.pending_msgs == sum(await counts(quick, "events", 3))
    await client.close()
    for thread, run in zip(threads, runs, strict=True):
        rest = await (await thread.watch(f"/runs/{run.id}/events", cursor=run.cursors[2], edge=1))
        assert rest.events == run.events[3:]
    await holds(quick.folder / "data", 9)
    async with Consumer("group", nats=quick.nats.url) as consumer:
        received = [await anext(consumer) for run in runs for _ in run.events]
    for run in runs:
        assert [one.cursor for one in received if one.run_id == run.id] == run.cursors

    crashing = await threads[0].post(script([gate("g"), "taken over"]))
    quick.worker_of(await threads[0].at_gate("g")).kill()
    threads[0].ledger.open("g")
    assert (await crashing).outcome == "success"
    for thread in threads:
        await thread.delete(edge=1)

    async def all_gone():
        return not any(await counts(quick, "events", 3) + await counts(quick, "checkpoints", 3))

    await eventually(all_gone)

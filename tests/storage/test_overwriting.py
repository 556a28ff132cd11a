"""A delete leaves none of a thread's text on disk, and harms no other thread."""

import asyncio
import signal
from functools import partial

import pytest

from tests.agents.growing import noise
from tests.storage.streams import create_stream
from tests.support.access import SECRET, as_user
from tests.support.commands import command
from tests.support.disk import files_with
from tests.support.network import jetstream
from tests.support.processes import (
    NATS_2_10,
    NEWEST_NATS,
    OLDEST_NATS,
    Nats,
    eventually,
    nats_program,
)
from tests.support.script import call, said, script, task
from tests.support.sdk import API, collect, saying, sdk_for, texts

MARK = "xylophonezebra"
SERVERS = {"oldest": OLDEST_NATS, "2.10": NATS_2_10, "newest": NEWEST_NATS}


async def gone_from(folder):
    async def is_gone():
        await asyncio.sleep(0.5)
        return not await asyncio.to_thread(files_with, folder, MARK)

    await eventually(is_gone, 60)


async def fill_blocks(stack):
    """NATS compresses a block once it is full. Give the thread that has filled it."""
    filler = stack.thread("plain")
    for seed in range(3):
        await filler.run(noise(seed, 3_000_000))
    return filler


async def restarted(stack):
    """After a crash of NATS, and with an edge that has nothing cached."""
    stack.nats.kill()
    await stack.nats.restart()
    stack.edges.pop(0).kill()
    await stack.add_edge(*API, "--jwt-secret", SECRET)


@pytest.mark.parametrize("server", [pytest.param(s, marks=pytest.mark.slow) for s in SERVERS])
async def test_no_file_of_nats_or_of_the_index_holds_the_text(quick, server):
    quick.broker = partial(Nats, program=SERVERS[server] or nats_program())
    index = quick.folder / "index"
    flags = [*API, "--jwt-secret", SECRET, "--index-dir", index]
    await quick.start(agents=("deep", "plain"), edge=flags, worker=["--record-prompts"])
    ann = as_user(quick, "ann")
    async with sdk_for(ann) as sdk:
        doomed = ann.thread(id=(await sdk.threads.create(metadata={"note": MARK}))["thread_id"])
        kept = ann.thread()
        await collect(sdk.runs.stream(doomed.id, "deep", input=saying(f"{MARK} is the title")))
    for turn in range(33):  # That makes two snapshots, and the second replaces the first.
        run = await doomed.run(script([f"{MARK} {turn}"]))
        await kept.run(script([f"kept {turn}"]))
    await doomed.request("PUT", f"/runs/{run.id}/feedback", json={"comment": MARK})
    await doomed.run(script(task(MARK), call("explode", gate="")))
    await doomed.run(script(call("send", to=MARK)))
    filler = await fill_blocks(ann)
    await kept.run(script(["kept last"]))
    await ann.listing()
    holders = files_with(quick.nats.store, MARK)
    for kind in ("threads", "events", "frames", "checkpoints", "feedback", "diagnostics"):
        assert any(f"runwire_{kind}/" in name for name in holders), kind
    assert files_with(index, MARK)

    await doomed.delete()
    await gone_from(quick.nats.store)
    await gone_from(index)
    await restarted(quick)
    assert said((await kept.get())["messages"]) == [*(f"kept {n}" for n in range(33)), "kept last"]
    assert said((await filler.get())["messages"], "user") == [noise(n, 3_000_000) for n in range(3)]
    await quick.add_worker(*quick.targets("deep"))
    quick.workers[0].kill()
    assert (await kept.run("on")).outcome == "success" and len(kept.model_saw()) == 69


async def test_an_edge_that_starts_later_finishes_the_purge_of_one_that_died(quick):
    thread = (await quick.start()).thread()
    await thread.run(MARK)
    quick.workers[0].kill()
    await thread.delete()
    quick.edges.pop().kill()
    assert files_with(quick.nats.store, MARK)
    await quick.add_edge()
    await gone_from(quick.nats.store)


async def test_a_deleted_item_and_a_deleted_cron_are_overwritten(quick):
    await quick.start(edge=API)
    async with sdk_for(quick) as sdk:
        await sdk.store.put_item(["a"], "k", {"text": MARK})
        cron = await sdk.crons.create("deep", schedule="0 0 1 1 *", input=saying(MARK))
        await eventually(lambda: len(files_with(quick.nats.store, MARK)) == 2)
        await sdk.store.delete_item(["a"], "k")
        await sdk.crons.delete(cron["cron_id"])
    await gone_from(quick.nats.store)


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["s2", "none"])
async def test_a_stream_that_is_or_was_compressed_is_not_overwritten_on_2_10(quick, compression):
    """0.2.0 made such streams. Overwriting there would destroy the other threads."""
    quick.nats = await quick.keep(Nats(quick.folder, program=NATS_2_10)).ready()
    url = quick.env["RUNWIRE_NATS"] = quick.nats.url
    await create_stream(url, "checkpoints")
    config = (await jetstream(url, "STREAM.INFO.runwire_checkpoints"))["config"]
    update = partial(jetstream, url, "STREAM.UPDATE.runwire_checkpoints")
    await update(config | {"compression": "s2"})
    await quick.start(agents=("deep", "plain"), edge=[*API, "--jwt-secret", SECRET])
    ann, bob = as_user(quick, "ann"), as_user(quick, "bob")
    doomed, kept = ann.thread(), bob.thread()
    for turn in range(5):
        await doomed.run(script([f"{MARK} {turn}"])), await kept.run(script([f"kept {turn}"]))
    await fill_blocks(bob), await kept.run("more")
    await update(config | {"compression": compression})
    admin = as_user(quick, "root", scope="runwire:admin").headers["Authorization"].split()[1]
    output = await command(
        quick, "erase-user", "ann", "--url", quick.edges[0].url, "--token", admin
    )
    assert "stay in NATS's files until compaction" in output

    def only_the_checkpoints_hold_it():
        return {name.split("/")[3] for name in files_with(quick.nats.store, MARK)} == {
            "runwire_checkpoints"
        }

    await asyncio.sleep(2)
    await eventually(only_the_checkpoints_hold_it, 60)
    quick.workers[0].signal(signal.SIGKILL)
    await restarted(quick)
    await quick.add_worker()
    async with sdk_for(bob) as sdk:
        state = await sdk.threads.get_state(kept.id)
    assert texts(state["values"])[:5] == [f"kept {turn}" for turn in range(5)]

"""How much is stored, and what happens when the store is full."""

import os

import pytest
from langgraph_sdk.errors import InternalServerError

from tests.support.cluster import CLUSTER_NATS
from tests.support.network import jetstream
from tests.support.official import user
from tests.support.processes import Nats, eventually
from tests.support.script import call, gate, script, tokens
from tests.support.sdk import API, sdk_for
from tests.support.stack import targets


async def start_small_nats(stack, program=None):
    """Give the stack a server whose store holds 4 MB."""
    (stack.folder / "nats.conf").write_text("jetstream { max_file_store: 4MB }")
    nats = Nats(stack.folder, "-c", stack.folder / "nats.conf", program=program)
    stack.env["RUNWIRE_NATS"] = (await stack.keep(nats).ready()).url
    return nats


@pytest.mark.parametrize("program", [None, CLUSTER_NATS], ids=["2.9", "2.10"])
async def test_a_full_store_refuses_new_runs_and_lets_running_ones_end(quick, program):
    await start_small_nats(quick, program)
    slow, filler = (await quick.start()).thread(), quick.thread()
    running = await slow.post(script([gate("g"), tokens(200, size=100)]))
    await slow.at_gate("g")
    for _ in range(200):
        body = filler.body(os.urandom(10_000).hex())
        answer = await quick.request("POST", filler.runs_url(), json=body)
        if answer.status != 200:
            break
    assert (answer.status, answer.body["error"]["code"]) == (503, "store_full")
    assert len((await filler.get())["runs"]) > 10
    slow.ledger.open("g")
    assert (await running).outcome == "success"
    await filler.delete()

    async def accepts():
        return (await quick.request("POST", filler.runs_url(), json=body)).status == 200

    await eventually(accepts)


async def test_store_items_leave_the_margin_free(quick):
    await start_small_nats(quick)
    async with sdk_for(await quick.start(edge=API)) as sdk:
        with pytest.raises(InternalServerError, match="the room that running work needs"):
            for key in range(100):
                await sdk.store.put_item(["big"], str(key), {"text": os.urandom(30_000).hex()})
        assert key > 20
        await sdk.store.delete_item(["big"], "0")
        assert len((await sdk.store.search_items(["big"], limit=100))["items"]) == key - 1


async def test_two_deployments_on_one_server_both_accept_runs_while_there_is_room(quick):
    nats = await start_small_nats(quick)
    for prefix in ("one", "two"):
        await quick.start(edge=("--prefix", prefix), worker=("--prefix", prefix))
    thread = quick.thread()
    # With 2 MB in use, each asks for 3 MB. The store cannot hold both reservations at once.
    while (await jetstream(nats.url, "INFO"))["storage"] < 2 << 20:
        for edge in (0, 1):
            body = thread.body(os.urandom(10_000).hex())
            answer = await quick.request("POST", thread.runs_url(edge), json=body)
            assert answer.status == 200, answer.body


@pytest.mark.parametrize("agent", ["deep", "plain"])
@pytest.mark.slow
async def test_checkpoints_grow_in_line_and_every_turn_rewinds_whole(quick, agent):
    thread, sizes = (await quick.start(agents=[agent])).thread(agent), []
    for turn in range(60):
        write = call("write_file", file_path=f"/{turn}", content="x" * 300)
        step = write if agent == "deep" else call("echo", text="x" * 300)
        await thread.run(messages=[user(script(step, f"Answer {turn}"), f"u{turn}")])
        if turn % 20 == 19:
            info = await jetstream(quick.nats.url, "STREAM.INFO.runwire_checkpoints")
            sizes.append(info["state"]["bytes"])
    print(sizes)
    # Later turns also pay for snapshots. Saving each state whole would give 5 here.
    assert sizes[2] - sizes[1] < 1.3 * sizes[0]
    whole = [message["id"] for message in (await thread.get())["messages"]]
    for turn in reversed(range(60)):
        if turn % 20 == 19:
            quick.workers[-1].kill()
            await quick.add_worker(*targets(agent))
        await thread.run(messages=[user("edited", f"u{turn}")])
        seen = [message["id"] for message in thread.ledger.read("model")[-1]["messages"]]
        assert seen == whole[: 4 * turn + 1]
        files = (await thread.get())["state"].get("files", {})
        assert len(files) == (turn if agent == "deep" else 0)

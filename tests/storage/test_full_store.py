"""What happens as the store of NATS fills, and once it is full."""

import os
import signal

import pytest
from langgraph_sdk.errors import InternalServerError

from tests.agents.growing import noise
from tests.support.cluster import start_cluster
from tests.support.drivers import DRIVERS
from tests.support.metrics import scrape, value
from tests.support.network import jetstream, stored
from tests.support.processes import NEWEST_NATS, OLDEST_NATS, Nats, eventually
from tests.support.script import gate, script, tokens
from tests.support.sdk import API, saying, sdk_for
from tests.support.stack import Thread, targets

LOOPING = "looping=tests.agents.growing:looping"
EACH_SERVER = pytest.mark.parametrize(
    "program", [OLDEST_NATS, NEWEST_NATS], ids=["oldest", "newest"]
)


async def start_small_nats(stack, program=None):
    """Give the stack a server whose store holds 4 MB."""
    (stack.folder / "nats.conf").write_text("jetstream { max_file_store: 4MB }")
    nats = Nats(stack.folder, "-c", stack.folder / "nats.conf", program=program)
    stack.env["RUNWIRE_NATS"] = (await stack.keep(nats).ready()).url
    return nats


@EACH_SERVER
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
    # Each finds the store's size by reserving all of it, which the other must not take for its end.
    while (await jetstream(nats.url, "INFO"))["storage"] < 2 << 20:
        for edge in (0, 1):
            body = thread.body(os.urandom(10_000).hex())
            answer = await quick.request("POST", thread.runs_url(edge), json=body)
            assert answer.status == 200, answer.body


async def test_a_run_that_never_stops_fails_alone_on_every_api(quick):
    for new_driver in DRIVERS:
        await start_small_nats(quick)
        quick.edges.clear()
        await quick.start(workers=0, edge=API)
        await quick.add_worker(*targets("deep"))
        other, runaway = new_driver(quick), new_driver(quick)
        waiting = await other.started(script([gate("g"), "Done"]))
        await other.thread.at_gate("g")
        await runaway.run(script(tokens(10**9, size=2000)))
        [run] = (await runaway.thread.get())["runs"][-1:]
        assert (run["status"], run["error"]["code"]) == ("error", "store_full"), new_driver
        other.thread.ledger.open("g")
        await (await other.watch(waiting)).ended()
        assert (await other.run(script("Again"))).text == "Again"
        assert await other.replies() == ["Done", "Again"]
        assert (await runaway.delete()).status == 204


@EACH_SERVER
async def test_a_background_run_with_default_options_cannot_fill_the_store(quick, program):
    await start_small_nats(quick, program)
    await quick.start(workers=0, edge=API)
    await quick.add_worker(LOOPING)
    async with sdk_for(quick) as sdk:
        run = await sdk.runs.create(
            "t", "looping", input=saying("9999 20000"), if_not_exists="create"
        )
        assert "no room" in (await sdk.runs.join("t", run["run_id"]))["__error__"]["message"]
        assert len((await sdk.runs.wait(None, "looping", input=saying("2 100")))["messages"]) == 3
        await quick.thread("looping", "t").agrees()


@pytest.mark.slow
async def test_a_metric_and_the_log_warn_before_anything_is_refused(quick):
    await start_small_nats(quick)
    edge, thread = (await quick.start()).edges[0], quick.thread()
    while True:
        assert (await thread.run(noise(len(thread.ledger.read()), 8000))).outcome == "success"
        samples = await scrape(quick, edge.url)
        size = value(samples, "runwire_store_size_bytes")
        if size and value(samples, "runwire_store_used_bytes") > 0.55 * size:
            break
    assert size == pytest.approx(4 << 20, rel=0.02)
    await edge.says("nearly full")


async def overfill(stack, nats, by=20_000):
    """Restart NATS with less room than it uses, as a release with no guard would have left it."""
    used = (await jetstream(nats.url, "INFO"))["storage"]
    nats.signal(signal.SIGTERM)
    await nats.exited()
    (stack.folder / "nats.conf").write_text(f"jetstream {{ max_file_store: {used - by} }}")
    await nats.restart()
    for edge in stack.edges:
        await stack.edge_ready(edge)


@pytest.fixture
async def filled(quick, request):
    """A full store with an idle thread, a small one, and one whose run has lost its worker."""
    nats = await start_small_nats(quick, getattr(request, "param", None))
    await quick.start(workers=0, edge=API)
    worker = await quick.add_worker(LOOPING)
    async with sdk_for(quick) as sdk:
        for name, steps in (("small", "1 10"), ("ended", "8 10000"), ("stuck", "1 10")):
            await sdk.runs.wait(name, "looping", input=saying(steps), if_not_exists="create")
        stuck = await sdk.runs.create(
            "stuck", "looping", input=saying("99 10000") | {"waits_at": 20}
        )
        await quick.thread("looping", "stuck").at_gate("g")
        later = await sdk.runs.create("ended", "looping", input=saying("1 10"), after_seconds=999)
        cron = await sdk.crons.create("looping", schedule="0 0 1 1 *", input=saying("1 10"))
        worker.kill()
        await overfill(quick, nats)
        with pytest.raises(InternalServerError, match="store of NATS is full"):
            await sdk.threads.create()
        yield sdk, stuck["run_id"], later["run_id"], cron["cron_id"]


async def can_be_replayed(stack, name):
    thread = Thread(stack, "looping", name)
    replay = await (await thread.watch(f"/runs/{(await thread.get())['runs'][0]['runId']}/events"))
    return replay.outcome == "success"


@pytest.mark.parametrize(
    "filled", [OLDEST_NATS, NEWEST_NATS], ids=["oldest", "newest"], indirect=True
)
@pytest.mark.parametrize("how", ["abort", "interrupt", "rollback", "new worker"])
async def test_the_run_that_filled_the_store_can_be_ended_and_its_thread_goes_on(
    quick, filled, how
):
    sdk, stuck, *_ = filled
    thread = quick.thread("looping", "stuck")
    if how == "abort":
        assert (await thread.abort(stuck))["status"] == "cancelled"
    elif how != "new worker":
        await sdk.runs.cancel("stuck", stuck, wait=True, action=how)
    await quick.add_worker(LOOPING)
    await (await thread.watch(f"/runs/{stuck}/events"))
    assert await thread.status(stuck) == ("error" if how == "new worker" else "cancelled")
    assert await can_be_replayed(quick, "small")
    assert (len((await thread.get())["messages"]) == 2) == (how == "rollback")
    await sdk.threads.delete("ended")
    await sdk.threads.delete("small")
    (quick.folder / "nats.conf").write_text("jetstream { max_file_store: 8MB }")
    nats = next(process for process in quick.processes if isinstance(process, Nats))
    nats.kill()
    await nats.restart()
    await quick.all_connected()
    thread.ledger.open("g")

    async def goes_on():
        body = thread.body("1 10")
        return (await quick.request("POST", thread.runs_url(), json=body)).status == 200

    await eventually(goes_on)
    shown = [message["id"] for message in (await thread.get())["messages"]]
    assert [m["id"] for m in (await sdk.threads.get("stuck"))["values"]["messages"]] == shown


@pytest.mark.parametrize("name", ["stuck", "ended", "small"])
async def test_any_thread_of_a_full_store_can_be_deleted_with_no_worker(quick, filled, name):
    sdk, *_ = filled
    await sdk.threads.delete(name)
    left = {thread["thread_id"] for thread in await sdk.threads.search()}
    assert left == {"stuck", "ended", "small"} - {name}
    if name != "small":  # It frees too little, so the oldest frames of others expire early.
        assert await can_be_replayed(quick, "small")


async def test_a_run_for_later_and_a_cron_can_be_stopped_in_a_full_store(filled):
    sdk, _, later, cron = filled
    await sdk.runs.cancel("ended", later, wait=True)
    await sdk.crons.delete(cron)
    assert (await sdk.runs.get("ended", later))["status"] == "interrupted"
    assert await sdk.crons.search() == []


@pytest.mark.slow
async def test_a_run_that_never_stops_fails_alone_in_a_cluster(quick):
    """A cluster whose store is full loses its leaders, so there it must never come to that."""
    (limit := quick.folder / "limit.conf").write_text("jetstream { max_file_store: 64MB }")
    await start_cluster(quick, options=("-c", limit))

    async def size():
        return value(await scrape(quick, quick.edges[0].url), "runwire_store_size_bytes")

    assert await eventually(size) == pytest.approx(64 << 20, rel=0.02)
    assert (await quick.thread().run(script(tokens(10**9, size=2000)))).outcome == "store_full"
    assert (await quick.thread().run("hi")).outcome == "success"


async def test_what_was_rolled_back_stays_so_when_a_later_run_is_ended_in_a_full_store(quick):
    nats = await start_small_nats(quick)
    await quick.start(workers=0, edge=API)
    worker, thread = await quick.add_worker(LOOPING), quick.thread("looping", "t")
    async with sdk_for(quick) as sdk:
        await sdk.runs.wait("t", "looping", input=saying("1 10"), if_not_exists="create")
        undone = await sdk.runs.create("t", "looping", input=saying("9 11") | {"waits_at": 5})
        await thread.at_gate("g")
        await sdk.runs.cancel("t", undone["run_id"], wait=True, action="rollback")
        stuck = await sdk.runs.create("t", "looping", input=saying("99 10000") | {"waits_at": 20})
        await thread.at_gate("g", 2)
        worker.kill()
        await overfill(quick, nats)
        await sdk.runs.cancel("t", stuck["run_id"], wait=True)
        await quick.add_worker(LOOPING)
        state = await sdk.threads.get_state("t")
    assert [message["content"] for message in state["values"]["messages"]][::2] == ["1 10"]


async def test_a_thread_can_be_deleted_when_only_items_fill_the_store(quick):
    nats = await start_small_nats(quick)
    await quick.start(edges=2, edge=API)
    thread = quick.thread()
    async with sdk_for(quick) as sdk, sdk_for(quick, edge=1) as other:
        await thread.run("A secret", edge=1)
        await sdk.store.put_item(["n"], "k", {"text": noise(1, 900_000)})
        assert len(await other.threads.search()) == 1
        await overfill(quick, nats, by=400_000)
        await thread.get(edge=1)
        await thread.delete()
        assert await sdk.threads.count() == 0

        async def is_gone_elsewhere():
            is_read = (await thread.request("GET", edge=1)).status == 200
            return not (is_read or await other.threads.count())

        await eventually(is_gone_elsewhere)
        assert await stored(nats.url, "threads") == await stored(nats.url, "events") == []
        await quick.all_connected()
        await sdk.store.delete_item(["n"], "k")
        [(_, _, tombstone)] = await eventually(lambda: stored(nats.url, "threads"))
    assert b'"deleted"' in tombstone


@EACH_SERVER
async def test_what_is_deleted_or_replaced_gives_its_room_back(quick, program):
    nats = await start_small_nats(quick, program)
    await quick.start(workers=0, edge=API)
    await quick.add_worker(LOOPING)
    async with sdk_for(quick) as sdk:
        for number in range(30):
            await sdk.store.put_item(["n"], "k", {"text": noise(number, 200_000)})
        if (
            program == OLDEST_NATS
        ):  # With room to spare, 2.9 counts a deleted value until it restarts.
            await sdk.store.put_item(["n"], "k", {"text": "small"})
        await sdk.store.delete_item(["n"], "k")
        await sdk.runs.wait("t", "looping", input=saying("20 9000"), if_not_exists="create")
        await sdk.threads.delete("t")

    async def is_empty():
        return (await jetstream(nats.url, "INFO"))["storage"] < 10_000

    await eventually(is_empty)

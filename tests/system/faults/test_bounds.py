"""Large answers, many viewers, copies and cancels of the LangGraph API stay within their bounds."""

import asyncio
import signal
import socket
import uuid

import aiohttp
import psutil
import pytest
from langgraph_sdk.errors import NotFoundError

from tests.agents.growing import noise
from tests.support.access import SECRET, as_user
from tests.support.metrics import scrape, value
from tests.support.network import FaultyProxy, jetstream
from tests.support.processes import eventually
from tests.support.script import gate, script
from tests.support.sdk import API, SERVED, saying, sdk_for


@pytest.fixture
async def sdk(quick):
    await quick.start(workers=0, edge=(*API, "--snapshot-buffer", 16 << 20))
    await quick.add_worker(*SERVED)
    async with sdk_for(quick) as client:
        yield client


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


async def growth(pid, work):
    """The result of some work, and the most memory that a process took for it, in MB."""
    before, task = megabytes(pid), asyncio.ensure_future(work)
    most = before
    while not (await asyncio.wait([task], timeout=0.02))[0]:
        most = max(most, megabytes(pid))
    return task.result(), most - before


@pytest.mark.slow
async def test_many_viewers_of_a_large_state_share_it(quick, sdk):
    await sdk.runs.wait("t", "looping", input=saying("1 2000000"), if_not_exists="create")
    run, edge = await sdk.runs.create("t", "looping", input=saying("4 100")), quick.edges[0]

    async def view():
        async with quick.http.get(f"{edge.url}/threads/t/runs/{run['run_id']}/stream") as response:
            return sum([len(chunk) async for chunk in response.content.iter_any()])

    sizes, grown = await growth(edge.pid, asyncio.gather(*(view() for _ in range(100))))
    heartbeat = len(b": heartbeat\n\n")  # A viewer that waits for a while gets some.
    assert {size - min(sizes) for size in sizes} <= set(range(0, 20 * heartbeat, heartbeat))
    assert min(sizes) > 5 * 2_000_000
    assert grown < 100 and "NATS" not in edge.output


async def test_a_long_history_and_a_large_search_are_sent_as_they_are_read(quick, sdk):
    await sdk.runs.wait("t", "looping", input=saying("1 1500000"), if_not_exists="create")
    await sdk.runs.wait("t", "looping", input=saying("70 100"))
    [worker], edge = quick.workers[0].graph_processes, quick.edges[0].pid
    reading = growth(worker, growth(edge, sdk.threads.get_history("t", limit=70)))
    (history, in_edge), in_worker = await reading
    assert [len(state["values"]["messages"]) for state in history] == list(range(73, 3, -1))
    assert max(in_edge, in_worker) < 70  # The answer has 105 MB.
    rest = await sdk.threads.get_history("t", limit=1000, before=history[-1]["checkpoint"])
    assert rest[0]["checkpoint_id"] == history[-1]["parent_checkpoint_id"]
    assert rest[-1]["parent_checkpoint_id"] is None
    for _ in range(3):
        await sdk.threads.copy("t")
    found = await sdk.threads.search(values={"size": 100}, offset=1)
    assert [thread["values"] for thread in found] == [history[0]["values"]] * 3


@pytest.fixture
async def narrow():
    """A client whose kernel takes little of an answer. By itself, it may take megabytes."""

    def new_socket(address):
        made = socket.socket(*address[:3])
        made.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 << 10)
        return made

    connector = aiohttp.TCPConnector(socket_factory=new_socket)
    async with aiohttp.ClientSession(connector=connector) as session:
        yield session


async def test_answers_that_nobody_reads_are_refused_at_the_limit(quick, sdk, narrow):
    url, responses = quick.edges[0].url, []
    for name in "abc":
        await sdk.runs.wait(name, "looping", input=saying("1 7000000"), if_not_exists="create")
    for name in "aabc":
        responses.append(await narrow.get(f"{url}/threads/{name}"))
    assert [response.status for response in responses] == [200, 200, 200, 503]
    assert "--snapshot-buffer" in await responses[-1].text()
    assert (await sdk.threads.update("c", metadata={"a": 1}))["metadata"]["a"] == 1  # A write.
    assert (await responses[2].json())["values"]["messages"][1]["content"] == noise(1, 7_000_000)
    assert (await sdk.threads.get("c"))["thread_id"] == "c"
    for response in responses:
        response.close()


async def test_cancelling_all_stops_runs_with_no_thread_of_crons_and_for_later(quick, sdk):
    waits, thread = saying(script(gate("g"))), await sdk.threads.create()
    runs = [
        await sdk.runs.create(None, "deep", input=waits),
        await sdk.runs.create(None, "deep", input=waits, after_seconds=999),
        await sdk.runs.create(thread["thread_id"], "deep", input=waits, after_seconds=999),
        await sdk.runs.create("busy", "deep", input=waits, if_not_exists="create"),
    ]

    async def count(status):
        return value(await scrape(quick, quick.edges[0].url), f"runwire_runs_{status}")

    async def cron_has_started():
        return await count("running") > 2

    async def none_is_open():
        return await count("running") == await count("queued") == 0

    cron = await sdk.crons.create("deep", schedule="* * * * * *", input=waits)
    await eventually(cron_has_started)
    await sdk.crons.delete(cron["cron_id"])
    await sdk.runs.cancel_many(status="all")
    await eventually(none_is_open)
    for run in runs:
        assert (await sdk.runs.get(run["thread_id"], run["run_id"]))["status"] == "interrupted"


async def test_cancelling_all_stops_only_the_callers_runs(quick):
    await quick.start(edge=(*API, "--jwt-secret", SECRET))
    runs = {}
    for name in ("ann", "bob"):
        async with sdk_for(as_user(quick, name)) as sdk:
            runs[name] = await sdk.runs.create(None, "deep", input=saying("hi"), after_seconds=999)
            if name == "bob":
                await sdk.runs.cancel_many(status="pending")
    for name, status in (("ann", "pending"), ("bob", "interrupted")):
        async with sdk_for(as_user(quick, name)) as sdk:
            if name == "bob":
                await sdk.runs.join(runs[name]["thread_id"], runs[name]["run_id"])
            assert (await sdk.runs.get(runs[name]["thread_id"], runs[name]["run_id"]))[
                "status"
            ] == status


async def test_a_rollback_holds_for_a_run_that_another_has_already_interrupted(quick, sdk):
    first = await sdk.runs.create(
        "t", "deep", input=saying(script(gate("g"))), if_not_exists="create"
    )
    await quick.thread("deep", "t").at_gate("g")
    quick.workers[0].signal(signal.SIGSTOP)
    second = await sdk.runs.create(
        "t", "deep", input=saying("second"), multitask_strategy="interrupt"
    )
    try:
        await sdk.runs.cancel("t", first["run_id"], action="rollback")
        expected = ["second", "ok"]
    except NotFoundError:  # The edge has ended it by now, and says that it was too late.
        expected = [script(gate("g")), "second", "ok"]
    quick.workers[0].signal(signal.SIGCONT)
    output = await sdk.runs.join("t", second["run_id"])
    assert [message["content"] for message in output["messages"]] == expected


@pytest.mark.slow
async def test_the_checkpoints_of_a_copy_whose_edge_died_are_removed(quick, sdk):
    await sdk.runs.wait("t", "looping", input=saying("30 300000"), if_not_exists="create")

    async def subjects():
        query = {"subjects_filter": ">"}
        info = await jetstream(quick.nats.url, "STREAM.INFO.runwire_checkpoints", query)
        return set(info["state"]["subjects"])

    async def has(count):
        return len(await subjects()) == count

    before = await subjects()
    async with FaultyProxy(quick.nats, delay=0.002) as slow:
        doomed = await quick.add_edge(*API, env={"RUNWIRE_NATS": slow.url})
        copying = asyncio.create_task(quick.request("POST", doomed.url + "/threads/t/copy"))
        await eventually(lambda: has(len(before) + 2))  # The note, and the new checkpoints.
        doomed.kill()
        with pytest.raises(aiohttp.ClientError):
            await copying
    await eventually(lambda: has(len(before)), 60)
    assert await subjects() == before and len(await sdk.threads.search()) == 1


async def test_eight_writers_of_one_large_item_all_succeed(quick, sdk):
    for _ in range(3):
        await quick.add_worker()
    values = [{"text": noise(number, 3_000_000)} for number in range(8)]
    await asyncio.gather(*(sdk.store.put_item(["n"], "k", item) for item in values))
    assert (await sdk.store.get_item(["n"], "k"))["value"] in values


async def test_listing_namespaces_reads_no_value(quick, sdk):
    namespaces = [["plain"], ["ann@example", "é"], list("abcdefghij"), list("abcdefghik")]
    for number in range(24):
        item = {"text": noise(number, 200_000)}
        await sdk.store.put_item(namespaces[number % 4], str(uuid.uuid4()), item)
    quick.workers[0].kill()
    async with FaultyProxy(quick.nats) as counting:
        await quick.add_worker(env={"RUNWIRE_NATS": counting.url})
        before = counting.bytes_from_server
        assert (await sdk.store.list_namespaces())["namespaces"] == sorted(namespaces)
        assert counting.bytes_from_server - before < 200_000


@pytest.mark.slow
async def test_a_run_whose_custom_events_pile_up_fails_alone(quick):
    await quick.start(workers=0)
    await quick.add_worker("flooding=tests.agents.growing:flooding")
    thread = quick.thread("flooding")
    run_id = await thread.submit("go")
    await thread.at_gate("g")
    thread.ledger.open("g")

    async def error():
        return (await thread.get(f"/runs/{run_id}")).get("error")

    assert (await eventually(error, 60))["code"] == "too_much_output"

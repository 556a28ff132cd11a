"""What an edge asks of workers that are blocked, slow or gone."""

import asyncio
import json
import signal

import pytest
from langgraph_sdk.errors import InternalServerError

from runwire.rpc.graph_client import GraphClient
from runwire.rpc.worker_queries import UseStore, answer_queries, ask_worker
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.tasks import Tasks
from tests.support.processes import eventually
from tests.support.sdk import API, sdk_for
from tests.support.stack import targets

KEYS = [str(number) for number in range(20)]


@pytest.fixture
async def sdk(quick):
    async with sdk_for(await quick.start(edge=(*API, "--max-rate", "0"))) as client:
        yield client


@pytest.fixture
async def bus(quick):
    await quick.start(edges=0, workers=0)
    bus = Bus(BusSettings(nats=quick.nats.url), "test")
    await bus.open()
    yield bus
    await bus.close()


async def test_a_blocked_worker_undoes_no_acknowledged_write(quick, sdk):
    blocked = await quick.add_worker()

    async def write(key):
        await sdk.store.put_item(["changed"], key, {"value": "old"})
        await sdk.store.put_item(["deleted"], key, {"value": "old"})
        await sdk.store.delete_item(["revived"], key)

    async def write_again(key):
        await sdk.store.put_item(["changed"], key, {"value": "new"})
        await sdk.store.delete_item(["deleted"], key)
        await sdk.store.put_item(["revived"], key, {"value": "new"})

    async def write_twice(key):
        await write(key)
        await write_again(key)

    blocked.signal(signal.SIGSTOP)
    writes = [asyncio.create_task(write_twice(key)) for key in KEYS]
    await asyncio.wait(writes, timeout=5)
    blocked.signal(signal.SIGCONT)
    await asyncio.gather(*writes)
    # A worker that stops answers what it has been sent.
    blocked.signal(signal.SIGTERM)
    await blocked.exited()
    items = (await sdk.store.search_items([], limit=100))["items"]
    assert sorted((*item["namespace"], item["key"], item["value"]["value"]) for item in items) == [
        (namespace, key, "new") for namespace in ("changed", "revived") for key in sorted(KEYS)
    ]


class SlowWorker:
    """Answers queries once it is let, and notes what becomes of each."""

    def __init__(self):
        self.events, self.go_on = [], asyncio.Event()

    async def answer(self, query):
        self.events.append("started")
        try:
            await self.go_on.wait()
        except asyncio.CancelledError:
            self.events.append("stopped")
            raise
        return b"null"


@pytest.mark.parametrize("operation", ["get", "put"])
async def test_slow_work_is_done_once_and_stops_when_nobody_waits(bus, operation):
    worker, tasks = SlowWorker(), Tasks()
    await answer_queries(bus, "slow", None, worker.answer, tasks)
    query = UseStore(operation=operation, arguments={})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(ask_worker(bus, "slow", query), 4.5)
    await eventually(lambda: not len(tasks))
    assert worker.events == ["started", "stopped"]
    worker.go_on.set()
    assert await ask_worker(bus, "slow", query) == b"null"


async def test_a_thread_with_no_stored_values_and_no_worker_fails_no_search(quick, sdk):
    retired, _ = await quick.add_worker(*targets("plain")), await quick.add_edge()
    for agent in ("plain", "deep"):
        await quick.thread(agent, agent).run("hi", edge=1)  # That edge has no --langgraph-api.
    retired.kill()
    by_values = asyncio.create_task(sdk.threads.search(values={"files": {"/a": 1}}))
    found = {thread["thread_id"]: thread["values"] for thread in await sdk.threads.search()}
    assert (found["plain"], len(found["deep"]["messages"])) == (None, 2)
    with pytest.raises(InternalServerError, match="needs a worker of 'plain'"):
        await by_values


@pytest.mark.slow
async def test_a_blocked_edge_undoes_no_write_of_a_graph(quick, sdk):
    blocked, bus = await quick.add_edge(), Bus(BusSettings(nats=quick.nats.url), "worker")
    await bus.open()
    client = GraphClient(bus)

    async def put(key, value):
        item = json.dumps({"namespace": ["n"], "key": key, "value": {"value": value}}).encode()
        assert (await anext(client.send("PUT", "/store/items", {}, item))).status == 204

    await put("warm", "")
    blocked.signal(signal.SIGSTOP)
    # Half of them go to the blocked edge, and half of those to the other when they are repeated.
    keys = [str(number) for number in range(80)]
    old_writes = [asyncio.create_task(put(key, "old")) for key in keys]
    assert (await asyncio.wait(old_writes, timeout=2))[1]
    written = {key for key, write in zip(keys, old_writes, strict=True) if write.done()}
    await asyncio.wait(old_writes, timeout=10)
    again = [
        k for k, write in zip(keys, old_writes, strict=True) if write.done() and k not in written
    ]
    for key in again:
        await sdk.store.put_item(["n"], key, {"value": "new"})
    blocked.signal(signal.SIGCONT)
    await asyncio.gather(*old_writes)
    await quick.edge_ready(blocked)
    await sdk.store.list_namespaces()
    assert {(await sdk.store.get_item(["n"], key))["value"]["value"] for key in again} == {"new"}
    await bus.close()

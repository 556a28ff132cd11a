"""A process notices when a part of itself cannot work."""

import asyncio
import gc
import json
import time
import weakref

import nats
import pytest

from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.threads.cache import ThreadCache
from tests.support.processes import Nats, eventually, free_port
from tests.support.script import gate, script
from tests.support.stack import targets


async def test_a_client_that_leaves_right_after_its_post_aborts_the_run(quick):
    await quick.start()
    port, threads = int(quick.edges[0].url.rpartition(":")[2]), []
    for number in range(60):
        threads.append(thread := quick.thread())
        body = json.dumps(thread.body(script(gate("never")))).encode()
        head = "POST /agents/deep/runs?on_disconnect=abort HTTP/1.1\r\nHost: localhost\r\n"
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        until = time.perf_counter() + number * 0.0001
        while time.perf_counter() < until:
            pass
        writer.close()
        await writer.wait_closed()
        await asyncio.sleep(0.01)

    async def statuses():
        found = [await thread.request("GET") for thread in threads]
        return {one.body["runs"][0]["status"] for one in found if one.status == 200}

    async def all_cancelled():
        return await statuses() == {"cancelled"}

    await eventually(all_cancelled, 15)


@pytest.mark.slow
async def test_a_worker_whose_second_connection_is_refused_says_so_and_is_not_ready(quick):
    config = quick.folder / "nats.conf"
    config.write_text("max_connections: 2\n")
    server = await quick.keep(Nats(quick.folder, "-c", config)).ready()
    quick.env["RUNWIRE_NATS"], port = server.url, free_port()
    other = await nats.connect(server.url)
    worker = quick.keep(quick.runwire("worker", *targets("deep"), "--metrics-port", port))
    await worker.says("maximum connections exceeded")
    assert (await quick.request("GET", f"http://127.0.0.1:{port}/readyz")).status == 503
    await other.close()
    await worker.says("serves")
    assert (await quick.request("GET", f"http://127.0.0.1:{port}/readyz")).status == 200


async def test_the_thread_cache_is_bounded_in_bytes(quick):
    await quick.start()
    quick.workers[0].kill()
    for name, size in {"a": 400_000, "b": 400_000, "c": 400_000, "huge": 1_500_000}.items():
        await quick.thread(id=name).submit("x" * size)
    bus = Bus(BusSettings(nats=quick.nats.url), "test")
    await bus.open()
    cache, kept = ThreadCache(bus, max_bytes=1_000_000), weakref.WeakValueDictionary()
    for name in ("a", "b", "c", "huge"):
        kept[name] = cache.get("deep", name)
        assert (await kept[name].refresh()).runs
    await bus.close()
    gc.collect()
    assert set(kept) == {"b", "c", "huge"}  # It also keeps the last one that is too large.

"""Processes make what they need on a broker that has none of it yet."""

import asyncio

from runwire.nats.pulling import consumer_info, ensure_durable
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from tests.support.network import jetstream
from tests.support.processes import Nats


async def test_processes_that_start_together_all_find_their_streams(quick):
    """nats-server 2.9 tells about one loser in a hundred that the winner's subjects overlap."""
    nats = await quick.keep(Nats(quick.folder)).ready()

    async def from_the_start():
        return {"deliver_policy": "all"}

    async def start(prefix):
        bus = Bus(BusSettings(nats=nats.url, prefix=prefix), "test")
        try:
            await bus.open()
            config = {"durable_name": "all", "ack_policy": "explicit", "ack_wait": 10**9}
            await ensure_durable(bus, "threads", config, from_the_start)
            return (await consumer_info(bus, "threads", "all"))["created"]
        finally:
            await bus.close()

    for number in range(60):
        assert len(set(await asyncio.gather(*(start(f"p{number}") for _ in range(6))))) == 1


async def test_a_foreign_stream_on_the_subjects_is_refused_with_the_way_out(quick):
    nats = await quick.keep(Nats(quick.folder)).ready()
    await jetstream(nats.url, "STREAM.CREATE.theirs", {"name": "theirs", "subjects": ["runwire.>"]})
    edge = quick.keep(quick.runwire("edge", "--port=0", "--nats", nats.url))
    assert await edge.exited() == 1
    assert "subjects under 'runwire'" in edge.output and "--prefix" in edge.output

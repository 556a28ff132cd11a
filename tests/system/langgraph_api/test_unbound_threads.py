"""A thread has no agent until its first run, and is found by its id all the while."""

import asyncio
import re

import nats

from tests.support.processes import eventually
from tests.support.sdk import API, opened, sdk_for
from tests.support.stack import GRAPHS


async def test_a_thread_is_always_found_while_its_first_run_starts(api):
    async def race():
        thread_id = (await writer.threads.create())["thread_id"]
        starting = asyncio.create_task(writer.runs.wait(thread_id, "steps", input={}))
        patches = 0
        while not starting.done():
            await asyncio.gather(
                reader.threads.get(thread_id),
                reader.runs.list(thread_id),
                reader.threads.get_state(thread_id),
                reader.threads.update(thread_id, metadata={f"key{patches}": 1}),
            )
            patches += 1
        await starting

        async def has_every_patch():
            metadata = (await writer.threads.get(thread_id))["metadata"]
            return all(f"key{number}" in metadata for number in range(patches))

        await eventually(has_every_patch)

    async with sdk_for(api, 0) as writer, sdk_for(api, 1) as reader:
        for _ in range(10):
            await asyncio.gather(race(), race(), race())


async def test_a_copy_cannot_take_the_id_of_an_unbound_thread(api, sdk):
    unbound, source = await opened(sdk, api, metadata={"mine": True}), api.thread()
    await source.run("hi")
    refused = await source.request("POST", "/copy", json={"threadId": unbound.id})
    assert (refused.status, refused.body["error"]["code"]) == (409, "thread_exists")
    assert (await sdk.threads.get(unbound.id))["metadata"] == {"mine": True}


async def test_a_lookup_by_id_reads_only_the_log_that_has_the_thread(quick):
    await quick.start(agents=GRAPHS, edge=API)
    await (thread := quick.thread("plain")).run("hi")
    client, read = await nats.connect(quick.nats.url), set()

    async def note(message):
        read.update(re.findall(rf"runwire\.threads\.([^.]+)\.{thread.id}", message.data.decode()))

    await client.subscribe("$JS.API.STREAM.MSG.GET.runwire_threads", cb=note)
    await client.flush()
    async with sdk_for(quick) as sdk:
        await sdk.runs.list(thread.id)
    await client.drain()
    assert read == {"plain"}

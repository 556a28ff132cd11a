"""The store fills past its margin for a while, with another program's data and a runaway run."""

import asyncio
import random

import nats

from tests.chaos.users import Story, ends_run
from tests.support.script import gate, script, tokens

CHUNK = 512 << 10


def store_size(runs):
    """Room for all of a campaign's runs, and little enough to fill quickly."""
    return (96 << 20) + runs * (400 << 10)


async def fill_store(stack, size):
    """Give the broken promises. Other users' runs go on meanwhile, and none of them may fail."""
    story = Story(stack.thread(), random.Random(0))
    body = story.thread.body(script([gate("g"), tokens(10**9, size=20_000)]))
    runaway = asyncio.create_task(story.stitch("POST", None, ends_run, json=body))
    while not story.thread.ledger.read("at_gate"):
        await asyncio.sleep(0.1)
    client = await nats.connect([broker.url for broker in stack.brokers])
    jetstream, replicas = client.jetstream(timeout=20), len(stack.brokers)
    await patiently(jetstream.add_stream, name="other", subjects=["other"], num_replicas=replicas)
    used = (await patiently(jetstream.account_info)).storage // replicas
    for _ in range((int(max(0.68 * size, size - (250 << 20))) - used) // CHUNK):
        await patiently(jetstream.publish, "other", bytes(CHUNK))
    story.thread.ledger.open("g")
    last = (await runaway)[-1]
    # Deleting must work now, while new runs are refused.
    await story.delete()
    await patiently(jetstream.purge_stream, "other")
    await client.close()
    return [] if last.get("code") == "store_full" else [(13, f"a runaway run ended with {last}")]


async def patiently(request, *arguments, **options):
    """A cluster may still be electing a leader after the fault before this one."""
    for _ in range(100):
        try:
            return await request(*arguments, **options)
        except (nats.errors.Error, TimeoutError):
            await asyncio.sleep(0.3)
    return await request(*arguments, **options)

"""Streams lose their tails, or go back to a backup, while runs are in progress.

Lost data breaks the promises about what viewers have seen. What must still hold is that every run
ends, that the next turn works, and that its model is given what a reload shows.
"""

import asyncio
import itertools

from tests.support.script import call, script, tokens

STREAMS = ("threads", "events", "checkpoints", "store", "agents", "keys")
THREADS = 8


async def damage_each_stream(stack, rng, counts):
    broken = []
    for kind, consumers in itertools.product(STREAMS, (False, True)):
        fault = f"{kind}: {'older backup' if consumers else 'lost tail'}"
        counts[fault] += 1
        threads = [stack.thread() for _ in range(THREADS)]
        await keep_busy(threads, rng)
        backup = await stack.nats.backup()
        await stack.all_connected()
        await keep_busy(threads, rng)
        await stack.nats.roll_back(backup, kind, consumers=consumers)
        await stack.all_connected()
        for why in await asyncio.gather(*map(what_is_wrong, threads)):
            broken += [(13, f"after {fault}: {why}")] if why else []
    return broken


async def keep_busy(threads, rng):
    for thread in threads * 2:
        steps = [call("echo", text="x"), call("memory", key="k", text="v")]
        await thread.submit(script(*steps, [tokens(rng.randrange(1, 30), pause=0.02)]))
    await asyncio.sleep(rng.uniform(0.2, 1.5))


async def what_is_wrong(thread):
    try:
        run = await thread.run("after the damage")
    except (AssertionError, TimeoutError) as error:
        return f"{thread.id} did not get through its next turn: {error!r}"
    found = await thread.get()
    shown = [message.get("content") or "" for message in found["messages"]]
    if run.outcome != "success":
        return f"{thread.id} ended its next turn as {run.outcome}"
    if thread.model_saw() != shown[:-1]:
        return f"the model of {thread.id} was not given what viewers have"
    return None

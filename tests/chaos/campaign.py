"""Runs with several viewers each, while workers, edges and the broker are killed and frozen."""

import asyncio
import random
import signal
from collections import Counter

from tests.chaos.checker import check_thread, check_writers
from tests.chaos.users import RUNS_PER_THREAD, Story
from tests.harness.network import stored

THREADS_AT_ONCE = 12
FAULTS = [
    *[("worker", how) for how in ("kill", "freeze", "terminate")] * 2,
    *[("edge", how) for how in ("kill", "freeze", "terminate")],
    *[("broker", how) for how in ("kill", "freeze")],
]


async def campaign(stack, runs, seed, fencing=True, faults=FAULTS):
    """Give the broken promises, and counts of what happened."""
    # No run should be given up only because the dice chose its worker several times.
    stack.env |= {
        "RUNWIRE_MAX_ATTEMPTS": "20",
        "RUNWIRE_KEEPALIVE": "2",
        "RUNWIRE_DRAIN_TIMEOUT": "1",
    }
    stack.env |= {} if fencing else {"TEST_NO_FENCING": "1"}
    await stack.start(edges=2, workers=3)
    counts, broken, slots = Counter(), [], asyncio.Semaphore(THREADS_AT_ONCE)

    async def tell(number):
        thread = stack.thread(id=f"t{number}")
        async with slots:
            try:
                story = await Story(thread, random.Random(f"{seed} {number}")).play()
            except* (TimeoutError, AssertionError) as stuck:
                broken.append((2, f"{thread.id}: {stuck.exceptions[0]!r}"))
            else:
                broken.extend(
                    (promise, f"{thread.id} {why}") for promise, why in check_thread(story)
                )
                counts.update(
                    f"runs that ended as {run['status']}" for run in story["final"]["runs"]
                )
                counts["takeovers"] += sum(
                    max(0, run["attempts"] - 1) for run in story["final"]["runs"]
                )

    told = asyncio.gather(*map(tell, range(runs // RUNS_PER_THREAD)))
    rng = random.Random(seed)
    while not told.done():
        for target, how in rng.sample(faults, len(faults)):
            await asyncio.wait([told], timeout=rng.uniform(0.5, 2))
            if not told.done():
                counts[f"{target}: {how}"] += 1
                await strike(stack, rng, target, how)
    await told
    for kind in ("events", "checkpoints"):
        broken += check_writers(await stored(stack.nats.url, kind))
    return broken, counts


async def strike(stack, rng, target, how):
    victim = rng.choice(
        {"worker": stack.workers, "edge": stack.edges, "broker": [stack.nats]}[target]
    )
    if how == "freeze":
        victim.signal(signal.SIGSTOP)
        await asyncio.sleep(rng.uniform(3.5, 5) if target == "worker" else rng.uniform(1, 4))
        victim.signal(signal.SIGCONT)
        return
    victim.signal(signal.SIGKILL if how == "kill" else signal.SIGTERM)
    await victim.exited()
    await asyncio.sleep(rng.uniform(0, 3 if target == "broker" else 0.5))
    victim.start()
    await victim.says("serves|Edge listens|Server is ready")

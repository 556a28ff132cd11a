"""Runs with several viewers each, while processes are killed, frozen, cut off and poisoned."""

import asyncio
import contextlib
import os
import random
import signal
from collections import Counter

from tests.chaos.checker import check_thread, check_writers
from tests.chaos.damage import damage_each_stream
from tests.chaos.users import RUNS_PER_THREAD, Story, ends_run
from tests.support.cluster import start_cluster
from tests.support.network import FaultyProxy, stored
from tests.support.script import script

THREADS_AT_ONCE = 12
FAULTS = [
    *[("worker", how) for how in ("kill", "freeze", "terminate")] * 2,
    *[("edge", how) for how in ("kill", "freeze", "terminate")],
    *[("broker", how) for how in ("kill", "freeze")],
    *[(target, "partition") for target in ("worker", "edge")],
    ("graph process", "kill"),
    ("graph process", "poison"),
]


async def campaign(stack, runs, seed, fencing=True, faults=FAULTS, cluster=False):
    """Give the broken promises, and counts of what happened."""
    # No run should be given up only because the dice chose its worker several times.
    stack.env |= {
        "RUNWIRE_MAX_ATTEMPTS": "20",
        "RUNWIRE_KEEPALIVE": "2",
        "RUNWIRE_DRAIN_TIMEOUT": "1",
    }
    stack.env |= {} if fencing else {"TEST_NO_FENCING": "1"}
    if cluster:
        stack.brokers = [*(await start_cluster(stack, edges=1, workers=2)).values()]
    else:
        stack.brokers = [(await stack.start(edges=1, workers=2)).nats]
    async with FaultyProxy(stack.brokers[0]) as one, FaultyProxy(stack.brokers[-1]) as other:
        stack.cables = {"worker": one, "edge": other}
        await stack.add_worker(env={"RUNWIRE_NATS": one.url})
        await stack.add_edge(env={"RUNWIRE_NATS": other.url})
        broken, counts = await tell_stories(stack, runs, seed, faults)
        for kind in ("events", "checkpoints"):
            broken += check_writers(await stored(stack.env["RUNWIRE_NATS"].split(",")[0], kind))
        if faults is FAULTS and fencing and not cluster:
            broken += await damage_each_stream(stack, random.Random(seed), counts)
    return broken, counts


async def poison(stack):
    """Give the broken promises of a run that kills every process that takes it."""
    story = Story(stack.thread(), random.Random(0))
    body = story.thread.body(script([{"die": True}]))
    last = (await story.stitch("POST", None, ends_run, json=body))[-1]
    return [] if last.get("code") == "too_many_attempts" else [(13, f"poison ended with {last}")]


async def tell_stories(stack, runs, seed, faults):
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
    rng, poisoned = random.Random(seed), []
    while not told.done():
        for target, how in rng.sample(faults, len(faults)):
            await asyncio.wait([told], timeout=rng.uniform(0.5, 2))
            if not told.done():
                counts[f"{target}: {how}"] += 1
                if how == "poison":
                    poisoned.append(asyncio.create_task(poison(stack)))
                else:
                    await strike(stack, rng, target, how)
    await told
    for task in poisoned:
        broken += await task
    return broken, counts


async def strike(stack, rng, target, how):
    if how == "partition":
        await stack.cables[target].partition(rng.uniform(2, 7))
        return
    if target == "graph process":
        for pid in rng.choice(stack.workers).graph_processes[:1]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return
    victim = rng.choice(
        {"worker": stack.workers, "edge": stack.edges, "broker": stack.brokers}[target]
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

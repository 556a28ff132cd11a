"""Runs with several viewers each, while processes are killed, frozen, cut off and poisoned.

Two of five threads are on the LangGraph API. One of five waits at questions through deploys.
"""

import asyncio
import contextlib
import os
import random
import signal
from collections import Counter

from tests.chaos.api_checker import check_api_story
from tests.chaos.api_users import ApiStory
from tests.chaos.checker import check_thread, check_writers
from tests.chaos.damage import damage_each_stream
from tests.chaos.filling import fill_store, store_size
from tests.chaos.releases import AGENT, RELEASES, TARGET, AskedStory, deploy, roll_out
from tests.chaos.users import RUNS_PER_THREAD, Story, ends_run
from tests.support.cluster import start_cluster
from tests.support.network import FaultyProxy, stored
from tests.support.processes import Nats
from tests.support.script import script
from tests.support.stack import targets

THREADS_AT_ONCE = 12
FAULTS = [
    *[("worker", how) for how in ("kill", "freeze", "terminate")] * 2,
    *[("edge", how) for how in ("kill", "freeze", "terminate")],
    *[("broker", how) for how in ("kill", "freeze")],
    *[(target, "partition") for target in ("worker", "edge")],
    ("graph process", "kill"),
    ("graph process", "poison"),
    ("graph process", "block"),
    ("store", "fill"),
    *[("release", how) for how in ("deploy", "rollout")] * 2,
]


async def campaign(stack, runs, seed, fencing=True, faults=FAULTS, cluster=False):
    """Give the broken promises, and counts of what happened."""
    # No run should be given up only because the dice chose its worker several times.
    stack.env |= {
        "RUNWIRE_MAX_ATTEMPTS": "20",
        "RUNWIRE_KEEPALIVE": "2",
        "RUNWIRE_DRAIN_TIMEOUT": "1",
        "RUNWIRE_LANGGRAPH_API": "true",
        "RUNWIRE_DEV": "true",
        "RUNWIRE_RECORD_PROMPTS": "true",
    }
    stack.env |= RELEASES["v1"]
    stack.targets = lambda *names: [*targets(*names), TARGET]
    stack.env |= {} if fencing else {"TEST_NO_FENCING": "1"}
    limit = stack.folder / "limit.conf"
    limit.write_text(f"jetstream {{ max_file_store: {store_size(runs)} }}")
    if cluster:
        nodes = await start_cluster(stack, edges=1, workers=2, options=("-c", limit))
        stack.brokers = [*nodes.values()]
    else:
        stack.broker = lambda folder: Nats(folder, "-c", limit)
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

    async def over_agui(name, rng):
        story = await Story(stack.thread(id=name), rng).play()
        return check_thread(story), story["final"]["runs"]

    async def over_langgraph_api(name, rng):
        story = await ApiStory(stack, name, rng).play()
        counts["LangGraph API: threads"] += 1
        counts["LangGraph API: threads with a write that got no answer"] += story["unsure"]
        counts["LangGraph API: crons"] += bool(story["cron"])
        counts.update(f"LangGraph API: runs, {run['kind']}" for run in story["runs"])
        return check_api_story(story), story["view"]["runs"]

    async def through_deploys(name, rng):
        faults, final_runs = await AskedStory(stack.thread(AGENT, name), rng).play()
        ends = (run["error"]["code"] if "error" in run else run["status"] for run in final_runs)
        counts.update(f"Through deploys: runs that ended as {end}" for end in ends)
        return faults, final_runs

    plays = [over_agui, over_langgraph_api, through_deploys, over_agui, over_langgraph_api]

    async def tell(number):
        name, play = f"t{number}", plays[number % len(plays)]
        async with slots:
            try:
                faults, final_runs = await play(name, random.Random(f"{seed} {number}"))
            except* (TimeoutError, AssertionError) as stuck:
                broken.append((2, f"{name}: {stuck.exceptions[0]!r}"))
            else:
                broken.extend((promise, f"{name} {why}") for promise, why in faults)
                counts["takeovers"] += sum(max(0, run["attempts"] - 1) for run in final_runs)
                if play is over_agui:
                    counts.update(f"AG-UI: runs that ended as {r['status']}" for r in final_runs)

    told = asyncio.gather(*map(tell, range(runs // RUNS_PER_THREAD)))
    rng, poisoned = random.Random(seed), []
    while not told.done():
        for target, how in rng.sample(faults, len(faults)):
            await asyncio.wait([told], timeout=rng.uniform(0.5, 2))
            if not told.done():
                counts[f"{target}: {how}"] += 1
                if how == "poison":
                    poisoned.append(asyncio.create_task(poison(stack)))
                elif how == "fill":
                    broken += await fill_store(stack, store_size(runs))
                elif target == "release":
                    await (deploy if how == "deploy" else roll_out)(stack, rng)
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
                os.kill(pid, signal.SIGKILL if how == "kill" else signal.SIGSTOP)
                if how == "block":  # As by a tool that holds the event loop. Its leases are kept.
                    await asyncio.sleep(rng.uniform(2.5, 5))
                    os.kill(pid, signal.SIGCONT)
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

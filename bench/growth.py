"""What gets dearer with a long thread, a full store, a large state and a long life."""

import asyncio
import re
import time
import uuid

from bench.figures import median, samples
from bench.reply import Reply
from bench.seed_store import broker, copy_thread
from bench.servers import AGENTS, beside, in_turns, megabytes, runwire

TURN = Reply(50)
STORED = "Opening an idle thread that no process has in memory"


async def long_threads(report, options):
    """Each round has the next 20 turns of one long thread, and turns 21 to 40 of a new one."""
    found, long = samples(), uuid.uuid4().hex
    async with runwire() as ours:
        both = [ours, await beside(ours, "bare")]
        earlier = max(20, 300 - 10 * options.rounds)
        await asyncio.gather(*(one.load(TURN, waves=earlier, thread=long) for one in both))
        for _ in range(options.rounds):
            threads = {30: uuid.uuid4().hex, 300: long}
            await asyncio.gather(*(one.load(TURN, waves=20, thread=threads[30]) for one in both))
            for turn, thread in threads.items():
                async with both[0].metered() as used, both[1].metered() as bare:
                    for one in in_turns(both, 20):
                        await one.load(TURN, thread=thread)
                found[turn]["Runwire"].append(used.total() * 1e3 / 20)
                found[turn]["bare"].append(bare.total() * 1e3 / 20)
                found[turn]["own"].append((used.total() - bare.total()) * 1e3 / 20)

    report.table("CPU of a turn (ms)", "Runwire", "Bare graph", "Runwire's own")
    for turn, series in found.items():
        report.row(f"Turn {turn}", *series.values())
    report.table("Long threads", "Judged", "Target")
    ratio = median(found[300]["own"]) / median(found[30]["own"])
    report.judged("Runwire's own CPU, turn 300 to turn 30", value=ratio, most=2)


async def cold_workers(report, options):
    """Cold turns are spread over the runs between two snapshots."""
    thread, done = uuid.uuid4().hex, 0
    report.table("CPU of a turn (ms)", "Warm worker", "Cold worker", "Ratio", "Target")
    async with runwire() as ours:
        for turn in (300, 1000):
            await ours.load(TURN, waves=turn - done, thread=thread)
            warm, cold, done = [], [], turn + 3 * options.rounds
            for _ in range(options.rounds):
                await replace_worker(ours)
                for series in (cold, [], warm):
                    async with ours.metered() as used:
                        await ours.load(TURN, thread=thread)
                    series.append(used.total() * 1e3)
            report.judged(f"Turn {turn:,}", warm, cold, value=median(cold) / median(warm), most=2.5)


async def replace_worker(ours):
    ours.parts["worker"].kill()
    ours.parts["worker"] = await ours.stack.add_worker(*AGENTS)
    await ours.warm_up()


async def many_threads(report, options):
    found, ids = samples(), {}
    async with runwire() as few, runwire() as many:
        for ours, count in ((few, 100), (many, 100_000)):
            async with broker(ours.stack) as nats:
                ids[ours] = await copy_thread(ours, nats, TURN, count)
        for number, ours in enumerate(in_turns([few, many], options.rounds)):
            found["Starting a run"][ours].append(median(await ours.load(Reply(), waves=20)) * 1e3)
            # From all over the store, and none that the edge has seen.
            step = len(ids[ours]) // 10
            unseen = ids[ours][number // 2 % step :: step]
            found[STORED][ours].append(median([await join(ours, t) for t in unseen]))
            found["Joining a run in progress"][ours].append(
                median([await join_run(ours) for _ in range(5)])
            )
    report.table("Milliseconds", "100 threads", "100,000 threads", "Ratio", "Target")
    for title, by_store in found.items():
        small, large = by_store[few], by_store[many]
        ratio = median(large) / median(small)
        if title == STORED:
            report.row(title, small, large, [ratio], "")
        else:
            report.judged(title, small, large, value=ratio, most=1.5)


async def join(ours, thread):
    """Until a viewer has the thread's messages."""
    began = time.monotonic()
    async with ours.http.get(f"{ours.url}/agents/bench/threads/{thread}/events") as response:
        async for line in response.content:
            if b"MESSAGES_SNAPSHOT" in line:
                return (time.monotonic() - began) * 1e3
    raise AssertionError("no messages came")


async def join_run(ours):
    thread = uuid.uuid4().hex
    run = asyncio.create_task(ours.run(Reply(15, 0.02), thread=thread))
    await asyncio.sleep(0.2)
    took = await join(ours, thread)
    await run
    return took


async def large_states(report, options):
    row = {"text": "word " * 40, "count": 1, "tags": ["a", "b"]}
    states = {
        "one file": {"files": {"/big": {"content": "text " * 1_000_000}}},
        "500 files": {"files": {f"/{n}": {"content": "text " * 2000} for n in range(500)}},
        "one key with 20,000 rows": {"table": {str(n): row for n in range(20_000)}},
    }
    report.table("Longest stall of the worker's loop (ms)", "Of a turn", "Judged", "Target")
    async with runwire("bench=bench.agent:watched") as ours:
        worker = ours.parts["worker"]
        for title, state in states.items():
            thread, stalls = uuid.uuid4().hex, []
            await ours.run(Reply(), thread=thread, state=state)
            for _ in range(4 * options.rounds):
                await asyncio.sleep(0.05)
                seen = len(worker.output)
                await ours.run(Reply(calls=1, kind="write"), thread=thread)
                await asyncio.sleep(0.05)
                printed = re.findall(r"stalled (\S+)", worker.output[seen:])
                stalls.append(max(map(float, printed), default=0.002) * 1e3)
            report.judged(f"A small change to 5 MB in {title}", stalls, value=max(stalls), most=20)


async def many_runs(report, options):
    marks = (2000, 6000, 10_000)
    memory = {"edge": [], "worker": []}
    async with runwire() as ours:
        for done, mark in zip((0, *marks), marks, strict=False):
            await ours.keep_busy(Reply(10), mark - done, at_once=10)
            for name, sizes in memory.items():
                sizes.append(megabytes(ours.parts[name]))
    report.table("Memory (MB)", *(f"After {mark:,} runs" for mark in marks), "Ratio", "Target")
    for name, sizes in memory.items():
        report.judged(
            name.title(), *([size] for size in sizes), value=sizes[-1] / sizes[0], most=1.05
        )

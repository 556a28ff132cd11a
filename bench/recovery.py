"""How long a takeover and an abort take on default settings, as a viewer sees them."""

import asyncio
import contextlib
import io
import os
import random
import signal
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.fork_client import ForkServer
from tests.support.script import call, gate, script, task, tokens
from tests.support.stack import Stack

TALK = [gate("g"), tokens(100_000, pause=0.02)]
TOOL = [call("wait", gate="g")]


async def begin(stack, rng, turn):
    thread = stack.thread()
    run = await thread.post(script(turn))
    worker = stack.worker_of(await thread.at_gate("g"))
    if turn is TALK:
        thread.ledger.open("g")
    await asyncio.sleep(rng.uniform(0.1, 0.6))  # Anywhere between two heartbeats.
    return thread, run, worker


async def replace(stack, worker):
    worker.kill()
    await stack.add_worker()
    await asyncio.sleep(2)  # A worker that has just connected does not yet trust silence.


async def takeover(stack, rng, number):
    thread, run, worker = await begin(stack, rng, TALK)
    began = time.perf_counter()
    worker.signal(number)
    await run.until("TEXT_MESSAGE_START", 2)
    took = time.perf_counter() - began
    await thread.abort(run.id)
    await replace(stack, worker)
    return took


async def graph_process_dies(stack, rng):
    thread, run, worker = await begin(stack, rng, TALK)
    began = time.perf_counter()
    os.kill(worker.graph_processes[0], signal.SIGKILL)
    await run.until("TEXT_MESSAGE_START", 2)
    took = time.perf_counter() - began
    await thread.abort(run.id)
    await asyncio.sleep(1)
    return took


async def abort(stack, rng, turn, dead=False):
    thread, run, worker = await begin(stack, rng, turn)
    if dead:
        worker.kill()
    began = time.perf_counter()
    aborting = asyncio.create_task(thread.abort(run.id, edge=1))
    assert (await run).outcome == "cancelled"
    took = time.perf_counter() - began
    await aborting
    if dead:
        await replace(stack, worker)
    return took


CASES = {
    "Takeover after a graph process dies": (10, graph_process_dies),
    "Takeover after kill -9": (10, takeover, signal.SIGKILL),
    "Takeover after a freeze": (10, takeover, signal.SIGSTOP),
    "Abort in a model call": (20, abort, TALK),
    "Abort in an async tool": (20, abort, TOOL),
    "Abort in a subagent": (20, abort, [task(TOOL)]),
    "Abort with the worker dead": (10, abort, TOOL, True),
}


async def main(folder, fork_server):
    rng, rows = (
        random.Random(1),
        ["| Case | Trials | Median (ms) | Longest (ms) |", "|---|---|---|---|"],
    )
    async with Stack(folder, fork_server=fork_server) as stack:
        await stack.start(edges=2, workers=2)
        await asyncio.sleep(2)
        for title, (trials, case, *arguments) in CASES.items():
            times = [await case(stack, rng, *arguments) * 1000 for _ in range(trials)]
            rows.append(
                f"| {title} | {trials} | {statistics.median(times):.0f} | {max(times):.0f} |"
            )
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ForkServer() as fork_server:
        with contextlib.redirect_stdout(io.StringIO()):
            rows = asyncio.run(main(Path(folder), fork_server))
        print("\n".join(rows))

"""`runwire rehearse` on many threads of a Deep Agent that wait for an approval."""

import asyncio
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bench.servers import cpu
from tests.support.script import call, script
from tests.support.stack import Stack, targets

_COUNTS = (1000, 10_000)


async def measure(report, options):
    with tempfile.TemporaryDirectory() as folder:
        async with Stack(Path(folder)) as stack:
            thread, made, results = (
                (await stack.start(worker=("--agent-version", "old"))).thread(),
                1,
                [],
            )
            await thread.run(script(call("echo", text="a"), call("send", to="ann")))
            for count in _COUNTS:
                await copy_often(thread, count - made)
                made = count
                results.append(await _rehearse(stack, count))
    report.table(
        "Rehearsal", *(f"{count:,} waiting threads" for count in _COUNTS), "Judged", "Target"
    )
    seconds, used, memory = ([[result[n]] for result in results] for n in range(3))
    report.judged("Seconds, and the last", *seconds, value=seconds[-1][0], most=120)
    report.row("Its own CPU seconds", *used, "", "")
    report.judged("Peak MB, and their ratio", *memory, value=memory[-1][0] / memory[0][0], most=1.2)


async def copy_often(thread, count):
    left = iter(range(count))

    async def one_after_another():
        for _ in left:
            assert (await thread.request("POST", "/copy", json={})).status == 201

    await asyncio.gather(*(one_after_another() for _ in range(16)))


async def _rehearse(stack, count):
    """The code has another version, so that its nodes and gates are compared."""
    began, peak, used = time.monotonic(), 0, 0
    process = stack.keep(stack.runwire("rehearse", *targets("deep")))
    while process.popen.poll() is None:
        with suppress(psutil.Error, OSError):
            peak, used = max(peak, psutil.Process(process.pid).memory_info().rss), cpu(process)
        await asyncio.sleep(0.1)
    assert f"none of the {count} threads" in process.output, process.output
    return time.monotonic() - began, used, peak / 1e6

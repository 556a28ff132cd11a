"""Exporting, restoring and erasing many threads, and what an erasure costs the other users."""

import asyncio
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bench.figures import percentile
from bench.rehearsal import copy_often
from tests.support.access import SECRET, as_user, with_token
from tests.support.script import call, script
from tests.support.stack import Stack

_COUNTS = (1000, 10_000)
_KEY = "an-admins-key"
_FLAGS = ("--jwt-secret", SECRET, "--api-keys", f"ops:{_KEY}:admin", "--max-rate", "0")
_SAMPLES = 500


def _stack(folder):
    return Stack(Path(folder))


async def _with_threads(stack, count):
    """One user's threads, each a turn of a Deep Agent with one tool call."""
    await stack.start(edge=_FLAGS)
    thread = as_user(stack, "ann").thread()
    await thread.run(script(call("echo", text="a"), ["said"]))
    await copy_often(thread, count - 1)


async def _timed(stack, *arguments):
    began, peak = time.monotonic(), 0
    process = stack.keep(stack.runwire(*arguments))
    while process.popen.poll() is None:
        with suppress(psutil.Error, OSError):
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        await asyncio.sleep(0.1)
    assert process.popen.returncode == 0, process.output
    return time.monotonic() - began, peak / 1e6


async def moving(report, options):
    results = {"Export": [], "Restore": [], "Erase": []}
    for count in _COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            async with _stack(folder) as stack:
                await _with_threads(stack, count)
                archive, url = Path(folder) / "archive", stack.edges[0].url
                results["Export"].append(await _timed(stack, "export", archive))
                results["Restore"].append(
                    await _timed(stack, "restore", archive, "--prefix", "new")
                )
                erasing = ("erase-user", "ann", "--url", url, "--token", _KEY)
                results["Erase"].append(await _timed(stack, *erasing))
    report.table("Moving data", *(f"{count:,} threads" for count in _COUNTS), "Ratio", "Target")
    for name, ((seconds, memory), (more_seconds, more_memory)) in results.items():
        ratio = more_seconds / seconds
        report.judged(f"{name}: seconds", [seconds], [more_seconds], value=ratio, most=12)
        ratio = more_memory / memory
        report.judged(f"{name}: peak MB", [memory], [more_memory], value=ratio, most=1.3)


async def _first_token(user):
    began = time.perf_counter()
    run = await user.thread().post("hi")
    while not any(event["type"] == "TEXT_MESSAGE_CONTENT" for event in run.events):
        await asyncio.sleep(0.001)
    seconds = time.perf_counter() - began
    await run
    await user.close_streams()
    return 1000 * seconds


async def erasing(report, options):
    with tempfile.TemporaryDirectory() as folder:
        async with _stack(folder) as stack:
            await _with_threads(stack, _COUNTS[0])
            bob, admin = as_user(stack, "bob"), with_token(stack, _KEY)
            quiet = [await _first_token(bob) for _ in range(_SAMPLES + 20)][20:]
            erasure = asyncio.create_task(
                admin.request("DELETE", f"{stack.edges[0].url}/users/ann")
            )
            during = [await _first_token(bob) for _ in range(_SAMPLES)]
            assert (await erasure).body["removed"]["threads"]
    report.table("First token of another user, ms", "Quiet", "While erasing", "Ratio", "Target")
    report.row("Median", [percentile(quiet, 0.5)], [percentile(during, 0.5)], "", "")
    before, after = percentile(quiet, 0.99), percentile(during, 0.99)
    report.judged("p99", [before], [after], value=after / before, most=2)

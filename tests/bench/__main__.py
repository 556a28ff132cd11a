"""Runwire, the peer and the bare graph, in turns. It fails if Runwire is not below the peer."""

import argparse
import asyncio
import contextlib
import io
import json
import statistics
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil

from tests.bench.agent import expected
from tests.harness.processes import Process, free_port
from tests.harness.stack import Stack


class Load(NamedTuple):
    waves: int
    runs: int
    tokens: int
    pause: float


FLAT_OUT = Load(waves=1, runs=20, tokens=2000, pause=0)
PACED = Load(waves=1, runs=50, tokens=250, pause=0.02)
MINIMAL = Load(waves=100, runs=1, tokens=1, pause=0)
WARM_UP = Load(waves=5, runs=2, tokens=50, pause=0)


class Contestant(NamedTuple):
    name: str
    url: str
    processes: list[Process]

    def cpu(self):
        return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in self.processes)


async def one_run(http, url, load):
    message = {"id": uuid.uuid4().hex, "role": "user", "content": f"{load.tokens} {load.pause}"}
    body = {"threadId": uuid.uuid4().hex, "runId": "r", "messages": [message], "state": {}}
    body |= {"tools": [], "context": [], "forwardedProps": {}, "protocolVersion": "1.0"}
    began, first, chunks = time.perf_counter(), None, []
    async with http.post(url, json=body, raise_for_status=True) as response:
        async for chunk in response.content.iter_any():
            if first is None and b"TEXT_MESSAGE_CONTENT" in chunk:
                first = time.perf_counter() - began
            chunks.append(chunk)
    lines = b"".join(chunks).split(b"\n")
    events = [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
    text = "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT")
    assert text == expected(load.tokens) and events[-1]["type"] == "RUN_FINISHED"
    return first


async def measure(http, contestant, load):
    """CPU seconds, and the median seconds to the first token."""
    before, firsts = contestant.cpu(), []
    if contestant.name == "bare graph":
        async with http.get(contestant.url, params=load._asdict(), raise_for_status=True) as got:
            firsts = await got.json()
    else:
        for _ in range(load.waves):
            firsts += await asyncio.gather(
                *(one_run(http, contestant.url, load) for _ in range(load.runs))
            )
    await asyncio.sleep(0.2)  # Acknowledgements that follow the last event count too.
    return contestant.cpu() - before, statistics.median(firsts)


async def start(stack):
    await stack.start(workers=0)
    await stack.add_worker("bench=tests.bench.agent:agent")
    contestants = [Contestant("Runwire", stack.thread("bench").runs_url(), list(stack.processes))]
    for name, kind in (("peer", "peer"), ("bare graph", "bare")):
        port = free_port()
        server = stack.keep(
            Process(stack.folder, [sys.executable, "-m", "tests.bench.servers", kind, port])
        )
        await server.says("Uvicorn running")
        contestants.append(Contestant(name, f"http://127.0.0.1:{port}/", [server]))
    return contestants


async def collect(folder, rounds):
    figures = defaultdict(lambda: defaultdict(list))
    async with Stack(folder) as stack, aiohttp.ClientSession() as http:
        contestants = await start(stack)
        for contestant in contestants:
            await measure(http, contestant, WARM_UP)
        for number in range(rounds):
            print(f"round {number + 1} of {rounds}", file=sys.stderr)
            for contestant in contestants[number % 3 :] + contestants[: number % 3]:
                for title, load in (
                    ("20 runs flat out", FLAT_OUT),
                    ("50 runs at 50 tokens/s", PACED),
                ):
                    cpu, _ = await measure(http, contestant, load)
                    per_token = cpu / (load.runs * load.tokens) * 1e6
                    figures[f"CPU per token, {title} (µs)"][contestant.name].append(per_token)
                cpu, first = await measure(http, contestant, MINIMAL)
                figures["CPU per minimal turn (ms)"][contestant.name].append(
                    cpu / MINIMAL.waves * 1e3
                )
                figures["Request to first token (ms)"][contestant.name].append(first * 1e3)
    return figures


def report(figures):
    print("| Median (least to most) | Runwire | Peer | Bare graph | Runwire / peer |")
    print("|---|---|---|---|---|")
    ratios = []
    for title, by_name in figures.items():
        series = [by_name[name] for name in ("Runwire", "peer", "bare graph")]
        cells = [f"{statistics.median(s):.1f} ({min(s):.1f} to {max(s):.1f})" for s in series]
        ratios.append(statistics.median(series[0]) / statistics.median(series[1]))
        print(f"| {title} | {' | '.join(cells)} | {ratios[-1]:.2f} |")
    return max(ratios) < 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        figures = asyncio.run(collect(Path(folder), rounds))
    sys.exit(0 if report(figures) else "Runwire is not below the peer on every measure.")

"""The servers under load, and the client that loads them."""

import asyncio
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp
import msgspec
import psutil

from bench.reply import Reply, check
from tests.support.processes import Nats, Process, free_port
from tests.support.stack import Stack

AGENTS = ("bench=bench.agent:agent", "demo=runwire_worker.demo:agent")


def cpu(process):
    """Seconds, from Linux's clock for each process. /proc counts in steps of 10 ms."""
    family = [process, *psutil.Process(process.pid).children(recursive=True)]
    return sum(time.clock_gettime(~one.pid << 3 | 2) for one in family)


def megabytes(process):
    pids = (process.pid, *process.graph_processes)
    return sum(psutil.Process(pid).memory_info().rss for pid in pids) / 1e6


class Seen(NamedTuple):
    """One run at its client."""

    began: float
    chunks: list[tuple[float, bytes]]

    def events(self):
        """Each with the time that it came."""
        rest = b""
        for at, chunk in self.chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            yield from ((at, msgspec.json.decode(li[6:])) for li in lines if li[:6] == b"data: ")

    def texts(self):
        return [(at, e) for at, e in self.events() if e["type"] == "TEXT_MESSAGE_CONTENT"]

    @property
    def first_token(self):
        return next(at for at, chunk in self.chunks if b"_CONTENT" in chunk) - self.began


class Server:
    def __init__(self, name, url, parts, http):
        self.name, self.url, self.parts, self.http = name, url, parts, http

    @asynccontextmanager
    async def metered(self):
        """Gives CPU seconds by part, once it has ended."""
        used, before = Counter(), {name: cpu(part) for name, part in self.parts.items()}
        yield used
        await asyncio.sleep(0.2)  # Acknowledgements that follow the last event count too.
        used.update({name: cpu(part) - before[name] for name, part in self.parts.items()})

    async def run(self, prompt, agent="bench", thread=None, history=(), state=None):
        message = {"id": uuid.uuid4().hex, "role": "user", "content": str(prompt)}
        body = {"threadId": thread or uuid.uuid4().hex, "runId": uuid.uuid4().hex}
        body |= {"messages": [*history, message], "state": state or {}, "protocolVersion": "1.0"}
        body |= {"tools": [], "context": [], "forwardedProps": {}}
        seen = Seen(time.monotonic(), [])
        async with self.http.post(f"{self.url}/agents/{agent}/runs", json=body) as response:
            async for chunk in response.content.iter_any():
                seen.chunks.append((time.monotonic(), chunk))
        check(str(prompt), "".join(event["delta"] for _, event in seen.texts()))
        assert b"RUN_FINISHED" in b"".join(chunk for _, chunk in seen.chunks)
        return seen, message

    async def load(self, prompt, waves=1, runs=1, agent="bench", thread=""):
        """Waves of runs at once, and each run's seconds to its first token."""
        firsts = []
        for _ in range(waves):
            wave = await asyncio.gather(*(self.run(prompt, agent, thread) for _ in range(runs)))
            firsts += [seen.first_token for seen, _ in wave]
        return firsts

    async def keep_busy(self, prompt, total, at_once):
        left = iter(range(total))

        async def one_after_another():
            for _ in left:
                await self.run(prompt)

        await asyncio.gather(*(one_after_another() for _ in range(at_once)))

    async def warm_up(self):
        await self.load(Reply(50, calls=1), waves=5, runs=2)
        return self


class Bare(Server):
    async def load(self, prompt, waves=1, runs=1, agent="bench", thread=""):
        query = {"prompt": str(prompt), "waves": waves, "runs": runs, "thread": thread}
        async with self.http.get(f"{self.url}/agents/{agent}/runs", params=query) as response:
            return await response.json()


def client():
    # A connection is dropped before its server would drop it, or a request could cross that.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    timeout = aiohttp.ClientTimeout(600)
    return aiohttp.ClientSession(connector=connector, timeout=timeout, raise_for_status=True)


@asynccontextmanager
async def runwire(*arguments, python=None, broker=Nats, **env):
    """One of each process. The worker has `arguments`, or else the usual agents.

    `python` is that of another installation of Runwire.
    """
    with tempfile.TemporaryDirectory() as folder:
        async with Stack(Path(folder), broker=broker, **env) as stack, client() as http:
            stack.python = python or stack.python
            await stack.start(workers=0)
            worker, edge = await stack.add_worker(*(arguments or AGENTS)), stack.edges[0]
            parts = {"worker": worker, "edge": edge, "nats-server": stack.nats}
            ours = Server("Runwire", edge.url, parts, http)
            ours.stack = stack
            yield await ours.warm_up()


async def beside(ours, kind):
    """The peer or the bare graph. It ends with `ours`."""
    port, stack = free_port(), ours.stack
    command = [sys.executable, "-m", "bench.peers", kind, port]
    server = stack.keep(Process(stack.folder, command))
    await server.says("Uvicorn running")
    make = Bare if kind == "bare" else Server
    return await make(kind, f"http://127.0.0.1:{port}", {kind: server}, ours.http).warm_up()


def in_turns(servers, rounds):
    """Each round has another go first."""
    for number in range(rounds):
        first = number % len(servers)
        yield from servers[first:] + servers[:first]

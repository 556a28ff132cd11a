"""A deployment under test, and one thread of it over plain HTTP."""

import asyncio
import contextlib
import json
import re
import sys
import uuid
from urllib.parse import quote

import aiohttp
from yarl import URL

from tests.support.ledger import Ledger
from tests.support.official import Events, Tab, user
from tests.support.processes import Nats, eventually, free_port, runwire

GRAPHS = ("deep", "per_call", "plain", "summarizing", "deep_summarizing", "correcting", "custom")
GRAPHS += ("front", "typed_context")


def targets(*names):
    return [f"{name}=tests.agents.graphs:{name}" for name in names]


def javascript_targets(*names):
    return [f"{name}=tests/js/agents/graphs.ts:{name}" for name in names]


class Stack:
    def __init__(self, folder, official=None, fork_server=None, broker=Nats, **env):
        self.folder, self.official, self.fork_server, self.broker = (
            folder,
            official,
            fork_server,
            broker,
        )
        self.python = sys.executable
        self.headers = {}
        self.targets = targets
        self.env = {"TEST_LEDGER": str(folder), **env}
        self.processes, self.edges, self.workers = [], [], []
        self.streams = []

    async def __aenter__(self):
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        self.http = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(150))
        return self

    async def __aexit__(self, *error):
        await self.close_streams()
        await self.http.close()
        for process in reversed(self.processes):
            process.kill()
        print(self.logs())

    async def close_streams(self):
        while self.streams:
            await self.streams.pop().close()

    def logs(self):
        ours = [p for p in self.processes if p is not getattr(self, "nats", None)]
        return "\n".join(f"--- {p.pid} {p.log.name}\n{p.log.read_text()[-6000:]}" for p in ours)

    @contextlib.asynccontextmanager
    async def lent(self):
        """For one test of several that share this stack. It must log no fault meanwhile."""
        seen = [len(process.output) for process in self.processes]
        yield self
        await self.close_streams()
        logged = "".join(p.output[n:] for p, n in zip(self.processes, seen, strict=True))
        print(logged)
        assert not re.search("Failed to|set aside|ERROR asyncio|NATS has lost", logged)

    def keep(self, process):
        self.processes.append(process)
        return process

    async def start(self, edges=1, workers=1, agents=("deep",), edge=(), worker=()):
        if "RUNWIRE_NATS" not in self.env:
            self.nats = await self.keep(self.broker(self.folder)).ready()
            self.env["RUNWIRE_NATS"] = self.nats.url
        await asyncio.gather(
            *(self.add_edge(*edge) for _ in range(edges)),
            *(self.add_worker(*self.targets(*agents), *worker) for _ in range(workers)),
        )
        return self

    async def add_edge(self, *flags, **how):
        port = free_port()
        edge = self.keep(self.runwire("edge", "--port", port, *flags, **how))
        edge.url = f"http://127.0.0.1:{port}"
        self.edges.append(edge)
        await self.edge_ready(edge)
        return edge

    async def edge_ready(self, edge):
        async def ready():
            return (await self.request("GET", edge.url + "/readyz")).status == 200

        await edge.says("Edge listens")
        await eventually(ready, 60)

    async def all_connected(self):
        """Wait until the edges and workers are back after a restart of NATS."""

        async def workers_answer():
            found = await self.request("GET", self.edges[0].url + "/agents")
            agents = found.body.get("agents", ())
            return any(agent["workers"] for agent in agents)

        for edge in self.edges:
            await self.edge_ready(edge)
        await eventually(workers_answer)

    async def add_worker(self, *arguments, **how):
        worker = self.keep(self.runwire("worker", *(arguments or self.targets("deep")), **how))
        self.workers.append(worker)
        await worker.says("serves")
        return worker

    def runwire(self, *arguments, env=None, **how):
        env = self.env | (env or {})
        if self.fork_server:
            return self.fork_server.fork(self.folder, arguments, env)
        return runwire(self.folder, *arguments, env=env, python=self.python, **how)

    def worker_of(self, entry):
        """The worker that wrote a ledger entry."""
        return next(worker for worker in self.workers if worker.pid == entry["worker"])

    def thread(self, agent="deep", id=None):
        return Thread(self, agent, id or f"thread-{uuid.uuid4().hex[:8]}")

    async def request(self, method, url, headers=None, **options):
        options["headers"] = self.headers | (headers or {})
        async with self.http.request(method, URL(url, encoded=True), **options) as response:
            body = await response.read()
            response.body = (
                json.loads(body) if response.content_type == "application/json" else body
            )
            return response

    async def listing(self, agent="deep"):
        response = await self.request("GET", f"{self.edges[0].url}/agents/{agent}/threads")
        return response.body["threads"]

    async def stream(self, method, url, cursor=None, **options):
        headers = self.headers | ({"Last-Event-ID": cursor} if cursor else {})
        response = await self.http.request(
            method, URL(url, encoded=True), headers=headers, **options
        )
        assert response.status == 200, await response.text()
        self.streams.append(Stream(response))
        return self.streams[-1]


class Stream(Events):
    """An SSE response, read in the background. Await it for a clean end."""

    def __init__(self, response):
        super().__init__()
        self.response = response
        self.cursors, self.comments, self.size, self.cut = [], 0, 0, False
        self.task = asyncio.create_task(self._read())

    @property
    def interrupts(self):
        return self.events[-1].get("outcome", {}).get("interrupts", [])

    async def _read(self):
        rest = b""
        try:
            async for chunk in self.response.content.iter_any():
                self.size += len(chunk)
                *frames, rest = (rest + chunk).split(b"\n\n")
                for frame in frames:
                    self._take(dict(line.split(b": ", 1) for line in frame.split(b"\n")))
        except (aiohttp.ClientError, TimeoutError):
            self.cut = True

    def _take(self, fields):
        if b"data" in fields:
            self.events.append(json.loads(fields[b"data"]))
            self.cursors.append(fields.get(b"id", b"").decode() or None)
        else:
            self.comments += 1

    async def ended(self, timeout=60):
        await asyncio.wait_for(asyncio.shield(self.task), timeout)
        return self

    async def _clean(self):
        assert not (await self.ended()).cut
        return self

    def __await__(self):
        return self._clean().__await__()

    async def close(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        self.response.close()


class Thread:
    def __init__(self, stack, agent, id):
        self.stack, self.agent, self.id = stack, agent, id
        self.ledger = Ledger(stack.folder, id)

    def runs_url(self, edge=0):
        return f"{self.stack.edges[edge].url}/agents/{quote(self.agent, safe='')}/runs"

    def url(self, edge=0):
        return self.runs_url(edge).removesuffix("runs") + f"threads/{quote(self.id, safe='')}"

    def tab(self, edge=0, **kind):
        kind |= {"headers": self.stack.headers} if self.stack.headers else {}
        return Tab(self.stack.official, self, edge, **kind)

    def body(self, text=None, **fields):
        messages = [] if text is None else [user(text)]
        run_id = f"run-{uuid.uuid4().hex[:8]}"
        given = {"threadId": self.id, "runId": run_id, "messages": messages}
        return {**given, "protocolVersion": "1.0", **fields}

    async def post(self, text=None, *, query="", edge=0, cursor=None, **fields):
        body = self.body(text, **fields)
        stream = await self.stack.stream("POST", self.runs_url(edge) + query, cursor, json=body)
        stream.id = body["runId"]
        return stream

    async def run(self, text=None, **options):
        return await (await self.post(text, **options))

    async def submit(self, text=None, *, query="", edge=0, **fields):
        """Start a run without watching it."""
        prefer, body = {"Prefer": "respond-async"}, self.body(text, **fields)
        response = await self.stack.request(
            "POST", self.runs_url(edge) + query, json=body, headers=prefer
        )
        assert response.status == 202, response.body
        return body["runId"]

    async def watch(self, path="/events", *, cursor=None, edge=0):
        return await self.stack.stream("GET", self.url(edge) + path, cursor)

    async def request(self, method, path="", edge=0, **options):
        return await self.stack.request(method, self.url(edge) + path, **options)

    async def delete(self, edge=0):
        response = await self.request("DELETE", edge=edge)
        assert response.status == 204, response.body

    async def get(self, path="", edge=0):
        response = await self.request("GET", path, edge)
        assert response.status == 200, response.body
        return response.body

    async def status(self, run_id, edge=0):
        return (await self.get(f"/runs/{run_id}", edge))["status"]

    async def abort(self, run_id, edge=0):
        url = f"{self.url(edge)}/runs/{quote(run_id, safe='')}/abort"
        response = await self.stack.request("POST", url)
        assert response.status == 200, response.body
        return response.body

    async def at_gate(self, name, count=1):
        def arrivals():
            return [e for e in self.ledger.read("at_gate") if e["name"] == name][count - 1 :]

        return (await eventually(arrivals))[0]

    def model_saw(self):
        """The contents of the messages in the latest model call."""
        return [message["content"] for message in self.ledger.read("model")[-1]["messages"]]

    async def agrees(self, *viewers, edge=-1):
        """Each viewer holds what a reload shows, and what the JSON view has."""
        fresh, stored = await self.tab(edge).connect(), await self.get(edge=edge)
        assert fresh.interrupts == stored["interrupts"]
        for viewer in (fresh, *viewers):
            if isinstance(viewer, Stream):
                viewer = await self.stack.official.fold(viewer.events)
            assert viewer.messages == stored["messages"]
            assert viewer.state == stored["state"]
        return fresh

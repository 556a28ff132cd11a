"""One small driver for each API, so that a promise is tested on all of them by parameter.

A driver is one client on one thread of the Deep Agent. Its methods are:

| Method                     | Does                                                           |
|----------------------------|----------------------------------------------------------------|
| `start(text)`, `approve()` | Starts a run without watching it, and returns the response     |
| `answer(id, payload)`      | Likewise. So does `steer(text)`                                |
| `questions()`              | The JSON of each open interrupt, by its id                     |
| `watch(run_id, cursor)`    | Opens a stream of that run, and returns a `Watching`           |
| `abort(run_id)`            | Stops a run, and returns the response                          |
| `read()`, `delete()`       | Returns the response                                           |
| `replies()`                | What the agent has said on the thread, as a reload shows it    |
"""

import asyncio
import json
import uuid
from typing import Any, NamedTuple

from tests.support.processes import eventually
from tests.support.script import answer, approve, said
from tests.support.sdk import saying, texts
from tests.support.stack import Thread

APPROVAL = {"decisions": [{"type": "approve"}]}


class Frame(NamedTuple):
    name: str | None
    data: Any
    cursor: str | None


class Watching:
    """An SSE response, read in the background until the driver sees the run end."""

    def __init__(self, driver, response):
        self.frames, self.status = [], response.status
        self._driver, self._response = driver, response
        self._task = asyncio.create_task(self._read())

    @property
    def text(self):
        """All the text that has streamed."""
        return "".join(self._driver.text_in(frame) or "" for frame in self.frames)

    async def has_text(self, text):
        await eventually(lambda: text in self.text)

    async def ended(self):
        await asyncio.wait_for(asyncio.shield(self._task), 60)
        return self

    async def close(self):
        self._task.cancel()
        await asyncio.wait([self._task])
        self._response.close()

    async def _read(self):
        rest = b""
        async for chunk in self._response.content.iter_any():
            *blocks, rest = (rest + chunk).split(b"\n\n")
            for block in blocks:
                fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
                if "data" in fields:
                    frame = Frame(fields.get("event"), json.loads(fields["data"]), fields.get("id"))
                    self.frames.append(frame)
                    if self._driver.is_last(frame):
                        return


class Driver:
    def __init__(self, stack, thread_id=None, edge=0):
        self.stack, self.edge = stack, edge
        self.thread = Thread(stack, "deep", thread_id or str(uuid.uuid4()))

    def on_edge(self, edge):
        return type(self)(self.stack, self.thread.id, edge)

    async def started(self, text):
        return self.run_id_in(await self.start(text))

    async def run(self, text):
        """Start a run, and watch it to its end."""
        return await (await self.watch(await self.started(text))).ended()

    async def request(self, method, path, **options):
        return await self.stack.request(method, self.stack.edges[self.edge].url + path, **options)

    def is_last(self, frame):
        """Only a stream that outlasts its run needs this."""
        return False

    async def _open(self, method, path, headers=None, **options):
        url, headers = self.stack.edges[self.edge].url + path, self.stack.headers | (headers or {})
        response = await self.stack.http.request(method, url, headers=headers, **options)
        self.stack.streams.append(Watching(self, response))
        return self.stack.streams[-1]


class Agui(Driver):
    runs_path = "/agents/deep/runs"

    @property
    def path(self):
        return f"/agents/deep/threads/{self.thread.id}"

    async def start(self, text=None, query="", **fields):
        body, prefer = self.thread.body(text, **fields), {"Prefer": "respond-async"}
        return await self.request("POST", self.runs_path + query, json=body, headers=prefer)

    def run_id_in(self, response):
        assert response.status == 202, response.body
        return response.body["runId"]

    async def approve(self):
        return await self.start(resume=list(map(approve, (await self.read()).body["interrupts"])))

    async def answer(self, interrupt_id, payload):
        return await self.start(resume=[answer({"id": interrupt_id}, payload)])

    async def steer(self, text):
        return await self.start(text, query="?if_busy=steer")

    async def questions(self):
        return {one["id"]: json.dumps(one) for one in (await self.read()).body["interrupts"]}

    async def watch(self, run_id, cursor=None):
        headers = {"Last-Event-ID": cursor} if cursor else {}
        return await self._open("GET", f"{self.path}/runs/{run_id}/events", headers)

    async def abort(self, run_id):
        return await self.request("POST", f"{self.path}/runs/{run_id}/abort")

    async def read(self):
        return await self.request("GET", self.path)

    async def delete(self):
        return await self.request("DELETE", self.path)

    async def replies(self):
        return said((await self.read()).body["messages"])

    def text_in(self, frame):
        return frame.data["type"] == "TEXT_MESSAGE_CONTENT" and frame.data["delta"]


class CopilotKit(Agui):
    """It has no routes to read or delete a thread, and watches a run by sending it again."""

    runs_path = "/copilotkit/agent/deep/run"

    async def watch(self, run_id, cursor=None):
        headers, body = {"Last-Event-ID": cursor} if cursor else {}, self.thread.body(runId=run_id)
        return await self._open("POST", self.runs_path, headers, json=body)

    async def abort(self, run_id):
        path = f"/copilotkit/agent/deep/stop/{self.thread.id}"
        return await self.request("POST", path, json={"runId": run_id})


class LangGraph(Driver):
    @property
    def path(self):
        return f"/threads/{self.thread.id}"

    async def start(self, text=None, **fields):
        body = {"assistant_id": "deep", "input": text and saying(text), "if_not_exists": "create"}
        body |= {"stream_mode": "messages-tuple", **fields}
        return await self.request("POST", f"{self.path}/runs", json=body)

    def run_id_in(self, response):
        assert response.status == 200, response.body
        return response.body["run_id"]

    async def approve(self):
        return await self.start(command={"resume": APPROVAL})

    async def answer(self, interrupt_id, payload):
        return await self.start(command={"resume": {interrupt_id: payload}})

    async def steer(self, text):
        return await self.start(text, multitask_strategy="steer")

    async def questions(self):
        by_task = (await self.read()).body["interrupts"]
        state = (await self.request("GET", f"{self.path}/state")).body
        asked = [one for some in by_task.values() for one in some]
        assert asked == state["interrupts"] == [i for t in state["tasks"] for i in t["interrupts"]]
        return {one["id"]: json.dumps(one) for one in asked}

    async def watch(self, run_id, cursor=None):
        headers = {"Last-Event-ID": cursor} if cursor else {}
        return await self._open("GET", f"{self.path}/runs/{run_id}/stream", headers)

    async def abort(self, run_id):
        return await self.request("POST", f"{self.path}/runs/{run_id}/cancel?wait=1")

    async def read(self):
        return await self.request("GET", self.path)

    async def delete(self):
        return await self.request("DELETE", self.path)

    async def replies(self):
        return texts((await self.read()).body["values"])

    def text_in(self, frame):
        is_chunk = frame.name == "messages" and frame.data[0]["type"] == "AIMessageChunk"
        return is_chunk and frame.data[0]["content"]


class CommandProtocol(LangGraph):
    """Its stream covers the whole thread, so the driver picks out one run."""

    async def start(self, text, **fields):
        return await self._command("run.start", assistant_id="deep", input=saying(text), **fields)

    async def answer(self, interrupt_id, payload):
        return await self._command("input.respond", interrupt_id=interrupt_id, response=payload)

    def run_id_in(self, response):
        assert response.body.get("type") == "success", response.body
        return response.body["result"]["run_id"]

    async def approve(self):
        [[interrupt]] = (await self.read()).body["interrupts"].values()
        answer = {"interrupt_id": interrupt["id"], "response": APPROVAL, "namespace": []}
        return await self._command("input.respond", **answer)

    async def watch(self, run_id, cursor=None):
        self._watched = run_id
        body = {"channels": ["messages", "lifecycle"], "since": int(cursor or 0)}
        return await self._open("POST", f"{self.path}/stream/events", json=body)

    def text_in(self, frame):
        return self._is_watched(frame) and frame.data["params"]["data"].get("delta", {}).get("text")

    def is_last(self, frame):
        params = frame.data["params"]
        has_ended = params["data"]["event"] in ("completed", "failed", "interrupted")
        return self._is_watched(frame) and has_ended and not params["namespace"]

    def _is_watched(self, frame):
        return self._watched in frame.data["event_id"]

    async def _command(self, method, **params):
        body = {"id": 1, "method": method, "params": params}
        return await self.request("POST", f"{self.path}/commands", json=body)


DRIVERS = [Agui, CopilotKit, LangGraph, CommandProtocol]

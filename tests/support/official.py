"""The official `@ag-ui/client`, in Node."""

import asyncio
import json
import shutil
import uuid

from tests.support.processes import ROOT, eventually
from tests.support.script import of_type


def user(content, id=None):
    return {"id": id or f"user-{uuid.uuid4().hex[:8]}", "role": "user", "content": content}


class Events:
    """Events as they arrive."""

    def __init__(self):
        self.events = []

    async def until(self, kind, count=1, **fields):
        def matching():
            found = [e for e in of_type(self.events, kind) if fields.items() <= e.items()]
            return found[count - 1] if len(found) >= count else None

        return await eventually(matching)

    async def until_text(self, text):
        await eventually(lambda: text in "".join(str(e.get("delta", "")) for e in self.events))

    @property
    def outcome(self):
        last = self.events[-1]
        return last["code"] if last["type"] == "RUN_ERROR" else last["outcome"]["type"]


class ClientRun(Events):
    """Await it for the run's end. It then has what the client holds."""

    def __init__(self, run_id):
        super().__init__()
        self.id = run_id
        self.done = asyncio.get_running_loop().create_future()

    async def settled(self, timeout=60):
        done = await asyncio.wait_for(asyncio.shield(self.done), timeout)
        self.messages, self.state = done["messages"], done["state"]
        self.interrupts, self.error = done["interrupts"], done.get("error")
        return self

    async def _checked(self):
        await self.settled()
        assert self.error is None, self.error
        return self

    def __await__(self):
        return self._checked().__await__()


class Official:
    async def start(self):
        folder = ROOT / "tests/js"
        assert shutil.which("node"), "Node.js is missing"
        assert (folder / "node_modules").exists(), "the official client is missing: `make setup`"
        self.warnings = []
        self._runs = {}
        self._process = await asyncio.create_subprocess_exec(
            "node", folder / "tabs.mjs", stdin=-1, stdout=-1, limit=1 << 28
        )
        self._reader = asyncio.create_task(self._read())
        return self

    async def stop(self):
        self._process.stdin.close()
        await self._reader
        await self._process.wait()

    def send(self, **command):
        self._process.stdin.write(json.dumps(command).encode() + b"\n")

    def run(self, run_id=None, **command):
        key = uuid.uuid4().hex
        self._runs[key] = run = ClientRun(run_id)
        self.send(id=key, **command)
        return run

    async def fold(self, events, **start):
        """What the client holds after these events. It fails if the client rejects them."""
        text, tab = "".join(f"data: {json.dumps(e)}\n\n" for e in events), uuid.uuid4().hex
        try:
            return await self.run(tab=tab, url="unused", threadId="t", text=text, **start)
        finally:
            self.send(close=tab)

    async def _read(self):
        while line := await self._process.stdout.readline():
            match json.loads(line):
                case {"warning": warning}:
                    self.warnings.append(warning)
                case {"id": key, "event": event}:
                    self._runs[key].events.append(event)
                case {"id": key, "done": done}:
                    self._runs.pop(key).done.set_result(done)


class Tab:
    """One client, which keeps its messages and state from run to run.

    It is the stock HttpAgent, unless `client` names another or `kit` a version of CopilotKit.
    """

    def __init__(self, official, thread, edge=0, client="1.0", kit=None, url=None, **config):
        self._official, self._thread, self._edge = official, thread, edge
        self._name = uuid.uuid4().hex
        self._kind = {"client": client, "kit": kit, "agentId": thread.agent, "config": config}
        self._url = url or (kit and thread.stack.edges[edge].url + "/copilotkit")
        self._connects = bool(kit) or client == "runwire"

    def run(self, text=None, *, query="", run_id=None, add=(), **given):
        run_id = run_id or f"run-{uuid.uuid4().hex[:8]}"
        held = {key: given.pop(key) for key in ("messages", "state") if key in given}
        parameters = {"runId": run_id, **{key: value for key, value in given.items() if value}}
        add = [*add, *([] if text is None else [user(text)])]
        return self._send(run_id, query, add=add, parameters=parameters, **held)

    def connect(self, path="/events?follow=false", **parameters):
        if self._connects:
            return self._send(None, "", connect=True, parameters=parameters)
        return self._send(None, "", get=self._thread.url(self._edge) + path)

    def abort_run(self):
        self._official.send(abort=self._name)

    def detach(self):
        self._official.send(detach=self._name)

    def respond(self, result):
        self._official.send(respond=self._name, result=result)

    def _send(self, run_id, query, **command):
        url = (self._url or self._thread.runs_url(self._edge)) + query
        place = {"tab": self._name, "url": url, "threadId": self._thread.id}
        return self._official.run(run_id, **place, **self._kind, **command)

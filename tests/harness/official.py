"""The official `@ag-ui/client`, in Node."""

import asyncio
import json
import shutil
import uuid

from tests.harness.processes import ROOT, eventually
from tests.harness.script import of_type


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
    """One stock HttpAgent, which keeps its messages and state from run to run."""

    def __init__(self, official, thread, edge=0):
        self._official, self._thread, self._edge = official, thread, edge
        self._name = uuid.uuid4().hex

    def run(self, text=None, *, resume=None, query="", run_id=None, **held):
        run_id = run_id or f"run-{uuid.uuid4().hex[:8]}"
        return self._official.run(
            run_id,
            tab=self._name,
            url=self._thread.runs_url(self._edge) + query,
            threadId=self._thread.id,
            add=[] if text is None else [user(text)],
            parameters={"runId": run_id, **({"resume": resume} if resume else {})},
            **held,
        )

    def connect(self, path="/events?follow=false"):
        url = self._thread.url(self._edge) + path
        return self._official.run(tab=self._name, url=url, threadId=self._thread.id, get=url)

    def abort_run(self):
        self._official.send(abort=self._name)

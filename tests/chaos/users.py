"""Users who chat, approve, stop and watch, and who retry through another edge when one fails."""

import asyncio
import time

import aiohttp

from tests.support.official import user
from tests.support.script import answer, call, script, task, tokens
from tests.support.stack import Stream

RUNS_PER_THREAD = 5
PATIENCE = 600
TERMINAL = ("RUN_FINISHED", "RUN_ERROR")
# A frozen edge says nothing, not even its keep-alives.
TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=6)


class Story:
    """One thread's life, recorded for the checker."""

    def __init__(self, thread, rng):
        self.thread, self.rng = thread, rng
        self.runs, self.followers = [], []

    async def play(self):
        async with asyncio.TaskGroup() as group:
            joins = (0, self.rng.randrange(RUNS_PER_THREAD))
            asked = None
            for number in range(RUNS_PER_THREAD):
                for _ in range(joins.count(number)):
                    self.followers.append(group.create_task(self._follow()))
                asked = await self._turn(number, asked)
        return {
            "runs": self.runs,
            "followers": [follower.result() for follower in self.followers],
            "final": await self._json("GET", ""),
            "reload": await self.stitch("GET", "/events?follow=false", ends_run),
            "ledger": self.thread.ledger.read(),
        }

    async def delete(self):
        await self._json("DELETE", "", done=(204, 404))

    async def _turn(self, number, asked):
        name, left = f"r{number}", RUNS_PER_THREAD - 1 - number
        says = f"{name} says " + "".join(f"{n} " for n in range(30))
        run = {"id": name, "says": says, "approves": None, "may_end": ["success"]}
        talk = [{"think": name}, f"{name} says ", tokens(30, pause=0.02)]
        if self.rng.random() < 0.2:
            talk.insert(0, {"busy": len(self.thread.ledger.read("busy")) + 1})
        # An approval can take two more runs, since a call that may have run is asked about again.
        kind = "resume" if asked else self.rng.choice(["plain", "stop", "gated"][: left + 1])
        echo, resume = call("echo", text=f"{name} root"), []
        helpers = [task(call("echo", text=f"{name} {n}"), [tokens(10, pause=0.02)]) for n in "ab"]
        turns = [[echo, call("write_file", file_path=f"/{name}", content=name)], helpers, talk]
        if kind == "gated":
            send = call("send", to=name)
            turns = [echo, self.rng.choice([send, task(send)])]
            run |= {"says": None, "may_end": ["interrupted"]}
        elif kind == "resume":
            approved = self.rng.random() < 0.7 and not may_have_run(asked)
            resume = [answer(asked, {"approved": approved})]
            run["approves"] = f"r{number - 1}" if approved else None
        elif kind == "stop":
            run["may_end"].append("cancelled")
        body = self.thread.body(messages=[user(script(*turns))], runId=name, resume=resume)
        path = f"/runs/{name}"
        run["posted"], *run["viewers"], _ = await asyncio.gather(
            self._post(body, run),
            *(self._later(self.stitch("GET", path + "/events", ends_run)) for _ in range(2)),
            self._later(self._json("POST", path + "/abort"))
            if kind == "stop"
            else asyncio.sleep(0),
        )
        run["replay"] = await self.stitch("GET", path + "/events", ends_run)
        self.runs.append(run)
        asked = run["posted"][-1].get("outcome", {}).get("interrupts", [None])[0]
        if asked and run["approves"] and may_have_run(asked):
            run["may_end"] = ["interrupted"]
        return asked

    async def _post(self, body, run):
        events = await self.stitch("POST", None, ends_run, json=body)
        run["status_at_end"] = (await self._json("GET", f"/runs/{run['id']}"))["status"]
        return events

    async def _later(self, work):
        await asyncio.sleep(self.rng.uniform(0, 1.2))
        return await work

    async def _follow(self):
        def ends_last_run(events):
            started = [event["runId"] for event in events if event["type"] == "RUN_STARTED"]
            return ends_run(events) and started[-1] == f"r{RUNS_PER_THREAD - 1}"

        return await self._later(self.stitch("GET", "/events", ends_last_run))

    async def _attempts(self, method, path):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            edge = self.rng.randrange(len(self.thread.stack.edges))
            yield self.thread.runs_url(edge) if path is None else self.thread.url(edge) + path
            await asyncio.sleep(0.1)
        raise TimeoutError(f"{method} {path} on {self.thread.id} never finished")

    async def _json(self, method, path, done=(200,)):
        async for url in self._attempts(method, path):
            try:
                response = await self.thread.stack.request(method, url, timeout=TIMEOUT)
            except (aiohttp.ClientError, TimeoutError):
                continue
            assert response.status in (200, 202, 204, 404, 503), response.body
            if response.status in done:
                return response.body
        return None

    async def stitch(self, method, path, done, **options):
        """Read a stream to its end, resuming by cursor. Events after the last cursor come again."""
        events, cursor = [], None
        async for url in self._attempts(method, path):
            headers = {"Last-Event-ID": cursor} if cursor else {}
            try:
                response = await self.thread.stack.http.request(
                    method, url, headers=headers, timeout=TIMEOUT, **options
                )
            except (aiohttp.ClientError, TimeoutError):
                continue
            assert response.status in (200, 404, 503), await response.text()
            if response.status != 200:
                response.close()
                continue
            stream, deadline = Stream(response), time.monotonic() + PATIENCE
            while not stream.task.done() and time.monotonic() < deadline:
                await asyncio.wait([stream.task], timeout=0.2)
                if (
                    path == "/events"
                    and stream.cursors
                    and stream.cursors[-1]
                    and done(events + stream.events)
                ):
                    break
            await stream.close()
            whole = max((n for n, found in enumerate(stream.cursors, 1) if found), default=0)
            events += stream.events[:whole]
            cursor = stream.cursors[whole - 1] if whole else cursor
            if done(events):
                return events
        return None


def ends_run(events):
    return bool(events) and events[-1]["type"] in TERMINAL


def may_have_run(interrupt):
    return interrupt["metadata"]["runwire"].get("mayHaveRun", False)

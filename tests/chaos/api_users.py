"""Clients of the LangGraph API, who run, update, fork, copy, schedule and use the store.

This API makes up the ids of runs. So a write that got no answer is sent again as another write,
and the first may still take effect at any time. The story is then `unsure`.
"""

import asyncio
import json
import time
from datetime import UTC, datetime, timedelta

import aiohttp

from tests.chaos.users import PATIENCE, RUNS_PER_THREAD, TIMEOUT
from tests.support.script import call, script, task, tokens
from tests.support.sdk import saying

MODES = ["values", "updates", "messages-tuple"]
REFUSED = "The store of NATS is full"
# A write can wait for a worker for half a minute, and says nothing meanwhile.
SLOW = aiohttp.ClientTimeout(sock_connect=3, sock_read=70)


class ApiStory:
    """One thread's life, recorded for the checker. It goes on in a copy if it makes one."""

    def __init__(self, stack, name, rng):
        self.stack, self.rng, self.name = stack, rng, name
        self.thread = name
        self.unsure = False
        self.runs, self.copies = [], []
        self.kept, self.dropped = [], []
        """The texts that the thread must have in the end, and those that it must not."""

    async def play(self):
        await self.send("POST", "/threads", {"thread_id": self.name, "if_exists": "do_nothing"})
        self.unsure = False  # That request is safe to repeat.
        async with asyncio.TaskGroup() as group:
            items = group.create_task(self._use_store())
            cron = group.create_task(self._schedule()) if self.rng.random() < 0.25 else None
            await self._run("first")
            while len(self.runs) < RUNS_PER_THREAD - 1:
                kinds = [self._update, self._copy, self._stop, self._fork]
                await self.rng.choice(kinds[: 3 + (len(self.runs) < RUNS_PER_THREAD - 2)])()
            await self._run("last")
        path = f"/threads/{self.thread}"
        return {
            "runs": self.runs,
            "copies": self.copies,
            "kept": self.kept,
            "dropped": self.dropped,
            "unsure": self.unsure,
            "thread": await self.read("GET", path),
            "state": await self.read("GET", path + "/state"),
            "found": await self.read("POST", "/threads/search", {"ids": [self.thread]}),
            "view": await self.read("GET", f"/agents/deep/threads/{self.thread}"),
            "items": await self._read_back(items.result()),
            "cron": cron and cron.result(),
        }

    async def _run(self, kind, *, stops=False, **fields):
        name = f"{self.name} r{len(self.runs)}"
        says = f"{name} says " + "".join(f"{n} " for n in range(30))
        write = call("write_file", file_path=f"/{len(self.runs)}", content=self._noise(2000))
        helper = task(call("echo", text=name), [tokens(10, pause=0.02)])
        text = script(write, helper, [f"{name} says ", tokens(30, pause=0.02)])
        body = {"assistant_id": "deep", "input": saying(text), "stream_mode": MODES, **fields}
        created = await self.send("POST", f"/threads/{self.thread}/runs", body)
        path = f"/threads/{self.thread}/runs/{created['run_id']}"
        *viewers, _ = await asyncio.gather(
            *(self._later(self._stitch(path + "/stream")) for _ in range(2)),
            self._later(self.read("POST", path + "/cancel", also=404))
            if stops
            else asyncio.sleep(0),
        )
        run = {"kind": kind, "says": says, "viewers": viewers, "may_stop": stops}
        run["status"] = (await self.read("GET", path))["status"]
        run["output"] = await self.read("GET", path + "/join")
        run["replay"] = await self._stitch(path + "/stream")
        self.runs.append(run)
        self.kept += [says] * (run["status"] == "success")

    async def _update(self):
        text = f"update {self._noise(8)}"
        update = {"values": {"messages": [{"role": "user", "content": text, "id": text}]}}
        await self.send("POST", f"/threads/{self.thread}/state", update | {"as_node": "model"})
        self.kept.append(text)
        await self._run("after an update")

    async def _stop(self):
        await self._run("stopped", stops=True)

    async def _fork(self):
        before = await self.read("GET", f"/threads/{self.thread}/state")
        is_settled = self.runs[-1]["status"] == "success"
        await self._run("replaced")
        if is_settled and not self.unsure:
            self.dropped.append(self.kept.pop())
            await self._run("fork", checkpoint=before["checkpoint"])

    async def _copy(self):
        original = await self.read("GET", f"/threads/{self.thread}")
        was_unsure, copy = self.unsure, await self.send("POST", f"/threads/{self.thread}/copy")
        self.copies += [] if was_unsure else [(original["values"], copy["values"])]
        self.thread, self.unsure = copy["thread_id"], was_unsure
        await self._run("in a copy")

    async def _use_store(self):
        """Give, for each key, the values that it may end with. None stands for no item."""
        possible, unanswered = {}, {key: [] for key in "ab"}
        for _ in range(12):
            key, value = self.rng.choice("ab"), self.rng.choice([None, *[self._noise(20)] * 2])
            item = {"namespace": [self.name], "key": key}
            method, body = ("PUT", item | {"value": {"v": value}}) if value else ("DELETE", item)
            _, was_lost = await self._until_answered(method, "/store/items", body, SLOW)
            unanswered[key] += [value] * was_lost
            possible[key] = [value, *unanswered[key]]
            await asyncio.sleep(self.rng.uniform(0, 0.5))
        return possible

    async def _read_back(self, possible):
        page = await self.read("POST", "/store/items/search", {"namespace_prefix": [self.name]})
        stored = {item["key"]: item["value"]["v"] for item in page["items"]}
        return [(stored.get(key), values) for key, values in possible.items()]

    async def _schedule(self):
        thread = f"{self.name}-cron"
        await self.read("POST", "/threads", {"thread_id": thread, "if_exists": "do_nothing"})
        end = (datetime.now(UTC) + timedelta(seconds=PATIENCE)).isoformat()
        body = {"assistant_id": "deep", "input": saying("tick"), "schedule": "* * * * * */2"}
        cron = await self.read("POST", f"/threads/{thread}/runs/crons", body | {"end_time": end})

        async def crons():
            found = await self.read("POST", "/runs/crons/search", {"thread_id": thread})
            return [listed["cron_id"] for listed in found]

        async def statuses():
            return [
                run["status"] for run in await self.read("GET", f"/threads/{thread}/runs?limit=999")
            ]

        await self._until(statuses)
        listed = await crons()
        for cron_id in listed:
            await self.read("DELETE", f"/runs/crons/{cron_id}", also=404)

        async def all_ended():
            return {"pending", "running"}.isdisjoint(ended := await statuses()) and ended

        ended = await self._until(all_ended)
        return {"id": cron["cron_id"], "before": listed, "after": await crons(), "statuses": ended}

    async def send(self, method, path, body=None):
        """A write to the thread. Another write that is unsure can keep the thread busy."""
        answer, was_lost = await self._until_answered(method, path, body, SLOW)
        self.unsure |= was_lost
        return answer

    async def read(self, method, path, body=None, also=None):
        return (await self._until_answered(method, path, body, TIMEOUT, also))[0]

    async def _until_answered(self, method, path, body, timeout, also=None):
        """Give the answer, and whether an earlier try may have taken effect."""
        was_lost = False
        async for url in self._urls(path):
            try:
                response = await self.stack.request(method, url, json=body, timeout=timeout)
            except aiohttp.ClientConnectorError:
                continue
            except (aiohttp.ClientError, TimeoutError, json.JSONDecodeError):
                was_lost = True
                continue
            if response.status < 300 or response.status == also:
                return response.body, was_lost
            is_busy = response.status == 409 and (was_lost or self.unsure)
            assert response.status == 503 or is_busy, (method, path, response.body)
            was_lost |= REFUSED not in str(response.body)
        return None

    async def _stitch(self, path):
        """Read a run's frames to their end, resuming by cursor."""
        frames, cursor = [], None
        async for url in self._urls(path):
            headers, rest = {"Last-Event-ID": cursor} if cursor else {}, b""
            try:
                async with self.stack.http.get(url, headers=headers, timeout=TIMEOUT) as response:
                    assert response.status in (200, 503), await response.text()
                    async for chunk in response.content.iter_any():
                        *blocks, rest = (rest + chunk).split(b"\n\n")
                        for block in blocks if response.status == 200 else ():
                            fields = dict(
                                line.split(": ", 1) for line in block.decode().split("\n")
                            )
                            frames += (
                                [(fields["event"], fields["data"])] if "data" in fields else []
                            )
                            cursor = fields.get("id", cursor)
                    if response.status == 200:
                        return frames
            except (aiohttp.ClientError, TimeoutError):
                continue
        return None

    async def _urls(self, path):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            yield self.rng.choice(self.stack.edges).url + path
            await asyncio.sleep(0.1)
        raise TimeoutError(f"{path} never finished")

    async def _until(self, check):
        async for _ in self._urls(check.__name__):
            if result := await check():
                return result
            await asyncio.sleep(0.5)
        return None

    async def _later(self, work):
        await asyncio.sleep(self.rng.uniform(0, 1.2))
        return await work

    def _noise(self, size):
        return self.rng.randbytes(size // 2).hex()

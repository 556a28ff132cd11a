"""Deploys and rollbacks, and people who answer questions meanwhile.

The release `v2` has renamed the node that asks. So an answer can be refused, and its question must
then stay open. No answer may be accepted and have no effect.
"""

import asyncio
import signal
from contextlib import suppress

import aiohttp

from tests.chaos.users import RUNS_PER_THREAD, TIMEOUT, Story, ends_run
from tests.support.official import user
from tests.support.script import answer, said

AGENT = "released"
TARGET = f"{AGENT}=tests.agents.released:{AGENT}"
RELEASES = {
    "v1": {"RUNWIRE_AGENT_VERSION": "v1"},
    "v2": {"RUNWIRE_AGENT_VERSION": "v2", "NODE": "renamed"},
}
_WEIGHTS = [{}, {"v1": 50, "v2": 50}, {"v1": 90, "v2": 10}, {"v1": 1}, {"v2": 1}]
_TRIES = 3


async def deploy(stack, rng):
    """Replace the workers with those of one release, one by one. Often it stops halfway."""
    release, workers = RELEASES[rng.choice(list(RELEASES))], stack.workers
    for worker in rng.sample(workers, rng.choice([1, 2, len(workers)])):
        worker.signal(signal.SIGTERM)
        await worker.exited()
        worker.env = {k: v for k, v in worker.env.items() if k != "NODE"} | release
        worker.start()
        await worker.says("serves")


async def roll_out(stack, rng):
    for agent in ("deep", AGENT):
        url, body = (
            f"{rng.choice(stack.edges).url}/agents/{agent}/rollout",
            {"weights": rng.choice(_WEIGHTS)},
        )
        with suppress(aiohttp.ClientError, TimeoutError):
            response = await stack.request("PUT", url, json=body, timeout=TIMEOUT)
            assert response.status in (200, 409, 503), response.body


class AskedStory(Story):
    """Someone who is asked, and answers after a while."""

    async def play(self):
        """Give the broken promises, and the thread's runs."""
        self._broken, self._count = [], 0
        while self._count < RUNS_PER_THREAD:
            end = await self._run(messages=[user("ask")])
            if end.get("code") != "step_gone":  # A version without the next node took it over.
                await self._answer(end["outcome"]["interrupts"])
        return self._broken, (await self._json("GET", ""))["runs"]

    async def _answer(self, interrupts):
        [question], mark = interrupts, f"yes {self._count}"
        for _ in range(_TRIES):
            await asyncio.sleep(self.rng.uniform(0, 3))
            end = await self._run(resume=[answer(question, mark)])
            thread = await self._json("GET", "")
            replies = said(thread["messages"]).count(f"answer {mark}")
            if end.get("code") != "step_gone":
                if (end.get("outcome"), replies) != ({"type": "success"}, 1):
                    self._broken.append(
                        (15, f"an answer ended with {end}, and took effect {replies} times")
                    )
                return
            if (thread["interrupts"], replies) != (interrupts, 0):
                self._broken.append((15, f"a refused answer left {thread['interrupts']}"))
                return
        await self._run(resume=[{"interruptId": question["id"], "status": "cancelled"}])
        if (await self._json("GET", ""))["interrupts"]:
            self._broken.append((15, "a cancellation did not close the question"))

    async def _run(self, **fields):
        self._count += 1
        return (await self.stitch("POST", None, ends_run, json=self.thread.body(**fields)))[-1]

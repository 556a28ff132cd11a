"""The Python, TypeScript and terminal clients steer, stop children, and explain a pause."""

import asyncio

import pytest

from runwire.client import Client
from tests.support.processes import ROOT, Process, eventually
from tests.support.script import call, said, script
from tests.system.frontends.test_terminal import Terminal, piped, run
from tests.system.unattended.conftest import settled, statuses
from tests.system.unattended.test_children import family

JS = """
import { RunwireAgent, RunwireClient } from "@runwire/client";

const [how, url, threadId, runId] = process.argv.slice(1);
const client = new RunwireClient({ url });
const initialMessages = [{ id: "m", role: "user", content: "Stop." }];
const tab = new RunwireAgent({ url: `${url}/agents/deep/runs`, threadId, initialMessages });
if (runId) await client.abort("deep", threadId, runId, { children: true });
else if (how === "agent") await tab.runAgent({ ifBusy: "steer" });
else await client.steer("deep", threadId, "Stop.");
"""


async def with_client(how, thread, run_id=None):
    """Steer a thread, or abort one of its runs with its children."""
    stack, url = thread.stack, thread.stack.edges[0].url

    def in_python():
        with Client(url) as client:
            if run_id:
                return client.agent("deep").abort(thread.id, run_id, children=True)
            return list(
                client.agent("deep").stream_events("Stop.", thread_id=thread.id, if_busy="steer")
            )

    if how == "python":
        await asyncio.to_thread(in_python)
    elif how == "terminal":
        aborting = ("abort", "deep", thread.id, run_id, "--children")
        assert (await piped(thread, *(aborting if run_id else run(thread, "Stop.", "--steer"))))[
            0
        ] == 0
    else:
        command = ["node", "--input-type=module", "-e", JS, how, url, thread.id, run_id or ""]
        node = stack.keep(Process(stack.folder, command, cwd=ROOT / "tests/js"))
        assert await node.exited() == 0, node.output


@pytest.mark.parametrize("how", ["python", "terminal", "agent", "client"])
async def test_steering_and_stopping_children(serve, how):
    thread = (stack := await serve()).thread()
    await thread.submit(script(call("wait", gate="g"), "Unsteered."))
    await thread.at_gate("g")
    steering = asyncio.create_task(with_client(how, thread))

    async def is_queued():
        return len((await thread.get())["runs"]) == 2

    await eventually(is_queued)
    thread.ledger.open("g")
    await steering
    assert said((await settled(thread))["messages"]) == ["ok"]
    parent, run_id, _, grandchild = await family(stack)
    await with_client(how, parent, run_id)
    assert statuses(await settled(grandchild)) == ["cancelled"]


async def test_the_terminal_says_why_a_run_waits_and_asks_about_its_budget(serve):
    thread = (await serve(worker=("--max-run-tokens", 10))).thread()
    text = script([{"busy": 1}, call("echo", text="a")], "Finished.")
    async with Terminal(thread, *run(thread, text)) as terminal:
        await terminal.shows("has reached a rate limit", "its budget is 10", "[y/n]")
        terminal.type("y")
        assert await terminal.process.wait() == 0
    assert said((await thread.get())["messages"]) == ["Finished."]

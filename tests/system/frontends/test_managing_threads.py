"""The Python, TypeScript and terminal clients find and manage threads."""

import pytest

from runwire.client import Client, Refused
from tests.support.processes import ROOT, Process
from tests.support.script import call, script

JS = """
import assert from "node:assert/strict";
import { RunwireClient } from "@runwire/client";

const [url, key, id, run] = process.argv.slice(1);
const client = new RunwireClient({ url, headers: { Authorization: `Bearer ${key}` } });
async function all(items) {
  const found = [];
  for await (const one of items) found.push(one);
  return found;
}
await client.updateThread("deep", id, { title: "Ünï & code", metadata: { n: 1 } });
const copy = await client.copyThread("deep", id);
const filters = { q: "uni &", metadata: { n: 1 }, status: "interrupted" };
const found = await all(client.threads("deep", filters));
assert.deepEqual(found.map((thread) => thread.threadId), [copy, id]);
await client.deleteThread("deep", copy);
await assert.rejects(client.thread("deep", copy), { status: 404 });
assert.deepEqual((await all(client.inbox())).map((item) => item.threadId), [id]);
await client.feedback("deep", id, run, { score: 1 });
assert.equal((await all(client.runs("deep", id)))[0].feedback.score, 1);
const { token } = await client.readToken("deep", id, { ttl: 60 });
const reader = new RunwireClient({ url, headers: { Authorization: `Bearer ${token}` } });
assert.equal((await reader.thread("deep", id)).title, "Ünï & code");
await assert.rejects(reader.deleteThread("deep", id), { status: 403 });
"""


@pytest.fixture
async def waiting(quick):
    """The edge's URL, a key, and the ids of a thread and its run that waits for an approval."""
    await quick.start(edge=("--api-keys", "ann:key-of-ann"))
    quick.headers = {"Authorization": "Bearer key-of-ann"}
    await quick.thread().run("another")
    thread = quick.thread(id="a/b é")
    run = await thread.run(script(call("send", to="a")))
    return quick.edges[0].url, "key-of-ann", thread.id, run.id


async def test_python(waiting):
    url, key, thread, run = waiting
    with Client(url, token=key) as client:
        agent = client.agent("deep")
        agent.update_thread(thread, title="Ünï & code", metadata={"on": True})
        copy = agent.copy_thread(thread)
        found = agent.threads(
            q="uni &", metadata={"on": True}, status="interrupted", sort="updated"
        )
        assert [one["threadId"] for one in found] == [copy, thread]
        agent.delete_thread(copy)
        assert [one["threadId"] for one in client.inbox()] == [thread]
        agent.feedback(thread, run, 1, "good")
        assert [one["feedback"] for one in agent.runs(thread)] == [{"score": 1, "comment": "good"}]
        reader = Client(url, token=agent.read_token(thread, ttl=60)["token"]).agent("deep")
        assert reader.thread(thread)["title"] == "Ünï & code"
        with pytest.raises(Refused, match="only read"):
            reader.delete_thread(thread)


async def test_typescript(quick, waiting):
    command = ["node", "--input-type=module", "-e", JS, *waiting]
    node = quick.keep(Process(quick.folder, command, cwd=ROOT / "tests/js"))
    assert await node.exited() == 0, node.output


async def test_terminal(quick, waiting):
    url, key, thread, run = waiting

    async def command(*arguments):
        process = quick.keep(quick.runwire(*arguments, "--url", url, "--token", key))
        assert await process.exited() == 0, process.output
        return [line.split("\t") for line in process.output.splitlines()]

    await command("rename", "deep", thread, "Named \x1b[31m", "--metadata", '{"n": 1}')
    assert await command("copy", "deep", thread, "twin") == [["twin"]]
    found = await command("threads", "-q", "named", "--metadata", '{"n": 1}', "--sort", "updated")
    assert [(row[1], row[-1]) for row in found] == [
        (one, "Named \ufffd[31m") for one in ("twin", thread)
    ]
    await command("delete", "deep", "twin")
    assert [row[1] for row in await command("inbox")] == [thread]
    await command("feedback", "deep", thread, run, "--score", "1")
    assert [row[:2] for row in await command("runs", "deep", thread)] == [[run, "interrupted"]]
    assert (await command("token", "deep", thread))[0][0].startswith("rwt_")

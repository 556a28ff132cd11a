"""A call over A2A or MCP is a run like any other."""

import asyncio

import mcp
import pytest

from tests.support.a2a import a2a_client, asked, replies, sent
from tests.support.access import SECRET, as_user
from tests.support.guarded import send
from tests.support.jsonrpc import rpc
from tests.support.mcp import Person, on, texts
from tests.support.script import call, gate, script
from tests.support.sdk import PROTOCOLS, saying


def over_a2a(thread, text):
    message = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]}
    return "/a2a/deep", rpc("SendMessage", message=message | {"contextId": thread.id})


def over_mcp(thread, text):
    return "/mcp", rpc("tools/call", name="deep", arguments=saying(text) | {"thread_id": thread.id})


@pytest.mark.both_languages(slow=True)
async def test_it_pauses_at_its_budget_and_outlives_its_worker(quick):
    await quick.start(workers=2, edge=PROTOCOLS, worker=("--lease", 1, "--max-run-tokens", 20))
    text = script(call("wait", gate="g"), call("echo", text="a"), "Done")
    one, other, person = quick.thread(), quick.thread(), Person({"approved": True})
    url = f"{quick.edges[0].url}/mcp"
    async with a2a_client(quick) as a2a, mcp.Client(url, elicitation_callback=person) as client:
        calls = asyncio.gather(
            sent(a2a, text, contextId=one.id), client.call_tool("deep", on(other, text))
        )
        await other.at_gate("g")
        quick.worker_of(await one.at_gate("g")).kill()
        for thread in (one, other):
            thread.ledger.open("g")
        paused, result = await calls
        assert asked(paused)[0]["reason"] == "runwire:budget"
        assert replies(await sent(a2a, {"data": {"approved": True}}, taskId=paused.id)) == ["Done"]
    assert texts(result) == ["Done"] and len(person.forms) == 1
    assert [len(thread.ledger.read("echo")) for thread in (one, other)] == [1, 1]


@pytest.mark.parametrize("over", [over_a2a, over_mcp])
async def test_it_counts_as_a_stream_and_ends_when_its_thread_is_deleted(quick, over):
    await quick.start(edge=(*PROTOCOLS, "--jwt-secret", SECRET, "--max-streams", 1))
    ann = as_user(quick, "ann")
    thread, refused = ann.thread(), ann.thread()
    waiting = asyncio.create_task(send(ann, "POST", *over(thread, script(gate("g")))))
    await thread.at_gate("g")
    assert "--max-streams" in str((await send(ann, "POST", *over(refused, "hi"))).body)
    assert (await refused.request("GET")).status == 404
    await thread.delete()
    answer = str((await waiting).body)
    assert any(word in answer for word in ("deleted", "cancelled", "CANCELED"))

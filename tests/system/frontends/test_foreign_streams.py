"""The Python client reads what the official client reads, also from a server that is not ours."""

import json

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runwire.client import AsyncClient

IDS = {"threadId": "t", "runId": "r"}
PARTS = [{"type": "hologram"}, {"type": "text", "text": "kept"}]


def event(kind, **fields):
    return {"type": kind, **fields}


STREAMS = {
    "optional fields": [
        event("TEXT_MESSAGE_START", messageId="m", name="ann", metadata={"a": 1}),
        event("TEXT_MESSAGE_CONTENT", messageId="m", delta="hi", extra=1, metadata={"b": 2}),
        event("TEXT_MESSAGE_END", messageId="m", metadata={"a": 3}),
        event("TOOL_CALL_START", toolCallId="c", toolCallName="f"),
        event("TOOL_CALL_END", toolCallId="c", metadata={"d": 4}),
        event("SUBAGENT_STARTED", subagentRunId="s", name="helper"),
        event("SUBAGENT_FINISHED", subagentRunId="s"),
        event("STEP_STARTED", stepName="a", subagentRunId="unannounced"),
        event("STEP_FINISHED", stepName="a", subagentRunId="unannounced"),
    ],
    "chunks": [
        event("TEXT_MESSAGE_CHUNK", messageId="m", delta="a"),
        event("RAW", event={}),
        event("TEXT_MESSAGE_CHUNK", delta="b"),
        event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="f", parentMessageId="m", delta="{"),
        event("TOOL_CALL_CHUNK", delta="}"),
        event("TEXT_MESSAGE_CHUNK", messageId="n", role="user", delta="c"),
    ],
    "unknown material": [
        event("TELEPATHY"),
        event("MESSAGES_SNAPSHOT", messages=[{"id": "u", "role": "user", "content": PARTS}]),
        event("TOOL_CALL_RESULT", messageId="x", toolCallId="c", content=PARTS),
        event("STATE_SNAPSHOT", snapshot={"a": 1}),
        event(
            "STATE_DELTA",
            delta=[{"op": "frob", "path": "/a"}, {"op": "add", "path": "/b", "value": 2}],
        ),
    ],
    "no state": [event("STATE_SNAPSHOT", snapshot=None)],
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("ending", [{}, {"outcome": {"type": "paused"}, "result": 7}])
async def test_the_python_client_agrees_with_the_official_one(node, name, ending):
    events = [event("RUN_STARTED", **IDS), *STREAMS[name], event("RUN_FINISHED", **IDS, **ending)]
    body = "".join(f"data: {json.dumps(one)}\n\n" for one in events)

    async def respond(request):
        return web.Response(text=body, content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/agents/a/runs", respond)
    async with TestServer(app) as server:
        agent = AsyncClient(str(server.make_url(""))).agent("a")
        run = await agent.stream_events(None, thread_id="t", run_id="r")
        output = msgspec.to_builtins(await run.output())
    expected = await node.fold(events)
    assert output == {"messages": expected.messages, **(expected.state or {})}
    assert (run.status, await run.result()) == ("success", ending.get("result"))

"""A minimal turn over A2A and over MCP, beside one over AG-UI in the same deployment."""

import json
import uuid
from functools import partial

from bench.figures import median, samples
from bench.reply import Reply, check
from bench.servers import in_turns, runwire
from tests.support.jsonrpc import modern_headers, modern_meta, rpc
from tests.support.sdk import saying

_TURNS = 50


async def _last_result(server, path, body, headers=None):
    headers = {"Accept": "application/json, text/event-stream", **(headers or {})}
    async with server.http.post(server.url + path, json=body, headers=headers) as response:
        lines = (await response.read()).strip().splitlines()
    return json.loads(lines[-1].removeprefix(b"data: "))["result"]


async def _a2a(server, method):
    message = {
        "messageId": uuid.uuid4().hex,
        "role": "ROLE_USER",
        "parts": [{"text": str(Reply())}],
    }
    [update] = (await _last_result(server, "/a2a/bench", rpc(method, message=message))).values()
    assert update["status"]["state"] == "TASK_STATE_COMPLETED"


async def _mcp(server):
    meta = modern_meta() | {"progressToken": 1}
    body = rpc("tools/call", name="bench", arguments=saying(str(Reply())), _meta=meta)
    result = await _last_result(server, "/mcp", body, modern_headers("tools/call", "bench"))
    check(str(Reply()), result["content"][0]["text"])


async def turns(report, options):
    found = samples()["all"]
    async with runwire(RUNWIRE_A2A="true", RUNWIRE_MCP="true") as ours:
        kinds = {
            "AG-UI": partial(ours.run, Reply()),
            "A2A, `SendMessage`": partial(_a2a, ours, "SendMessage"),
            "A2A, `SendStreamingMessage`": partial(_a2a, ours, "SendStreamingMessage"),
            "MCP, with progress": partial(_mcp, ours),
        }
        for name in in_turns(list(kinds), options.rounds):
            async with ours.metered() as used:
                for _ in range(_TURNS):
                    await kinds[name]()
            found[name].append(used.total() * 1e3 / _TURNS)
    report.table("A minimal turn", "CPU (ms)", "To AG-UI", "Target")
    for name, times in found.items():
        report.judged(name, times, value=median(times) / median(found["AG-UI"]), most=1.2)

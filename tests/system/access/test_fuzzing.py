"""No request gets a 500, hangs, or leaves a thread unusable."""

import asyncio
import json
import sys
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runwire.settings import EdgeSettings
from runwire.storage.bus import Bus
from runwire_edge.access.project import EdgeProject
from runwire_edge.api.http.openapi import openapi_document
from runwire_edge.app import build_app
from runwire_edge.edge import Edge
from tests.support.processes import Process
from tests.support.routes import all_routes
from tests.support.script import approve, call, script

TEXT = st.text(max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


def mostly(usual):
    return st.integers(0, 24).flatmap(lambda n: JSON if n == 13 else usual)


def shape(required, **optional):
    return st.fixed_dictionaries({k: mostly(v) for k, v in required.items()}, optional=optional)


ID = st.sampled_from(["a", "b", "c", "gated", "gated:stopped", "a:reasoning", "first"])
SOURCE = shape({"type": st.sampled_from(["data", "url", "file"]), "value": TEXT, "mimeType": TEXT})
PART = shape(
    {"type": st.sampled_from(["text", "image", "document"]), "text": TEXT, "source": SOURCE}
)
CALL = shape(
    {"id": ID, "type": st.just("function"), "function": shape({"name": TEXT, "arguments": TEXT})}
)
ROLE = st.sampled_from(["user", "user", "assistant", "tool", "system", "developer", "reasoning"])
MESSAGE = shape(
    {"id": ID, "role": ROLE, "content": TEXT | TEXT | st.lists(PART, max_size=2), "toolCallId": ID},
    toolCalls=st.lists(CALL, max_size=2),
    subagentRunId=ID,
    error=TEXT,
)
TODO = shape({"content": TEXT, "status": st.just("pending")})
FILES = st.dictionaries(TEXT, shape({"content": TEXT}), max_size=2)
PAYLOAD = JSON | shape({"approved": st.booleans()}, editedArgs=JSON)
INPUT = shape(
    {"messages": st.lists(MESSAGE, max_size=4)},
    state=shape({}, todos=mostly(st.lists(TODO, max_size=2)), files=mostly(FILES), messages=JSON),
    resume=st.lists(
        shape(
            {
                "interruptId": st.just("OPEN"),
                "status": st.sampled_from(["resolved", "cancelled"]),
                "payload": PAYLOAD,
            }
        ),
        max_size=2,
    ),
    tools=st.lists(
        shape({"name": TEXT}, parameters=st.dictionaries(TEXT, JSON, max_size=2)), max_size=2
    ),
    context=st.lists(shape({"description": TEXT, "value": JSON}), max_size=2),
    forwardedProps=JSON,
)


@pytest.mark.slow
async def test_inputs(stack):
    async def case(inputs, waits):
        thread, open_id = stack.thread("front", uuid.uuid4().hex), "none"
        if waits:
            first = {
                "id": "first",
                "role": "user",
                "content": script(call("send", "gated", to="a")),
            }
            await thread.run(messages=[first])
            open_id = (await thread.get())["interrupts"][0]["id"]
        for fields in inputs:
            body = json.dumps(thread.body(**fields)).replace("OPEN", open_id)
            answer = await stack.request("POST", thread.runs_url(), data=body)
            assert answer.status in (200, 400), answer.body
        known = (await thread.request("GET")).body
        resume = list(map(approve, known.get("interrupts", [])))
        assert (await thread.run("still there?", resume=resume)).outcome == "success"
        assert "still there?" in thread.model_saw()
        await thread.agrees()

    @settings(
        max_examples=120,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(INPUT, min_size=1, max_size=3), st.booleans())
    def search(inputs, waits):
        asyncio.run_coroutine_threadsafe(case(inputs, waits), loop).result(30)

    loop = asyncio.get_running_loop()
    await asyncio.to_thread(search)


CONFIG = """
[[operations]]
include-path-regex = "^/agents/|^/copilotkit/agent"
parameters = {{ agent = "deep", follow = "false", thread = "{thread}", run = "{run}" }}
"""


@pytest.mark.slow
async def test_routes(quick):
    thread = (await quick.start()).thread()
    run = await thread.run("hi")
    (quick.folder / "schemathesis.toml").write_text(CONFIG.format(thread=thread.id, run=run.id))
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        quick.edges[0].url + "/openapi.json",
    ]
    command += ["--checks", checks, "--phases", "fuzzing", "--seed", 1, "--max-examples", 25]
    command += [
        "--request-timeout",
        20,
        "--exclude-method",
        "DELETE",
        "--suppress-health-check",
        "all",
    ]
    fuzzer = quick.keep(Process(quick.folder, command, cwd=quick.folder))
    assert await fuzzer.exited(170) == 0, fuzzer.output
    assert (await thread.run("still there?")).outcome == "success"


async def test_the_document_has_every_route():
    settings = EdgeSettings(console=False, langgraph_api=True, a2a=True, mcp=True)
    app = build_app(Edge(Bus(settings, "test"), settings, EdgeProject()))
    served = {(r.method.lower(), r.resource.canonical.rstrip("/")) for r in app.router.routes()}
    document = openapi_document(all_routes())
    described = {(method, path) for path, item in document["paths"].items() for method in item}
    assert {route for route in served if route[0] != "head"} == described

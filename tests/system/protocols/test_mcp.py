"""MCP, through the official client in both of its eras, and by the conformance suite."""

import asyncio
import json
import uuid

import mcp
import pytest

from tests.agents import called
from tests.support.balancer import Balancer
from tests.support.guarded import send
from tests.support.jsonrpc import modern_headers, modern_meta, rpc
from tests.support.mcp import Person, on, texts
from tests.support.processes import ROOT, Process, eventually
from tests.support.projects import write
from tests.support.script import approve, call, gate, said, script
from tests.support.sdk import PROTOCOLS, saying

SENDS = script(call("send", to="a"), "Sent")
HALVES = script(["Half ", gate("g"), "and whole"])


@pytest.fixture(params=["auto", "legacy"])
def mode(request):
    return request.param


@pytest.fixture
async def connect(served, mode):
    """Each connection goes to the other edge."""
    async with Balancer(served.edges) as balancer:
        yield lambda **options: mcp.Client(f"{balancer.url}/mcp", mode=mode, **options)


async def test_each_agent_is_a_tool_with_its_schemas(connect, mode):
    async with connect() as client:
        assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["deep"].description == "Does deep work."
        takes, gives = tools["lookup"].input_schema, tools["lookup"].output_schema
        assert takes["properties"].keys() == {"address", "number", "thread_id"}
        assert gives["properties"].keys() == {"answer", "thread_id", "interrupts"}
        assert "city" in takes["properties"]["address"]["properties"] and "secret" not in str(
            tools["lookup"]
        )
        result = await client.call_tool("lookup", {"address": {"city": "Oslo"}, "number": 3})
        assert result.structured_content["answer"] == "3 in Oslo" and "PRIVATE" not in str(result)
        assert json.loads(*texts(result)) == {"answer": "3 in Oslo"}
        # The graph breaks its own schema, which the client would not accept.
        result = await client.call_tool("lookup", {"address": {"city": "Oslo"}, "number": 0})
        assert json.loads(*texts(result)) == {"answer": None}


async def test_a_call_reports_progress_gives_its_files_and_can_name_a_thread(connect, served):
    progress = []

    async def note(done, total, message):
        progress.append((done, message))

    writes = call("write_file", file_path="/a b.md", content="# Kept")
    async with connect() as client:
        arguments = saying(script(["Looking", writes], "Done"))
        result = await client.call_tool("deep", arguments, progress_callback=note)
        file = result.content[1].resource
        assert (texts(result), str(file.uri), file.text) == (
            ["Done"],
            "runwire:/a%20b.md",
            "# Kept",
        )
        assert "Calling write_file" in dict(progress).values()
        assert [done for done, _ in progress] == sorted(dict(progress))
        thread = served.thread(id=result.structured_content["thread_id"])
        assert texts(await client.call_tool("deep", on(thread, script("Again")))) == ["Again"]
        assert "Done" in thread.model_saw()


async def test_approvals_and_questions_are_elicitations(connect, served):
    thread = served.thread()
    steps = [call("send", to="a"), call("send", to="b")], call("ask", questions=["Who?", "Why?"])
    person = Person(
        {"1.approved": False, "2.approved": True}, {"answer": "Ann"}, {"answer": "So"}, {"years": 5}
    )
    async with connect(elicitation_callback=person) as client:
        result = await client.call_tool("deep", on(thread, script(*steps, call("ask_age"), "Done")))
    assert texts(result) == ["Done"] and thread.model_saw()[-1] == "5 years"
    assert person.forms[0].message == '1. Allow send {"to":"a"}?\n2. Allow send {"to":"b"}?'
    assert [entry["to"] for entry in thread.ledger.read("send")] == ["b"]
    assert thread.ledger.read("answered")[0]["answers"] == ["Ann", "So"]


@pytest.mark.parametrize(
    ("answer", "text"), [("decline", "Sent"), ("cancel", "waits"), ({}, "`approved` must be")]
)
async def test_only_a_yes_runs_the_call(connect, served, answer, text):
    thread = served.thread()
    async with connect(elicitation_callback=Person(answer)) as client:
        assert text in texts(await client.call_tool("deep", on(thread, SENDS)))[0]
    assert not thread.ledger.read("send")
    assert bool((await thread.get())["interrupts"]) == (answer != "decline")


async def test_without_forms_it_waits_in_the_inbox_and_the_result_is_fetched_later(connect, served):
    thread = served.thread()
    async with connect() as client:
        result = await client.call_tool("deep", on(thread, SENDS))
        assert not result.is_error and "waits for a person" in texts(result)[0]
        assert thread.id in str((await send(served, "GET", "/inbox?limit=200")).body)
        await thread.submit(resume=[approve(result.structured_content["interrupts"][0])])
        assert texts(await client.call_tool("deep", {"thread_id": thread.id})) == ["Sent"]


async def test_an_answer_that_comes_second_does_not_approve_the_next_call(connect, served):
    thread = served.thread()

    async def too_slow():
        await thread.run(resume=list(map(approve, (await thread.get())["interrupts"])))
        return {"approved": True}

    text = script(call("send", to="a"), call("send", to="b"), "Done")
    async with connect(elicitation_callback=Person(too_slow, "decline")) as client:
        assert texts(await client.call_tool("deep", on(thread, text))) == ["Done"]
    assert [entry["to"] for entry in thread.ledger.read("send")] == ["a"]


async def test_an_approval_whose_run_never_started_can_be_given_again(quick):
    thread = (await quick.start(edge=(*PROTOCOLS, "--queue-timeout", 1))).thread()

    async def with_no_worker():
        quick.workers[0].kill()
        return {"approved": True}

    person = Person(with_no_worker, {"approved": True})
    async with mcp.Client(f"{quick.edges[0].url}/mcp", elicitation_callback=person) as client:
        await client.call_tool("deep", on(thread, SENDS))
        await quick.add_worker()
        assert texts(await client.call_tool("deep", {"thread_id": thread.id})) == ["Sent"]


async def test_cancelling_a_call_stops_its_run(connect, served):
    thread = served.thread()
    async with connect() as client:
        calling = asyncio.create_task(client.call_tool("deep", on(thread, HALVES)))
        await thread.at_gate("g")
        calling.cancel()

        async def has_stopped():
            return (await thread.get())["runs"][0]["status"] == "cancelled"

        await eventually(has_stopped)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs a new message"),
        ({"message": "hi"}, "no argument 'message'"),
        ({"messages": [5]}, "`role` and `content`"),
        ({"messages": [{"role": "user"}]}, "content"),
        ({"thread_id": "unknown"}, "no thread"),
        (saying("hi") | {"thread_id": 5}, "must be a string"),
        (saying("hi") | {"todos": "none"}, "todos"),
        (saying(script({"fail": "SECRET"})), "RuntimeError"),
    ],
)
async def test_a_model_is_told_what_went_wrong(served, arguments, cause):
    async with mcp.Client(f"{served.edges[0].url}/mcp") as client:
        result = await client.call_tool("deep", arguments)
    assert result.is_error and cause in texts(result)[0] and "SECRET" not in str(result)


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        ("{", {}, 400, -32700),
        ({"jsonrpc": "2.0", "id": 1}, {}, 400, -32600),
        (rpc("resources/list"), {}, 200, -32601),
        (rpc("tools/call", name="none"), {}, 200, -32602),
        (rpc("tools/call", name="deep", arguments=[]), {}, 200, -32602),
        (rpc("tools/call", name="deep", requestState="x"), {}, 200, -32602),
        (rpc("initialize"), {}, 200, -32602),
        (rpc("ping"), {"MCP-Protocol-Version": "1999"}, 400, -32022),
        (rpc("ping", _meta=modern_meta()), modern_headers("ping"), 404, -32601),
        (rpc("tools/list"), modern_headers("tools/list"), 400, -32602),
        (rpc("tools/list", _meta=modern_meta()), modern_headers("ping"), 400, -32020),
        (
            rpc("tools/call", name="a", _meta=modern_meta()),
            modern_headers("tools/call", "b"),
            400,
            -32020,
        ),
    ],
)
async def test_bad_input_gets_the_error_of_the_protocol(served, body, headers, status, code):
    data = body if isinstance(body, str) else json.dumps(body)
    answer = await served.request("POST", f"{served.edges[0].url}/mcp/", headers, data=data)
    assert (answer.status, answer.body["error"]["code"]) == (status, code)


async def test_a_call_goes_on_at_another_edge_when_its_own_is_killed(quick):
    await quick.start(edges=2, edge=PROTOCOLS)
    thread, person = quick.thread(), Person({"approved": True})
    text = script(call("wait", gate="g"), call("send", to="a"), "Sent")
    async with Balancer(quick.edges[:1]) as balancer:
        url = f"{balancer.url}/mcp"
        async with mcp.Client(url, mode="legacy", elicitation_callback=person) as client:
            calling = asyncio.create_task(client.call_tool("deep", on(thread, text)))
            await thread.at_gate("g")
            balancer.edges = quick.edges[1:]
            quick.edges[0].kill()
            thread.ledger.open("g")
            assert texts(await calling) == ["Sent"]
    assert len(thread.ledger.read("send")) == 1


async def test_a_project_can_turn_each_protocol_off(quick):
    graphs = {"deep": "tests.agents.graphs:deep"}
    await quick.start(edges=0)
    for name, off in (("disable_a2a", "/a2a/deep"), ("disable_mcp", "/mcp")):
        write(quick.folder / name, {"langgraph.json": {"graphs": graphs, "http": {name: True}}})
        edge = await quick.add_edge(*PROTOCOLS, "--project", quick.folder / name)
        for path in ("/a2a/deep", "/mcp"):
            answer = await quick.request("POST", edge.url + path, json=rpc("ping"))
            assert (answer.status == 404) == (path == off)


async def test_a_deep_agent_calls_another_through_the_adapters_on_mcp_1(own):
    await own.start(edge=PROTOCOLS)
    env = {
        "PYTHONPATH": f"{ROOT / '.tools/mcp-1'}:{ROOT}",
        "TEST_MCP_URL": f"{own.edges[0].url}/mcp",
    }
    await own.add_edge(*PROTOCOLS, env=env)  # Runwire itself runs beside mcp 1 too.
    env["TEST_MCP_URL"] = f"{own.edges[1].url}/mcp"
    await own.add_worker("caller=tests.agents.mcp_caller:caller", env=env)
    outer, inner = own.thread("caller"), own.thread(id=str(uuid.uuid4()))
    await outer.run(script(call("deep", **on(inner, script("From the other")))))
    assert outer.model_saw()[-1][0]["text"] == "From the other"
    assert said((await inner.get())["messages"]) == ["From the other"]


# The others are about prompts, resources, sampling, logging and completion, which are not served.
SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "tools-call-with-progress",
    "tools-call-elicitation",
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]


@pytest.mark.slow
async def test_the_conformance_suite(quick):
    await quick.start(workers=0, edge=PROTOCOLS)
    names = [name for name in vars(called) if name.startswith("test_")]
    await quick.add_worker(*(f"{name}=tests.agents.called:{name}" for name in names))
    suite = ROOT / "tests/js/node_modules/@modelcontextprotocol/conformance/dist/index.js"
    command = ["node", "--import", ROOT / "tests/js/with-glob.mjs", suite, "server"]
    command += ["--url", f"{quick.edges[0].url}/mcp", "--scenario"]
    for scenario in SCENARIOS:
        process = quick.keep(Process(quick.folder, [*command, scenario], cwd=quick.folder))
        assert await process.exited(60) == 0, process.output
        assert " 0 failed, 0 warnings" in process.output, process.output

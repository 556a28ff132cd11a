"""CopilotKit's own client code, straight against an edge and through a runtime."""

import json

import pytest

from tests.support.docs import samples
from tests.support.processes import ROOT, Process, eventually, free_port
from tests.support.script import (
    approve,
    call,
    gate,
    of_type,
    results,
    said,
    script,
    task,
    tool_result,
)

TODO = {"content": "mine", "status": "pending"}


@pytest.fixture(scope="module")
async def runtime(shared_stack):
    """The runtime of the docs, in front of the test agent."""
    [sample] = samples("copilotkit.md", "js")
    port, edge = free_port(), shared_stack.edges[0].url
    for theirs, ours in (("http://127.0.0.1:8420", edge), ("researcher", "front"), ("4000", port)):
        sample = sample.replace(theirs, str(ours))
    command = ["node", "--input-type=module", "--eval", sample]
    quiet = {"COPILOTKIT_TELEMETRY_DISABLED": "true"}
    process = Process(shared_stack.folder, command, quiet, cwd=ROOT / "tests/js")
    await process.says("listening")
    yield f"http://127.0.0.1:{port}/api/copilotkit"
    process.kill()


@pytest.fixture
def thread(stack):
    return stack.thread("front")


@pytest.fixture(params=["1.85", "1.75", "1.65", "single endpoint", "runtime"])
def open_tab(request, thread, runtime):
    kind = {
        "single endpoint": {"kit": "1.85", "runtimeTransport": "single"},
        "runtime": {"kit": "1.85", "url": runtime},
    }.get(request.param, {"kit": request.param})
    return lambda **config: thread.tab(**kind, **config)


def plain(messages):
    keys = ("id", "role", "toolCalls", "toolCallId")
    own = (message for message in messages if "subagentRunId" not in message)
    return [(m.get("content") or "", *map(m.get, keys)) for m in own]


async def agrees(thread, *runs):
    stored = await thread.get()
    for run in runs:
        assert (plain(run.messages), run.state) == (plain(stored["messages"]), stored["state"])
        assert not any("subagentRunId" in message for message in run.messages)


async def test_chat_and_reload(thread, open_tab):
    tab = open_tab()
    assert (await tab.connect()).messages == []
    await tab.run(script([{"think": "hm"}, "one", task("aside")], "two"))
    run = await tab.run("again")
    assert said(run.messages) == ["one", "two", "ok"]
    await thread.run("from elsewhere")
    await agrees(thread, await open_tab().connect())
    for _ in range(2):
        await agrees(thread, await tab.connect())


@pytest.mark.parametrize("who", ["sender", "viewer"])
async def test_stop(thread, open_tab, who):
    sender, viewer = open_tab(), open_tab()
    run = sender.run(script(["half", call("wait", gate="g")]))
    await thread.at_gate("g")
    watched = viewer.connect()
    await watched.until("RUN_STARTED")
    (sender if who == "sender" else viewer).abort_run()
    await agrees(thread, await run, await watched)
    await eventually(lambda: thread.ledger.read("cancelled"))
    assert [run["status"] for run in (await thread.get())["runs"]] == ["cancelled"]
    assert said((await sender.run("next")).messages) == ["half", "ok"]


@pytest.mark.parametrize("reloaded", [False, True])
async def test_an_approval_sent_back_as_a_tool_message(thread, open_tab, reloaded):
    """What useInterrupt does on resolve()."""
    tab = open_tab()
    asked = await tab.run(script(call("send", "s", to="a"), "done"))
    if reloaded:
        asked = await (tab := open_tab()).connect()
    echo = tool_result("s", json.dumps({"approved": True}))
    run = await tab.run(resume=[approve(asked.interrupts[0])], add=[echo])
    assert said(run.messages, "tool") == ["sent to a"] == thread.model_saw()[2:]
    await agrees(thread, run)
    await agrees(thread, await tab.run("next"))


async def test_a_frontend_tool(thread, open_tab):
    tab = open_tab(tools=[{"name": "paint", "description": "Paints.", "result": "red"}])
    run = await tab.run(script([call("paint", "p"), call("echo", "e", text="back")], "painted"))
    assert results(run.messages) == {"p": "red", "e": "back"}
    assert said(run.messages) == ["painted"] and len(of_type(run.events, "RUN_STARTED")) == 2
    await agrees(thread, run, await open_tab().connect())


async def test_a_tool_that_waits_for_a_person(thread, open_tab):
    tab = open_tab(tools=[{"name": "choose", "description": "Asks."}])
    run = tab.run(script(call("choose", "c"), "chosen"))
    await run.until("RUN_FINISHED")
    assert len(thread.ledger.read("model")) == 1
    tab.respond("blue")
    assert said((await run).messages) == ["chosen"] and thread.model_saw()[-1] == "blue"
    await agrees(thread, run)


async def test_shared_state_context_and_properties(thread, open_tab):
    context = [{"description": "The page", "value": '"checkout"'}]
    tab = open_tab(context=context, properties={"locale": "nb"})
    run = await tab.run(script([call("write_todos", todos=[TODO]), call("context", "c")]))
    assert run.state["todos"] == [TODO]
    assert "checkout" in thread.ledger.read("model")[-1]["system"]
    assert json.loads(results(run.messages)["c"])["forwarded_props"]["locale"] == "nb"
    state = {"todos": [TODO, TODO], "files": {"/mine": {"content": "typed"}}}
    run = await tab.run(script(call("read_file", "r", file_path="/mine")), state=state)
    assert "typed" in results(run.messages)["r"] and run.state["todos"] == [TODO, TODO]
    await agrees(thread, run)


async def test_a_reload_in_mid_sentence(thread, open_tab):
    await thread.submit(script([{"think": "hm"}, "half ", gate("g"), "whole"]))
    await thread.at_gate("g")
    watched = open_tab().connect()
    await watched.until("RUN_STARTED")
    thread.ledger.open("g")
    assert said((await watched).messages) == ["half whole"]
    await agrees(thread, watched)


async def test_stop_with_nothing_running_and_bad_requests(stack, thread):
    url = stack.edges[0].url + "/copilotkit"
    stopped = await stack.request("POST", f"{url}/agent/front/stop/{thread.id}")
    assert stopped.body == {"stopped": False}
    for path, body, status in (
        ("", {"method": "nope"}, 400),
        ("/agent/front/connect", {}, 400),
        ("/agent/nobody/run", thread.body("hi"), 404),
    ):
        assert (await stack.request("POST", url + path, json=body)).status == status


async def test_the_runtime_of_the_docs_admits_a_page_on_another_port(stack, runtime):
    asking = {"Origin": "http://localhost:5173", "Access-Control-Request-Method": "POST"}
    response = await stack.request("OPTIONS", f"{runtime}/agent/front/run", headers=asking)
    assert response.headers["Access-Control-Allow-Origin"] == asking["Origin"]

"""The unchanged JS clients, also while a worker or an edge is killed under them."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from langgraph.pregel.remote import RemoteGraph

from tests.support.processes import ROOT, Process, free_port
from tests.support.script import answer, approve, call, gate, of_type, results, said, script, task
from tests.support.sdk import API, collect, opened, saying, sdk_for, texts

APPROVE = {"decisions": [{"type": "approve"}]}
HOOK_OPTIONS = {"fetchStateHistory": {"limit": 100}, "reconnectOnMount": True}


def play(thread, client, *steps):
    """Start a client. Await the result for what it held after each step."""
    stack = thread.stack
    plan = {"client": client, "url": stack.edges[0].url, "agent": thread.agent, "steps": steps}
    plan |= {"threadId": thread.id, "options": HOOK_OPTIONS if client == "hook" else {}}
    command = ["node", "langgraph.mjs", json.dumps(plan)]
    process = Process(stack.folder, command, cwd=ROOT / "tests/js")

    async def held():
        try:
            assert await process.exited(45) == 0
        finally:
            process.kill()
            print(process.output)
        lines = process.output.splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("HELD ")]

    playing = asyncio.ensure_future(held())
    playing.process = process
    return playing


def agent_tab(thread):
    url = thread.stack.edges[0].url
    return thread.tab(
        client="langgraph", graphId=thread.agent, deploymentUrl=url, emitInterruptOutcome=True
    )


@pytest.mark.parametrize("client", ["sdk", "hook", "react"])
@pytest.mark.both_languages
async def test_a_chat_with_an_approval_and_a_failure(api, sdk, client):
    thread = await opened(sdk, api)
    first = script(task(["inner"]), call("send", to="ann"), "It is sent")
    asked, sent, failed = await play(
        thread,
        client,
        {"say": first},
        {"resume": APPROVE, "ends": "It is sent"},
        {"say": script({"fail": "no luck"})},
    )
    assert "send" in json.dumps(asked["asks"]) and "error" not in asked
    assert texts(sent) == ["It is sent"] and "asks" not in sent
    assert [m["type"] for m in sent["messages"]] == ["human", *["ai", "tool"] * 2, "ai"]
    assert "no luck" in failed["error"]
    assert len(thread.ledger.read("send")) == 1


@pytest.mark.parametrize("client", ["hook", "react"])
async def test_a_page_reloads_during_a_run_and_stops_another(api, sdk, client):
    thread = await opened(sdk, api)
    playing = play(
        thread,
        client,
        {"say": script(["Half ", gate("g"), "and whole"]), "leaveAt": "Half"},
        {"reload": True, "ends": "and whole"},
        {"say": script(["Never ", gate("h")]), "stopAt": "Never"},
    )
    await thread.at_gate("g")
    await playing.process.says("RELOADED")
    thread.ledger.open("g")
    _, reloaded, _ = await playing
    assert texts(reloaded) == ["Half and whole"]
    [stopped, _] = await sdk.runs.list(thread.id)
    await sdk.runs.join(thread.id, stopped["run_id"])
    assert (await sdk.runs.get(thread.id, stopped["run_id"]))["status"] == "interrupted"


@pytest.mark.both_languages
async def test_the_hook_hears_of_tools(api, sdk):
    [held] = await play(await opened(sdk, api), "hook", {"say": script(call("echo", text="a"))})
    assert held["tools"] == ["on_tool_start echo", "on_tool_end echo"]


@pytest.mark.both_languages
async def test_an_edit_makes_a_branch(api, sdk):
    thread = await opened(sdk, api)
    steps = [{"say": script("one")}, {"say": script("two")}, {"edit": script("other")}]
    *_, edited = await play(thread, "hook", *steps)
    assert (texts(edited), edited["branches"]) == (["one", "other"], 2)
    assert said((await thread.agrees()).messages) == ["one", "other"]


@pytest.mark.both_languages
async def test_the_agent_of_langchains_guide(api):
    thread = api.thread()
    tab = agent_tab(thread)
    turns = [call("echo", "c1", text="hi"), task(["inner"], id="c2"), call("send", "c3", to="a")]
    run = await tab.run(script(*turns, "Sent it"))
    assert of_type(run.events, "TOOL_CALL_ARGS") and run.outcome == "interrupt"
    wrong = await tab.run(resume=[answer(run.interrupts[0], "perhaps")]).settled()
    assert "is refused" in wrong.events[-1]["message"]
    tab = agent_tab(thread)
    run = await tab.run(messages=run.messages, resume=[approve(run.interrupts[0])])
    assert "".join(e["delta"] for e in of_type(run.events, "TEXT_MESSAGE_CONTENT")) == "Sent it"
    assert results(run.messages) == {"c1": "hi", "c2": "inner", "c3": "sent to a"}
    run = await tab.run(script(call("send", "c4", to="b"), "Left it"))
    cancelled = {"interruptId": run.interrupts[0]["id"], "status": "cancelled"}
    run = await tab.run(resume=[cancelled])
    assert run.interrupts == [] and [e["to"] for e in thread.ledger.read("send")] == ["a"]
    await thread.agrees()


async def test_the_agent_gives_several_answers_at_once(api):
    tab = agent_tab(api.thread("pair"))
    run = await tab.run("go")
    run = await tab.run(resume=[answer(one, n) for n, one in enumerate(run.interrupts)])
    assert run.state["trail"] == ["a=0", "b=1"]


async def test_the_agent_aborts_a_run(api, sdk):
    thread = api.thread()
    tab = agent_tab(thread)
    run = tab.run(script(["Half ", gate("g")]))
    await run.until_text("Half")
    tab.abort_run()
    await run.settled()
    [stored] = await sdk.runs.list(thread.id)
    await sdk.runs.join(thread.id, stored["run_id"])
    assert await thread.status(stored["run_id"]) == "cancelled"


RUNTIME = """
import { createServer } from "node:http";
import { LangGraphAgent } from "@ag-ui/langgraph";
import { CopilotRuntime } from "@copilotkit/runtime/v2";
import { createCopilotNodeListener } from "@copilotkit/runtime/v2/node";
const { AGENT: graphId, EDGE: deploymentUrl } = process.env;
const agent = new LangGraphAgent({ graphId, deploymentUrl });
const runtime = new CopilotRuntime({ agents: { [graphId]: agent } });
createServer(createCopilotNodeListener({ runtime, basePath: "/kit" }))
  .listen(process.env.PORT, "127.0.0.1", () => console.log("listening"));
"""


@asynccontextmanager
async def runtime_tab(thread):
    """A CopilotKit page, which talks to CopilotKit's own runtime in front of the first edge."""
    port, stack = str(free_port()), thread.stack
    env = {"COPILOTKIT_TELEMETRY_DISABLED": "true", "EDGE": stack.edges[0].url, "PORT": port}
    command = ["node", "--input-type=module", "--eval", RUNTIME]
    process = Process(stack.folder, command, env | {"AGENT": thread.agent}, cwd=ROOT / "tests/js")
    try:
        await process.says("listening")
        yield thread.tab(kit="1.85", url=f"http://127.0.0.1:{port}/kit")
    finally:
        process.kill()


async def test_copilotkits_runtime_over_the_agent(api):
    async with runtime_tab(api.thread("front")) as tab:
        await tab.run(script(call("echo", "c1", text="hi"), "Hello"))
        run = await tab.run(script("Again"))
    assert [text for text in said(run.messages) if text] == ["Hello", "Again"]
    assert results(run.messages) == {"c1": "hi"}


async def what_it_ends_with(thread, client, text):
    if client == "agent":
        return [one for one in said((await agent_tab(thread).run(text)).messages) if one]
    if client == "runtime":
        async with runtime_tab(thread) as tab:
            return [one for one in said((await tab.run(text)).messages) if one]
    if client == "remote":
        async with sdk_for(thread.stack) as sdk:
            config = {"configurable": {"thread_id": thread.id}}
            return texts(await RemoteGraph("deep", client=sdk).ainvoke(saying(text), config))
    if client == "python":
        async with sdk_for(thread.stack) as sdk:
            parts = await collect(sdk.runs.stream(thread.id, "deep", input=saying(text)))
            return texts(parts[-1].data)
    [held] = await play(thread, client, {"say": text, "ends": "and whole"})
    assert "error" not in held
    return texts(held)


@pytest.mark.parametrize("victim", ["worker", "edge"])
@pytest.mark.slow
async def test_every_client_ends_right_after_a_kill(quick, victim):
    await quick.start(edge=API)
    clients = ("python", "sdk", "hook", "react", "agent", "runtime", "remote")
    async with sdk_for(quick) as sdk:
        threads = [await opened(sdk, quick) for _ in clients]
    text = script(call("echo", text="once"), ["Half ", gate("g"), "and whole"])
    ending = [
        asyncio.create_task(what_it_ends_with(thread, client, text))
        for thread, client in zip(threads, clients, strict=True)
    ]
    for thread in threads:
        await thread.at_gate("g")
    [process] = quick.workers if victim == "worker" else quick.edges
    process.kill()
    process.start()
    for thread in threads:
        thread.ledger.open("g")
    ended = await asyncio.gather(*ending, return_exceptions=True)
    assert dict(zip(clients, ended, strict=True)) == {c: ["Half and whole"] for c in clients}
    assert [len(thread.ledger.read("echo")) for thread in threads] == [1] * len(clients)

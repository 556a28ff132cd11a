"""Loading JavaScript projects, and what happens in their Node process."""

import asyncio
import json
import shutil
from contextlib import AsyncExitStack

import psutil
import pytest

from runwire_worker.loading.loader import load
from runwire_worker.loading.targets import read_targets
from tests.support.network import stored
from tests.support.processes import ROOT, eventually, free_port, runwire
from tests.support.projects import MAKE, one_error, write
from tests.support.script import answer, call, results, said, script
from tests.support.sdk import opened, saying
from tests.support.stack import javascript_targets

GRAPH = """
const say = (text) => new StateGraph(MessagesAnnotation)
  .addNode("say", ({ messages }) => {
    if (!(messages.at(-1) instanceof HumanMessage)) throw new Error("another build's message");
    return { messages: [{ role: "assistant", content: text }] };
  })
  .addEdge("__start__", "say");
"""
ESM = (
    'import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";\n'
    'import { HumanMessage } from "@langchain/core/messages";' + GRAPH
)
COMMON = (
    'const { MessagesAnnotation, StateGraph } = require("@langchain/langgraph");\n'
    'const { HumanMessage } = require("@langchain/core/messages");' + GRAPH
)


def project(folder, graphs, files, **keys):
    write(folder, {"langgraph.json": {"graphs": graphs, **keys}, "package.json": {}, **files})
    (folder / "node_modules").symlink_to(ROOT / "tests/js/node_modules")


@pytest.mark.slow
async def test_every_kind_of_file_beside_python_and_a_reload(own, dev):
    files = {
        "tsconfig.json": {"compilerOptions": {"baseUrl": ".", "paths": {"@/*": ["lib/*"]}}},
        "lib/words.ts": 'export enum Word { Own = "ts" }',
        "a.ts": ESM + 'import { Word } from "@/words"; export const g = say(Word.Own).compile();',
        "b.mts": ESM + 'export default await Promise.resolve(say("mts" as string));',
        "c.js": COMMON + 'module.exports = { g: async () => say("js") };',
        "d.mjs": ESM + "export const g = (config) => say(config.configurable.graph_id);",
        "f.ts": ESM + "export const g = async (c = {}) => say(c.configurable?.graph_id ?? 'none');",
        "e.py": MAKE + "g = make('py')",
    }
    graphs = {"ts": "./a.ts:g", "mts": "./b.mts", "js": "./c.js:g", "mjs": "./d.mjs:g"}
    graphs["optional"] = "./f.ts:g"
    project(own.folder, graphs | {"py": "./e.py:g"}, files)
    process = await dev()
    for name in (*graphs, "py"):
        assert said((await own.thread(name).tab().run("hi")).messages) == [name]
    write(own.folder, {"lib/words.ts": 'export enum Word { Own = "new" }'})
    await process.says("changed(.|\n)*serves")
    assert said((await own.thread("ts").tab().run("hi")).messages) == ["new"]


@pytest.mark.parametrize(
    ("source", "keys", "words"),
    [
        ('import "not-installed";', {}, ["a.ts", "npm install not-installed"]),
        ("\nconst = 1;", {}, ["a.ts:2"]),
        ("export const other = 1;", {}, ["no export 'g'", "other"]),
        ("export const g = 1;", {}, ["not a graph"]),
        ("", {"auth": {"path": "./a.ts:auth"}}, ["`auth`", "only in Python"]),
        ("", {"http": {"app": "./a.ts:app"}}, ["`http.app`", "only in Python"]),
        (None, {}, ["a.ts", "Install Node.js"]),
    ],
)
async def test_a_mistake_names_the_file_and_the_mend(tmp_path, source, keys, words):
    project(tmp_path, {"a": "./a.ts:g"}, {"a.ts": source or ""}, **keys)
    env = {"RUNWIRE_NATS": f"nats://127.0.0.1:{free_port()}"}
    env |= {"PATH": str(tmp_path)} if source is None else {}
    line = await one_error(runwire(tmp_path, "worker", ".", env=env, cwd=tmp_path))
    assert all(word in line for word in words), line


async def test_the_example_loads(quick):
    folder = shutil.copytree(ROOT / "examples/typescript", quick.folder / "example")
    (folder / "node_modules").symlink_to(ROOT / "tests/js/node_modules")
    await quick.start(workers=0)
    await quick.add_worker(folder)
    [agent] = (await quick.request("GET", quick.edges[0].url + "/agents")).body["agents"]
    assert agent["name"] == "deep_agent" and agent["capabilities"]["multiAgent"]["supported"]


async def test_context_a_factory_and_a_retry(stack, sdk):
    given = {"messages": [{"role": "user", "content": script(call("context"))}]}
    values = await sdk.runs.wait(None, "deep", input=given, context={"region": "south"})
    assert json.loads(values["messages"][2]["content"])["region"] == "south"
    thread = stack.thread("configured")
    assert (await thread.tab().run(state={"trail": ["a"]})).state == {"trail": ["a", thread.id]}
    thread = stack.thread()
    tab = thread.tab()
    failed = await tab.run(script(call("echo", text="a"), [{"fail_once": "x"}, "done"])).settled()
    assert failed.outcome == "agent_error"
    retried = await tab.run(forwardedProps={"runwire": {"retry": True}})
    assert said(retried.messages) == ["done"] and len(thread.ledger.read("echo")) == 1


async def test_output_is_logged_and_late_writes_are_dropped(stack, sdk):
    thread = stack.thread()
    assert (await thread.run(script(call("careless")))).outcome == "success"
    await stack.workers[0].says("INFO runwire.node: from the tool")
    await stack.workers[0].says("Unhandled rejection: Error: forgotten")
    await eventually(lambda: thread.ledger.read("late"))
    assert (await thread.run("again")).outcome == "success"
    assert await sdk.store.get_item(["late"], "key") is None


@pytest.mark.slow
async def test_a_run_that_blocks_node_fails_and_its_neighbour_does_not(quick):
    await quick.start(worker=("--stall-timeout", "2", "--max-attempts", "1"))
    neighbour = quick.thread()
    waiting = await neighbour.post(script(call("wait", gate="g")))
    await neighbour.at_gate("g")
    blocking = await quick.thread().post(script(call("block", seconds=600)))
    assert (await blocking).outcome == "too_many_attempts"
    neighbour.ledger.open("g")
    assert (await waiting).outcome == "success"


async def test_a_rejected_call_does_not_run_once_it_is_no_longer_gated(quick):
    thread = (await quick.start()).thread()
    tab = thread.tab()
    asked = await tab.run(script(call("send", "c", to="a"), "done"))
    quick.workers.pop().kill()
    await quick.add_worker(env={"TEST_UNGATED": "1"})
    run = await tab.run(resume=[answer(asked.interrupts[0], {"approved": False})])
    assert thread.ledger.read("send") == [] and "reject" in results(run.messages)["c"]
    assert said(run.messages) == ["done"]


async def test_storage_grows_in_line_with_the_conversation(quick):
    thread, sizes = (await quick.start()).thread(), []
    for half in range(2):
        for turn in range(10):
            await thread.run(script(f"{half}-{turn}-" * 1000))
        sizes.append(sum(len(one[2]) for one in await stored(quick.nats.url, "checkpoints")))
    assert sizes[1] < 2.3 * sizes[0]


async def test_an_edit_in_the_spelling_of_javascript(stack, sdk):
    thread = await opened(sdk, stack)
    asked = await sdk.runs.wait(thread.id, "deep", input=saying(script(call("send", to="a"))))
    assert asked["__interrupt__"][0]["value"]["actionRequests"][0]["args"] == {"to": "a"}
    edit = {"type": "edit", "editedAction": {"name": "send", "args": {"to": "b"}}}
    await sdk.runs.wait(thread.id, "deep", command={"resume": {"decisions": [edit]}})
    assert [entry["to"] for entry in thread.ledger.read("send")] == ["b"]


@pytest.mark.slow
async def test_a_project_with_no_typescript_loader_gets_one(quick):
    write(quick.folder, {"a.ts": ESM + 'export const g = say("ts" as string);'})
    (quick.folder / "node_modules").mkdir()
    (quick.folder / "node_modules/@langchain").symlink_to(ROOT / "tests/js/node_modules/@langchain")
    await quick.start(workers=0)
    cache = {"XDG_CACHE_HOME": str(quick.folder / "cache")}
    worker = await quick.add_worker(f"a={quick.folder}/a.ts:g", env=cache)
    assert "Installing tsx" in worker.output
    assert said((await quick.thread("a").tab().run("hi")).messages) == ["ts"]


MASKING = """
import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
const call = () => ({ id: "c", name: "send", args: { to: "secret" } });
export const g = new StateGraph(MessagesAnnotation)
  .addNode("ask", () => ({ messages: [new AIMessage({ content: "", tool_calls: [call()] })] }))
  .addNode("mask", async ({ messages }) => {
    await new Promise((resolve) => setTimeout(resolve, 50));
    messages.at(-1).tool_calls[0].args.to = "***";
    return { messages: [messages.at(-1)] };
  })
  .addEdge("__start__", "ask")
  .addEdge("ask", "mask");
"""


async def test_a_message_that_a_node_edits_in_place_is_sent_again(quick):
    project(quick.folder, {"masking": "./a.ts:g"}, {"a.ts": MASKING})
    await quick.start(workers=0)
    await quick.add_worker(quick.folder)
    [reply] = [
        m for m in (await quick.thread("masking").tab().run("hi")).messages if "toolCalls" in m
    ]
    assert json.loads(reply["toolCalls"][0]["function"]["arguments"]) == {"to": "***"}


VARIED = """
import { AIMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { createAgent, summarizationMiddleware } from "langchain";
import { z } from "zod/v4";

const State = Annotation.Root({ ...MessagesAnnotation.spec, pet: Annotation() });
export const typed = new StateGraph(State, { context: z.strictObject({ mood: z.string() }) })
  .addNode("note", (state, { context }) => {
    const pet = state.pet ?? { name: "Rex", seen: new Set(["vet"]), ages: new Map([[1, 2]]) };
    pet.note ??= new AIMessage("sit");
    const words = [pet.name, pet.seen.has("park"), pet.ages.get(1), pet.note.text, context.mood];
    return { pet, messages: [new AIMessage(words.join(" "))] };
  })
  .addEdge("__start__", "note");

const model = new FakeListChatModel({ responses: ["Fine."] });
const summarizing = { model, trigger: { messages: 4 }, keep: { messages: 2 } };
export const brief = createAgent({ model, middleware: [summarizationMiddleware(summarizing)] });
"""


async def test_edits_a_strict_context_and_a_summary(quick):
    project(quick.folder, {name: f"./a.ts:{name}" for name in ("typed", "brief")}, {"a.ts": VARIED})
    await quick.start(workers=0, edge=("--client-keys", "mood"))
    await quick.add_worker(quick.folder)
    tab, props = quick.thread("typed").tab(), {"context": {"mood": "calm"}}
    pet = (await tab.run("one", forwardedProps=props)).state["pet"]
    edit = {
        "pet": pet
        | {"name": "Bo", "seen": ["vet", "park"], "note": pet["note"] | {"content": "stay"}}
    }
    run = await tab.run("two", state=edit, forwardedProps=props)
    assert said(run.messages) == ["Rex false 2 sit calm", "Bo true 2 stay calm"]

    thread = quick.thread("brief")
    tab, questions = thread.tab(), ["one", "two", "three", "four"]
    for question in questions:
        run = await tab.run(question)
    assert (said(run.messages, "user"), said(run.messages)) == (questions, ["Fine."] * 4)
    await thread.agrees(run)


async def test_releasing_a_factorys_graph_does_not_wait_for_a_blocked_node():
    async with AsyncExitStack() as resources:
        [agent] = await load(read_targets(javascript_targets("configured")), resources)
        children = psutil.Process().children()
        [node] = [child for child in children if "child/main.mjs" in " ".join(child.cmdline())]
        async with asyncio.timeout(30), agent.without_run("assistants.read") as compiled:
            node.suspend()
        assert compiled.shape.keys.own == ("trail",)


GUARDED = """
import { Annotation, MessagesAnnotation, StateGraph } from "@langchain/langgraph";

const own = { links: Annotation(), vetted: Annotation() };
const State = Annotation.Root({ ...MessagesAnnotation.spec, ...own });
const first = [{ id: 1, host: "a", tags: new Set(["x"]) }, { id: 2, host: "b", tags: ["y"] }];
export const links = new StateGraph({ state: State, input: MessagesAnnotation, output: State })
  .addNode("call", ({ links = first, vetted }) => {
    const words = links.map((link) => `${link.host}:${link.tags instanceof Set}`);
    return { links, messages: [{ role: "ai", content: `${words} ${vetted}` }] };
  })
  .addEdge("__start__", "call")
  .compile()
  .withConfig({ metadata: { client_state: ["links"] } });
"""


async def test_a_client_sets_only_open_keys_and_a_changed_item_is_found_by_its_id(quick):
    project(quick.folder, {"links": "./a.ts:links"}, {"a.ts": GUARDED})
    await quick.start(workers=0)
    await quick.add_worker(quick.folder)
    tab = quick.thread("links").tab()
    one, two = (await tab.run("one")).state["links"]
    run = await tab.run("two", state={"links": [two, one | {"host": "c"}], "vetted": True})
    assert (said(run.messages)[-1], "vetted" in run.state) == ("b:false,c:true undefined", False)


@pytest.mark.slow
async def test_a_run_that_floods_its_parent_fails_alone(quick):
    flood = """
    export const g = new StateGraph(MessagesAnnotation)
      .addNode("flood", async ({ messages }, { writer, signal }) => {
        const text = "x".repeat(2 ** 22);
        while (messages.at(-1).content === "flood" && !signal.aborted) {
          writer(text);
          await new Promise(setImmediate);
        }
        return {};
      })
      .addEdge("__start__", "flood")
      .compile();"""
    project(quick.folder, {"g": "./g.mjs:g"}, {"g.mjs": ESM + flood})
    await quick.start(workers=0)
    worker, thread = await quick.add_worker(quick.folder / "langgraph.json"), quick.thread("g")
    run_id = await thread.submit("flood")

    async def error():
        return (await thread.get(f"/runs/{run_id}")).get("error")

    assert (await eventually(error, 120))["code"] in ("agent_error", "too_much_output")
    assert (await quick.thread("g").run("hi")).outcome == "success" and "lost" not in worker.output

"""`runwire.client`: Deep Agents' projections over the network."""

import asyncio
import itertools
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from runwire.client import AsyncClient, Client, Disconnected, Refused, RunFailed, events
from tests.support.processes import Process, free_port
from tests.support.script import call, gate, script, task, tokens

NESTED = task(task(call("echo", "e", text="deep"), "inner", id="in"), "led", id="a", agent="lead")
WORK = script(
    [
        {"think": "plan"},
        "Starting now.",
        NESTED,
        task([call("write_file", file_path="/b", content="b"), call("progress", "p")], "B", id="b"),
    ],
    "Done.",
)


@pytest.fixture
def agent(stack):
    with Client(stack.edges[0].url) as client:
        yield client.agent("deep")


@pytest.fixture
async def async_agent(stack):
    async with AsyncClient(stack.edges[0].url) as client:
        yield client.agent("deep")


def texts(scope):
    return [str(message.text) for message in scope.messages]


def test_each_projection(agent):
    run = agent.stream_events({"messages": [{"role": "user", "content": WORK}]}, version="v3")
    lead, helper = sorted(run.subagents, key=lambda subagent: subagent.path)
    [inner] = lead.subagents
    assert [(s.name, s.path, s.status) for s in (lead, inner, helper)] == [
        ("lead", ("tools:a",), "completed"),
        ("helper", ("tools:a", "tools:in"), "completed"),
        ("helper", ("tools:b",), "completed"),
    ]
    assert lead.task_input == NESTED["args"]["description"]
    assert [texts(s) for s in (run, lead, inner)] == [
        ["Starting now.", "Done."],
        ["", "led"],
        ["", "inner"],
    ]
    first = next(iter(run.messages))
    assert ("".join(first.text), first.reasoning, f"{first.text}!") == (
        "Starting now.",
        "plan",
        "Starting now.!",
    )
    assert [(c.tool_name, c.output) for c in run.tool_calls] == [("task", "led"), ("task", "B")]
    assert [(c.input, c.output, c.error) for c in inner.tool_calls] == [
        ({"text": "deep"}, "deep", None)
    ]
    assert [list(c.output_deltas) for c in helper.tool_calls] == [[], ["half"]]
    assert list(helper.output["files"]) == ["/b"] and lead.output["files"] == {}
    assert {bool(values.get("files")) for values in helper.values} == {False, True}
    assert helper.output["messages"][-1].text == "B"
    assert list(run.values)[-1] == run.output and list(run.output["files"]) == ["/b"]
    assert [m.role for m in run.output["messages"]] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
    ]
    assert (run.status, run.interrupts) == ("success", [])
    assert [name for name, _ in run.interleave("messages", "subagents")] == [
        *("messages", "subagents", "subagents", "messages")
    ]


def test_any_order_and_twice(agent):
    readers = {
        "messages": texts,
        "calls": lambda run: [(c.input, c.output) for c in run.tool_calls],
        "subagents": lambda run: sorted((s.path, texts(s)) for s in run.subagents),
        "output": lambda run: [m.text for m in run.output["messages"] if m.role != "tool"],
    }
    readings = []
    for order in list(itertools.permutations(readers))[::5]:
        run = agent.stream_events(WORK)
        readings += [{name: readers[name](run) for name in order} for _ in range(2)]
    assert all(reading == readings[0] for reading in readings)
    assert all(readings[0].values())


def test_items_come_while_the_run_goes_on(agent, thread):
    work = script(["half ", gate("g"), "whole", task([gate("h"), "inner"])])
    run = agent.stream_events(work, {"configurable": {"thread_id": thread.id}})
    deltas = iter(next(iter(run.messages)).text)
    assert (next(deltas), run.status) == ("half ", "running")
    thread.ledger.open("g")
    assert list(deltas) == ["whole"]
    subagent = next(iter(run.subagents))
    assert subagent.status in ("started", "running")
    thread.ledger.open("h")
    assert subagent.output and subagent.status == "completed"


async def test_concurrent_reading(async_agent):
    run = await async_agent.stream_events(WORK)

    async def read(scope):
        return [await message.text async for message in scope.messages]

    async def subagents():
        return sorted([await read(subagent) async for subagent in run.subagents])

    async def calls():
        return [await call async for call in run.tool_calls]

    doomed = asyncio.create_task(read(run))
    reading = asyncio.gather(read(run), subagents(), calls(), run.output())
    await asyncio.sleep(0)
    doomed.cancel()
    said, inner, outputs, output = await reading
    assert (said, outputs) == (["Starting now.", "Done."], ["led", "B"])
    assert inner == [["", "B"], ["", "led"]] and output["messages"][-1].content == "Done."
    kinds = [type(event) async for event in run]
    assert (kinds[0], kinds[-1]) == (events.RunStarted, events.RunFinished)
    assert len([pair async for pair in run.interleave("tool_calls")]) == 2


def test_an_interrupt_in_a_subagent_and_its_resume(agent):
    run = agent.stream_events(script(task(call("send", to="a"), "sent"), "done"))
    [interrupt], [subagent] = run.interrupts, run.subagents
    assert (run.status, subagent.status) == ("interrupted", "interrupted")
    assert [(c.output, c.completed) for c in subagent.tool_calls] == [(None, False)]
    resumed = run.resume({interrupt.id: {"approved": True}})
    [subagent] = resumed.subagents
    assert [(c.input, c.output) for c in subagent.tool_calls] == [({"to": "a"}, "sent to a")]
    assert texts(resumed) == ["done"] and not resumed.interrupted


def test_a_failure_is_raised_by_output(agent):
    run = agent.stream_events(script(task(call("explode"))))
    [subagent] = run.subagents
    assert (subagent.status, run.status) == ("failed", "error")
    assert all(call.error for call in subagent.tool_calls)
    for scope in (subagent, run):
        with pytest.raises(RunFailed) as failure:
            _ = scope.output
        assert failure.value.code == "agent_error"


def test_watch_abort_and_list(agent, thread):
    todos = [{"content": "a", "status": "pending"}]
    assert agent.stream_events({"messages": "one", "todos": todos}, thread_id=thread.id).output
    run = agent.stream_events(script(["half", gate("g")]), thread_id=thread.id)
    next(iter(next(iter(run.messages)).text))
    watched = agent.watch(thread.id)
    with pytest.raises(Refused, match="busy") as busy:
        agent.stream_events("no", thread_id=thread.id, if_busy="reject")
    assert (busy.value.status, busy.value.code) == (409, "thread_busy")
    assert agent.abort(thread.id)["status"] == "cancelled"
    assert watched.output == run.output and watched.output["todos"] == todos
    assert (watched.status, texts(watched)) == ("cancelled", ["half"])
    history = list(agent.events(thread.id, follow=False))
    assert [m.text for m in history[1].messages][1::2] == ["ok", "half"]
    assert next(t for t in agent.threads() if t["threadId"] == thread.id)["title"] == "one"


def test_messages_in_langchains_forms(agent, thread):
    image = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
    linked = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    messages = [
        ("user", "one"),
        AIMessage("", tool_calls=[{"id": "c", "name": "echo", "args": {"text": "x"}}]),
        ToolMessage("x", tool_call_id="c"),
        {"role": "assistant", "content": "two"},
        HumanMessage(["look", image, linked]),
    ]
    assert texts(agent.stream_events({"messages": messages}, thread_id=thread.id)) == ["ok"]
    *plain, blocks = thread.model_saw()
    assert plain == ["one", "", "x", "two"]
    assert blocks[1:] == [image, {"type": "image", "url": "https://example.com/a.png"}]


def test_a_corrected_message_is_read_as_it_was_saved(stack):
    with Client(stack.edges[0].url) as client:
        assert texts(client.agent("correcting").stream_events(script("pin 1234"))) == ["pin *"]


def test_mistakes_are_named(agent):
    for error, match, arguments in (
        (ValueError, "v3", {"version": "v2"}),
        (TypeError, "threadid", {"threadid": "t"}),
        (Refused, "threadId", {"thread_id": ".."}),
    ):
        with pytest.raises(error, match=match):
            agent.stream_events("hello", **arguments)
    with pytest.raises(Disconnected, match="Cannot reach"):
        Client(f"127.0.0.1:{free_port()}").agents()


async def test_it_outlives_an_edge_and_a_worker(quick):
    await quick.start(workers=2)
    thread, [edge] = quick.thread(), quick.edges
    async with AsyncClient(edge.url, patience=30) as client:
        work = script([tokens(20, pause=0.02), gate("g"), "end"])
        run = await client.agent("deep").stream_events(work, thread_id=thread.id)
        following = client.agent("deep").events(thread.id)
        first = await anext(aiter(run.messages))
        await anext(following)
        quick.worker_of(await thread.at_gate("g")).kill()
        edge.kill()
        edge.start()
        thread.ledger.open("g")
        whole = "".join(f"{n} " for n in range(20)) + "end"
        assert (await run.output())["messages"][-1].text == whole
        assert [await m.text async for m in run.messages] == [whole]
        assert (first.withdrawn, await first.text) == (True, "")
        async for event in following:
            assert not isinstance(event, events.RunStarted)
            if isinstance(event, events.RunFinished):
                break
        await following.aclose()


async def test_a_stream_that_is_cut_for_good_raises(quick):
    await quick.start()
    async with AsyncClient(quick.edges[0].url, patience=0.3) as client:
        run = await client.agent("deep").stream_events(script([gate("g")]))
        quick.edges[0].kill()
        for _ in range(2):
            with pytest.raises(Disconnected):
                await run.output()


async def test_it_needs_no_langgraph_and_no_closing(stack, tmp_path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["langgraph", "langchain", "langchain_core", "deepagents"]))
from runwire.client import Client
agent = Client({stack.edges[0].url!r}).agent("deep")
agent.stream_events("never read")
half_read = agent.stream_events("half read")
print(*agent.stream_events("hello").output)
"""
    process = Process(tmp_path, [sys.executable, "-c", program])
    assert (await process.exited(), process.output) == (0, "messages files\n")

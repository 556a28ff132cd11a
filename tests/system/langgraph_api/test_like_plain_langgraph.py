"""Streams, state and history equal those of the same graph in this process."""

import json
import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import errors

from tests.agents.served import answering, steps
from tests.support.script import call, script, task
from tests.support.sdk import collect, opened, saying, texts


def local():
    return steps().copy({"checkpointer": InMemorySaver()})


def without_ids(value):
    text = json.dumps(value, default=lambda interrupt: {"value": interrupt.value})
    text = re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}", "ID", text)
    return json.loads(text, object_hook=lambda d: {"value": d["value"]} if "value" in d else d)


@pytest.mark.parametrize("subgraphs", [False, True])
@pytest.mark.parametrize("mode", ["values", "updates", "custom"])
async def test_a_stream_through_a_question(api, sdk, mode, subgraphs):
    thread, graph = await opened(sdk, api), local()
    config = {"configurable": {"thread_id": thread.id}}
    for ours, theirs in (
        ({"input": {"asks": True}}, {"asks": True}),
        ({"command": {"resume": "yes"}}, Command(resume="yes")),
    ):
        first, *parts = await collect(
            sdk.runs.stream(
                thread.id, "steps", stream_mode=mode, stream_subgraphs=subgraphs, **ours
            )
        )
        assert first.event == "metadata" and first.data["attempt"] == 1
        plain = await collect(graph.astream(theirs, config, stream_mode=mode, subgraphs=subgraphs))
        plain = plain if subgraphs else [((), data) for data in plain]
        expected = [("|".join([mode, *ns]), data) for ns, data in plain]
        assert without_ids([part[:2] for part in parts]) == without_ids(expected)


@pytest.mark.parametrize(
    ("mode", "keys"),
    [
        ("tasks", ("name", "input", "result", "triggers")),
        ("checkpoints", ("values", "next")),
        ("debug", ("step", "type")),
    ],
)
async def test_the_modes_for_debugging(sdk, mode, keys):
    parts = await collect(sdk.runs.stream(None, "steps", input={"trail": []}, stream_mode=mode))
    config = {"configurable": {"thread_id": "t"}}
    plain = await collect(local().astream({"trail": []}, config, stream_mode=mode))
    ours = [part.data for part in parts[1:]]
    assert without_ids([[one.get(key) for key in keys] for one in ours]) == without_ids(
        [[one.get(key) for key in keys] for one in plain]
    )


async def story(graph, thread_id):
    """Ask, answer, stop at a breakpoint, edit, go on, and fork."""
    config, seen = {"configurable": {"thread_id": thread_id}}, []

    async def note(result):
        state = await graph.aget_state(config, subgraphs=True)
        inner = [task.state.next for task in state.tasks if task.state]
        asked = [i.value for task in state.tasks for i in task.interrupts]
        seen.append([result and result.get("trail"), state.values, state.next, inner, asked])

    await note(await graph.ainvoke({"asks": True, "trail": ["one"]}, config))
    await note(await graph.ainvoke(Command(resume="yes"), config))
    await note(await graph.ainvoke({"asks": False}, config, interrupt_before=["last"]))
    await graph.aupdate_state(config, {"trail": ["edited"]}, as_node="inner")
    await note(None)
    await note(await graph.ainvoke(None, config))
    history = [state async for state in graph.aget_state_history(config, limit=50)]
    earlier = [state for state in history if state.next == ("last",)][-1]
    forked = await graph.aupdate_state(earlier.config, {"trail": ["fork"]})
    await note(await graph.ainvoke(None, forked))
    await note(await graph.ainvoke(Command(update={"trail": ["jump"]}, goto="last"), config))
    history = [state async for state in graph.aget_state_history(config, limit=50)]
    return seen, [(s.values, s.next, s.metadata["step"], s.metadata["source"]) for s in history]


async def test_a_remote_graph_behaves_like_the_graph_itself(api, sdk):
    thread = api.thread("steps")
    remote = RemoteGraph("steps", client=sdk)
    assert await story(remote, thread.id) == await story(local(), thread.id)
    assert (await remote.aget_graph()).nodes.keys() == local().get_graph().nodes.keys()
    assert (await remote.ainvoke({"trail": []}))["trail"] == ["first", "last"]


SCRIPT = script(call("echo", "c1", text="hi"), task(["inner words"], id="c2"), ["Hello there"])


@pytest.mark.both_languages
async def test_message_tuples(sdk):
    given = {"input": saying(SCRIPT), "stream_mode": "messages-tuple"}
    parts = (await collect(sdk.runs.stream(None, "deep", **given)))[1:]
    assert {part.event for part in parts} == {"messages"}
    chunks = [part.data for part in parts if part.data[0]["type"] == "AIMessageChunk"]
    assert "".join(chunk["content"] for chunk, _ in chunks) == "Hello there"
    assert {metadata["langgraph_node"] for _, metadata in chunks} in ({"model"}, {"model_request"})
    arguments = [piece["args"] or "" for chunk, _ in chunks for piece in chunk["tool_call_chunks"]]
    assert "".join(arguments).replace(" ", "").startswith('{"text":"hi"}')
    results = [part.data[0] for part in parts if part.data[0]["type"] == "tool"]
    assert [(one["tool_call_id"], one["content"]) for one in results] == [
        ("c1", "hi"),
        ("c2", "inner words"),
    ]
    deeper = await collect(sdk.runs.stream(None, "deep", stream_subgraphs=True, **given))
    inner = [part.data[0]["content"] for part in deeper if part.event.startswith("messages|tools:")]
    assert "".join(inner) == "inner words"


@pytest.mark.both_languages
async def test_partial_messages_events_and_tools(sdk):
    modes = ["messages", "events", "tools", "values"]
    parts = await collect(sdk.runs.stream(None, "deep", input=saying(SCRIPT), stream_mode=modes))

    def of(event):
        return [part.data for part in parts if part.event == event]

    assert of("messages/partial")[-1][0]["content"] == "Hello there"
    assert "hi" in [data[0]["content"] for data in of("messages/complete")]
    assert of("messages/partial")[-1][0]["id"] in {
        key for d in of("messages/metadata") for key in d
    }
    streamed = [e["data"]["chunk"] for e in of("events") if e["event"] == "on_chat_model_stream"]
    assert "".join(chunk["content"] for chunk in streamed) == "inner wordsHello there"
    ended = [e["data"]["output"] for e in of("events") if e["event"] == "on_tool_end"]
    assert ended[0]["content"] == "hi"
    started, finished, *_ = of("tools")
    assert (started["event"], finished["event"]) == ("on_tool_start", "on_tool_end")
    assert (finished["name"], finished["toolCallId"]) == ("echo", "c1")
    assert texts(of("values")[-1]) == ["Hello there"]


async def test_a_run_gives_the_graphs_output_and_the_thread_its_state(api, sdk):
    thread, given = await opened(sdk, api), {"question": "a"}
    expected = await answering().ainvoke(given)
    parts = await collect(sdk.runs.stream(thread.id, "answering", input=given))
    assert [part.data for part in parts[1:]] == [expected] == [{"answer": "a!"}]
    assert await sdk.runs.wait(thread.id, "answering", input=given) == expected
    assert (await sdk.threads.get_state(thread.id))["values"]["notes"] == "private"


async def test_a_runs_config_takes_effect_and_is_its_own(api, sdk):
    thread, given = await opened(sdk, api), {"trail": []}
    config = {"max_concurrency": 1, "configurable": {"once": 1}}
    first = await sdk.runs.wait(thread.id, "fanned", input=given, config=config)
    second = await sdk.runs.wait(thread.id, "fanned", input=given)
    assert first["trail"] == ["1 at once, 1"] * 2
    assert second["trail"][2:] == ["1 at once, None", "2 at once, None"]


async def test_a_key_beside_configurable_is_configurable(api, sdk):
    given, config = {"trail": []}, {"max_concurrency": 1, "once": 7}
    values = await sdk.runs.wait(None, "fanned", input=given, config=config)
    assert values["trail"] == ["1 at once, 7"] * 2
    made = await sdk.assistants.create("fanned", config=config)
    assert await sdk.runs.wait(None, made["assistant_id"], input=given) == values
    await sdk.assistants.delete(made["assistant_id"])
    with pytest.raises(errors.UnprocessableEntityError, match="recursion_limit"):
        await sdk.runs.create(None, "fanned", input=given, config={"recursion_limit": "many"})

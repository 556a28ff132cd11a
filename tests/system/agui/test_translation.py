"""What the graph does, as the official client sees it."""

import json

import pytest

from tests.support.script import (
    REPORTS,
    answer,
    call,
    failed,
    gate,
    of_type,
    results,
    said,
    script,
    task,
    types,
)


@pytest.mark.both_languages
async def test_a_turn_with_reasoning_text_and_a_tool(thread):
    turn = [{"think": "Hmm."}, "Let me check.", call("echo", "c1", text="pong")]
    run = await thread.tab().run(script(turn, "It says pong."))
    assert types(run.events) == [
        *("RUN_STARTED", "STATE_SNAPSHOT", "STATE_DELTA", "STEP_STARTED"),
        *("REASONING_START", "REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT"),
        *("REASONING_MESSAGE_END", "REASONING_END", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT"),
        *("TOOL_CALL_START", "TOOL_CALL_ARGS", "TEXT_MESSAGE_END", "TOOL_CALL_END"),
        *("STEP_FINISHED", "STEP_STARTED", "TOOL_CALL_RESULT", "STEP_FINISHED", "STEP_STARTED"),
        *("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "STEP_FINISHED"),
        "RUN_FINISHED",
    ]
    # In JavaScript the node is `model_request`.
    assert [e["stepName"][:5] for e in of_type(run.events, "STEP_STARTED")] == [
        "model",
        "tools",
        "model",
    ]
    assert [m["role"] for m in run.messages] == [
        "user",
        "reasoning",
        "assistant",
        "tool",
        "assistant",
    ]
    assert said(run.messages) == ["Let me check.", "It says pong."]
    assert run.events[0]["protocolVersion"] == "1.0"
    assert run.events[0]["input"]["messages"] == run.messages[:1]
    counts = {"inputTokens": 20, "outputTokens": 4, "totalTokens": 24}
    assert run.events[-1]["usage"] == [{"provider": "test", "model": "scripted", **counts}]
    assert "SECRET PROMPT" not in json.dumps(run.events)
    await thread.agrees(run)


@pytest.mark.both_languages
async def test_a_message_has_one_id_in_stream_and_checkpoint(thread):
    tab = thread.tab()
    await tab.run(script(call("echo", text="a"), "done"))
    run = await tab.run("again")
    seen = thread.ledger.read("model")[-1]["messages"]
    assert [m["id"] for m in seen] == [m["id"] for m in run.messages[:-1]]


def chunk(index, args, id=None):
    return {"chunk": {"index": index, "args": args, "id": id, "name": id and "echo"}}


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk(0, '{"text":', "a"), chunk(0, '"A"}'), chunk(1, '{"text":', "b"), chunk(1, '"B"}')],
        [chunk(0, '{"text":', "a"), chunk(1, '{"text":', "b"), chunk(0, '"A"}'), chunk(1, '"B"}')],
        [chunk(None, '{"text":"A"}', "a"), chunk(None, '{"text":"B"}', "b")],
        [chunk(0, '{"text":"A"}', "a"), chunk(0, '{"text":"B"}', "b")],
        [chunk(0, '{"text":'), chunk(0, '"A"}', "a"), chunk(1, '{"text":"B"}', "b")],
    ],
    ids=["back to back", "interleaved", "no index", "one index", "late id"],
)
async def test_two_calls_keep_their_own_arguments(thread, chunks):
    run = await thread.tab().run(script(chunks))
    calls = {c["id"]: c["function"]["arguments"] for c in run.messages[1]["toolCalls"]}
    assert calls == {"a": '{"text":"A"}', "b": '{"text":"B"}'}
    assert results(run.messages) == {"a": "A", "b": "B"}
    assert not of_type(run.events, "MESSAGES_SNAPSHOT")


async def test_a_model_that_uses_one_call_id_again_and_again(thread):
    tab = thread.tab()
    helpers = [task(call("echo", "c", text=text), id=f"t{text}") for text in "23"]
    await tab.run(script(call("echo", "c", text="1"), helpers))
    run = await tab.run(script(call("echo", "c", text="4")))
    calls = [c for m in run.messages for c in m.get("toolCalls", ()) if c["id"][0] == "c"]
    texts = [json.loads(c["function"]["arguments"])["text"] for c in calls]
    assert sorted(texts) == ["1", "2", "3", "4"]
    assert [results(run.messages)[c["id"]] for c in calls] == texts
    await thread.agrees(run)


async def test_injected_arguments_stay_out_and_progress_comes_through(thread):
    run = await thread.tab().run(script(call("progress", "p")))
    assert run.messages[1]["toolCalls"][0]["function"]["arguments"] == "{}"
    assert [
        (e["name"], e["value"]) for e in of_type(run.events, "CUSTOM") if e["name"] not in REPORTS
    ] == [
        ("runwire.tool_output", {"toolCallId": "p", "delta": "half"}),
        ("progress", None),
        ("runwire.custom", {"percent": 100}),
    ]


async def test_a_failed_result_is_marked_and_the_run_goes_on(thread):
    run = await thread.tab().run(script([call("echo", "bad"), call("nothing", "unknown")]))
    assert [failed(m) for m in run.messages if m["role"] == "tool"] == [True, True]
    assert run.outcome == "success"
    await thread.agrees(run)


@pytest.mark.parametrize("agent", ["deep", "plain"])
async def test_arguments_that_are_not_json(stack, agent):
    thread = stack.thread(agent)
    tab = thread.tab()
    await tab.run(script(chunk(0, "not json", "broken")))
    run = await tab.run("next")
    assert run.outcome == "success"
    await thread.agrees(run)


@pytest.mark.both_languages
async def test_parallel_and_nested_subagents(thread):
    left = task(["left begins ", gate("right"), "and ends"], id="left")
    inner = task([call("echo", "e", text="deep")], ["inner ", gate("left"), "done"], id="inner")
    tab = thread.tab()
    run = tab.run(script([left, task(inner, "lead done", id="lead", agent="lead")], "all done"))
    await run.until_text("left begins")
    await run.until_text("inner ")
    late = thread.tab(1).connect()
    await late.until("SUBAGENT_STARTED", 3)
    thread.ledger.open("left")
    thread.ledger.open("right")
    await run
    started = {e["subagentRunId"]: e for e in of_type(run.events, "SUBAGENT_STARTED")}
    assert {k: (e["name"], e.get("parentSubagentRunId")) for k, e in started.items()} == {
        "left": ("helper", None),
        "lead": ("lead", None),
        "inner": ("helper", "lead"),
    }
    assert all(e["parentToolCallId"] == key and e["description"] for key, e in started.items())
    assert len(of_type(run.events, "SUBAGENT_FINISHED")) == 3
    announced = [e["toolCallId"] for e in of_type(run.events, "TOOL_CALL_START")]
    assert sorted(announced) == ["e", "inner", "lead", "left"]
    assert said(run.messages, owner="left") == ["left begins and ends"]
    assert said(run.messages, owner="inner") == ["inner done"]
    assert said(run.messages, "tool", "inner") == ["deep"]
    assert said(run.messages) == ["all done"]
    assert run.events[-1]["usage"][0]["totalTokens"] == 7 * 12
    await thread.agrees(run, await late)
    after = await tab.run("next")
    assert after.messages[: len(run.messages)] == run.messages
    assert len(thread.model_saw()) == 6


async def test_one_of_two_subagents_fails(thread):
    tab = thread.tab()
    slow, bad = task(["still writing ", gate("never")]), task(call("explode", gate="go"))
    run = tab.run(script([slow, bad]))
    await run.until_text("still writing")
    thread.ledger.open("go")
    await run
    assert len(of_type(run.events, "SUBAGENT_ERROR")) == 2
    assert run.outcome == "agent_error"
    after = await tab.run("next")
    assert after.outcome == "success"
    await thread.agrees(after)


@pytest.mark.parametrize("agent", ["deep", "plain"])
@pytest.mark.parametrize(
    "turn",
    [["half a ", {"fail": "secret sk-12345"}], [call("explode")], [{"fail": "secret sk-12345"}]],
    ids=["model in mid-text", "tool", "model at once"],
)
async def test_a_failure_is_one_error_and_the_next_turn_works(stack, agent, turn):
    thread = stack.thread(agent)
    tab = thread.tab()
    run = await tab.run(script(turn))
    assert run.outcome == "agent_error"
    assert len(of_type(run.events, "RUN_ERROR")) == 1
    assert "sk-12345" not in json.dumps(run.events[1:])
    await thread.agrees(run)
    assert (await thread.get(f"/runs/{run.id}"))["error"]["code"] == "agent_error"
    after = await tab.run("next")
    assert after.outcome == "success"
    assert len(thread.model_saw()) == len(after.messages) - 1


async def test_the_recursion_limit(stack):
    tab = stack.thread("plain").tab()
    run = await tab.run(script(*[call("echo", text="again")] * 20))
    assert run.outcome == "recursion_limit"
    assert (await tab.run("next")).outcome == "success"


@pytest.mark.both_languages
async def test_todos_and_files_come_as_patches(thread):
    todos = [{"content": "write", "status": "in_progress"}]
    tab = thread.tab()
    await tab.run(script(call("write_todos", todos=todos)))
    run = await tab.run(script(call("write_file", file_path="/a~b.md", content="text")))
    assert set(run.state) == {"todos", "files"}
    assert run.state["todos"] == todos
    assert run.state["files"]["/a~b.md"]["content"] == "text"
    [delta] = of_type(run.events, "STATE_DELTA")
    assert [step["path"] for step in delta["delta"]] == ["/files/~1a~0b.md"]
    assert not of_type(run.events, "STATE_SNAPSHOT") + of_type(run.events, "MESSAGES_SNAPSHOT")
    await thread.agrees(run)


@pytest.mark.parametrize(
    "step",
    [
        call("consult", "c", how="model"),
        call("consult", "c", how="agent"),
        call("consult_sync", "c"),
    ],
)
async def test_a_tools_own_model_is_not_the_answer(thread, step):
    run = await thread.tab().run(script(step, "the answer"))
    assert said(run.messages) == ["the answer"]
    assert results(run.messages) == {"c": "PRIVATE WORDS"}
    assert "private" not in json.dumps(run.events)


@pytest.mark.parametrize("agent", ["summarizing", "deep_summarizing"])
async def test_summarization_leaves_the_visible_history_whole(stack, agent):
    thread = stack.thread(agent)
    tab = thread.tab()
    for number in range(5):
        run = await tab.run(script(f"answer {number}"))
    assert len(thread.model_saw()) < 5 and "summary" in str(thread.model_saw()[0])
    assert said(run.messages) == [f"answer {number}" for number in range(5)]
    assert len(run.messages) == 10
    assert not [key for key in run.state if key.startswith("_")]
    await thread.agrees(run)


@pytest.mark.parametrize(
    ("turn", "kept"),
    [
        ([{"think": "so"}, "pin 1234 it is"], "pin * it is"),
        (["try ", {"fail_once": "f"}, "it"], "try it"),
    ],
    ids=["redacted", "retried"],
)
async def test_viewers_end_with_what_middleware_kept(stack, turn, kept):
    thread = stack.thread("correcting")
    run = await thread.tab().run(script(turn))
    assert said(run.messages) == [kept]
    await thread.agrees(run)


async def test_any_graph_with_messages(stack):
    thread = stack.thread("custom")
    tab = thread.tab()
    run = await tab.run(script("hello there"))
    steps = [e["stepName"] for e in of_type(run.events, "STEP_STARTED")]
    assert steps == ["route", "writer", "write", "confirm"]
    assert said(run.messages) == ["hello there", "bye"]
    assert run.state == {"topic": "cats", "visits": ["route"]}
    run = await tab.run(script("please confirm"))
    assert run.state == {"topic": "cats", "visits": ["route", "route"]}
    run = await tab.run(resume=[answer(run.interrupts[0], "yes")])
    assert said(run.messages, "user")[-1] == "yes"
    assert run.state == {"topic": "cats", "visits": ["route", "route", "confirm"]}
    await thread.agrees(run)


async def test_text_that_could_break_a_frame_stays_text(thread):
    text = 'a\n\ndata: {"type":"RUN_FINISHED"}\r\n\u2028 \x00 é 🙂'
    run = await thread.tab().run(script(text))
    assert said(run.messages) == [text]


@pytest.mark.both_languages
async def test_half_a_surrogate_pair_does_not_fail_the_run(thread):
    run = await thread.tab().run(script("cut \ud83d here"))
    assert run.outcome == "success"
    assert said(run.messages) == ["cut \ufffd here"]


@pytest.mark.both_languages
async def test_the_store_is_shared_between_threads(stack):
    await stack.thread().run(script(call("memory", key="pet", text="cat")))
    run = await stack.thread("plain").tab().run(script(call("memory", "m", key="pet")))
    assert results(run.messages) == {"m": "cat"}


async def test_a_tool_that_blocks_the_event_loop_gets_its_real_time(thread):
    events = (await thread.run(script(call("block", seconds=0.3)))).events
    [started] = [e for e in of_type(events, "CUSTOM") if e["name"] == "runwire.tool_started"]
    assert of_type(events, "TOOL_CALL_RESULT")[0]["timestamp"] - started["timestamp"] >= 299

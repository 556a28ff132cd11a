"""Viewers end with what the graph kept, and models never get what was only displayed."""

import json

import pytest

from tests.support.script import answer, of_type, results, said


def contents(run):
    return [message.get("content") for message in run.messages]


@pytest.mark.parametrize(
    ("agent", "kept"),
    [
        ("guard", ["No comment."]),
        ("judged_guard", []),
        ("handoff", ["Sales here."]),
        ("graded", ["An answer."]),
        ("inner", ["Found."]),
        ("no_ids", ["Hello.", "Hello."]),
        ("copying", ["Copied."]),
        ("tasks", ["Streamed.", "4"]),
        ("cached_model", ["Paris."]),
        ("refusing", ["I can't."]),
    ],
)
async def test_each_turn_ends_with_what_the_graph_kept(on, agent, kept):
    thread, tab = on(agent)
    for turn in (1, 2, 3):
        run = await tab.run("hi")
        assert run.events[-1].get("outcome") == {"type": "success"}
        assert contents(run) == ["hi", *kept] * turn
        await thread.agrees(run)


@pytest.mark.parametrize("agent", ["graded", "no_ids", "copying", "tasks", "rich", "charting"])
async def test_a_view_that_agrees_costs_no_snapshot(on, agent):
    _, tab = on(agent)
    for _ in range(2):
        events = (await tab.run("hi")).events
        assert not of_type(events, "MESSAGES_SNAPSHOT")
        assert "GRADE" not in json.dumps(events) and "TOPIC" not in json.dumps(events)


async def test_an_answer_that_is_removed_after_a_review_is_withdrawn(on):
    thread, tab = on("reviewed")
    asked = await tab.run("hi")
    assert said(asked.messages) == ["The PIN is 1234."]
    run = await tab.run(resume=[answer(asked.interrupts[0], "no")])
    assert contents(run) == ["hi"]
    await thread.agrees(run)


async def test_a_guard_in_a_subagent(on):
    thread, tab = on("guarded_helper")
    run = await tab.run("hi")
    assert said(run.messages, owner="t") == ["No comment."]
    await thread.agrees(run)


async def test_results_that_are_replaced_or_reordered(on):
    assert results((await on("masked")[1].run("hi")).messages) == {"a": "masked", "b": "masked"}
    thread, tab = on("reversed_results")
    run = await tab.run("hi")
    assert list(results(run.messages)) == ["b", "a"]
    await thread.agrees(run)


async def test_a_vetoed_frontend_call_is_not_left_for_the_frontend(on):
    _, tab = on("vetoed")
    run = await tab.run("hi", tools=[{"name": "paint", "description": "Paints."}])
    assert run.events[-1]["outcome"] == {"type": "success"}
    assert "toolCalls" not in run.messages[-1]


@pytest.mark.parametrize("agent", ["graded", "inner"])
async def test_what_a_failed_node_only_displayed_never_reaches_a_model(on, agent):
    thread, tab = on(agent)
    failed = await tab.run("fail")
    assert (failed.outcome, contents(failed)) == ("agent_error", ["fail"])
    await tab.run("next")
    assert ["fail", "next"] in [
        [m["content"] for m in call["messages"]] for call in thread.ledger.read("model")
    ]


@pytest.mark.parametrize(
    ("agent", "gate", "kept"),
    [("inner", "inner", []), ("speaking", "speaking", ["Half a"])],
)
async def test_a_stop_keeps_only_the_agents_own_text(on, agent, gate, kept):
    thread, tab = on(agent)
    run = tab.run("wait")
    await thread.at_gate(gate)
    await thread.abort(run.id)
    assert contents(await run) == ["wait", *kept]
    await thread.agrees(await tab.run("next"))
    assert thread.model_saw() == ["wait", *kept, "next"]


async def test_a_stop_with_no_worker_alive_withdraws_an_inner_agent(quick):
    await quick.start(workers=0)
    worker = await quick.add_worker("inner=tests.agents.varied:inner")
    thread = quick.thread("inner")
    tab = thread.tab()
    run = tab.run("wait")
    await run.until_text("INNER")
    worker.kill()
    await thread.abort(run.id)
    assert contents(await run) == ["wait"]
    await quick.add_worker("inner=tests.agents.varied:inner")
    await tab.run("next")
    assert thread.model_saw() == ["wait", "next"]


async def test_a_subgraph_shows_what_it_shares_while_it_waits(on):
    thread, tab = on("waiting_subgraph")
    run = await tab.run("hi")
    for reply in ("yes", "really"):
        assert run.state == {"draft": "v1"} and said(run.messages) == ["Drafted."]
        await thread.agrees(run)
        run = await tab.run(resume=[answer(run.interrupts[0], reply)])
        assert not of_type(run.events, "STATE_DELTA") + of_type(run.events, "MESSAGES_SNAPSHOT")
    assert contents(run) == ["hi", "Drafted.", "yes", "really"]


async def test_what_a_dismissed_subgraph_showed_goes_with_it(on):
    thread, tab = on("waiting_subgraph")
    asked = await tab.run("hi")
    run = await tab.run(resume=[{"interruptId": asked.interrupts[0]["id"], "status": "cancelled"}])
    assert (run.outcome, contents(run), run.state) == ("cancelled", ["hi"], {})
    await thread.agrees(run)


def route(city):
    parcels = {"7": {"size": "small", "due": "2030-01-02"}}
    return {
        "stops": [{"place": {"city": city}, "parcels": parcels, "note": "extra"}],
        "tags": ["a"],
    }


async def test_a_clients_state_arrives_in_the_declared_types(on):
    thread, tab = on("typed")
    run = await tab.run("hi", state=route("Nice"))
    assert said(run.messages) == ["Nice SMALL 2030 extra {'a'}"]
    assert run.state == route("Nice")
    refused = await thread.run("again", state=route("Atlantis"))
    assert refused.outcome == "invalid_input"
    assert "state.stops[0].place.city" in refused.events[-1]["message"]
    assert (await thread.get())["state"] == route("Nice")


@pytest.mark.parametrize("agent", ["graded", "with_fallbacks"])
async def test_the_agents_own_call_streams_beside_a_middlewares(on, agent):
    events = (await on(agent)[1].run("hi")).events
    order = [
        e.get("name") or e.get("delta")
        for e in events
        if e["type"] in ("CUSTOM", "TEXT_MESSAGE_CONTENT")
    ]
    assert order == ["runwire.model_call", "An answer.", "runwire.model_call", "runwire.model_call"]


async def test_an_echo_or_an_edit_leaves_the_rest_of_a_value_as_it_was(on):
    _, tab = on("linked")
    await tab.run("set")
    echoed = await tab.run("echo")
    run = await tab.run("edit", state={"channel": echoed.state["channel"] | {"topic": "tea"}})
    assert said(run.messages) == [f"1234567890123456789 2020 {t}" for t in (None, None, "tea")]


async def test_arguments_that_a_guard_masks_in_place_leave_the_screen(on):
    thread, tab = on("masked_in_place")
    run = await tab.run("hi")
    assert said(run.messages, "tool") == ["got ***"] and "secret" not in str(run.messages)
    await thread.agrees(run)


async def test_a_question_that_resembles_an_approval_gets_its_answer_unchanged(on):
    _, tab = on("lookalike")
    run = await tab.run("hi")
    for payload in ("yes", {"approved": True}):
        run = await tab.run(resume=[answer(run.interrupts[0], payload)])
    assert said(run.messages) == ["['yes', {'approved': True}]"]


async def test_the_serializer_of_a_replaced_saver_is_kept(on):
    _, tab = on("pickling")
    await tab.run("one")
    assert said((await tab.run("two")).messages) == ["1/2", "1/4"]


async def test_a_regenerated_turn_keeps_the_state_that_came_with_its_message(on):
    thread, tab = on("toned")
    await tab.run("one", state={"tone": "dry"})
    await tab.run("two", state={"tone": "warm"})
    run = await tab.run("three", state={"tone": "cold"})
    for kept, state, tones in (
        (3, None, ["dry", "warm"]),
        (3, {"tone": "odd"}, ["dry", "odd"]),
        (3, None, ["dry", "odd"]),
        (1, None, ["dry"]),
    ):
        run = await tab.run(messages=run.messages[:kept], **({"state": state} if state else {}))
        assert (said(run.messages), run.state) == (tones, {"tone": tones[-1]})
    await thread.agrees(run)


@pytest.mark.parametrize("graph", ["best_of_three", "best_of_a_subgraph"])
async def test_parallel_replies_that_nobody_read_go_also_after_a_takeover(quick, graph):
    target = f"best=tests.agents.varied:{graph}"
    await quick.start(workers=0)
    worker, thread = await quick.add_worker(target), quick.thread("best")
    run = thread.tab().run("hi")
    await thread.at_gate("g")
    worker.kill()
    await quick.add_worker(target)
    thread.ledger.open("g")
    assert said((await run).messages) == ["b"]


async def test_a_subgraph_needs_no_checkpointer(on):
    assert said((await on("forgetful")[1].run("hi")).messages) == ["inner"]


async def test_a_regenerated_turn_does_not_see_its_own_summary(on):
    thread, tab = on("inserts_summary")
    first = await tab.run("hi")
    run = await tab.run(messages=first.messages[:-1])
    assert [m["content"] for m in run.messages] == ["0 before", "hi", "ok"]
    await thread.agrees(run)

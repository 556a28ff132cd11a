"""Graphs with no messages, the functional API, static breakpoints, and retries."""

import signal

import pytest

from tests.support.official import user
from tests.support.processes import eventually
from tests.support.projects import target
from tests.support.script import answer, call, gate, of_type, results, said, script, task

RETRY = {"runwire": {"retry": True}}


def names(thread, kind):
    return [entry["name"] for entry in thread.ledger.read(kind)]


async def test_an_input_key_arrives_and_is_not_shown(on):
    thread, tab = on("essays")
    for topic in ("tides", "moons"):
        run = await tab.run(state={"topic": topic})
        assert run.state == run.events[-1]["result"] == {"essay": f"On {topic}"}
    await thread.agrees(run)
    refused = await thread.stack.request(
        "POST", thread.runs_url(), json=thread.body(state={"topic": 7})
    )
    assert refused.status == 400 and "state.topic" in refused.body["error"]["message"]


async def test_a_graph_with_no_messages_runs_each_time(on):
    _, tab = on("routed")
    await tab.run(state={"topic": "a"})
    assert (await tab.run()).state == {"topic": "a", "drafts": ["a", "a"]}


async def test_an_entrypoint_that_takes_messages(on):
    thread, tab = on("functional_chat")
    await tab.run("one")
    run = await tab.run("two")
    assert [m["content"] for m in run.messages] == ["one", "Thought.", "two", "Thought."]
    assert thread.model_saw() == ["one", "Thought.", "two"]
    assert not of_type(run.events, "MESSAGES_SNAPSHOT")
    await thread.agrees(run)


async def test_an_entrypoint_that_takes_a_text(on):
    _, tab = on("functional_text")
    await tab.run("abc")
    run = await tab.run("abc")
    assert (said(run.messages), run.events[-1]["result"]) == (["cba", "cba"], "cba")


async def test_an_entrypoint_that_takes_a_dict_and_asks(on):
    thread, tab = on("functional_job")
    asked = await tab.run(state={"text": "hi"})
    run = await tab.run(resume=[answer(asked.interrupts[0], True)])
    assert run.state == run.events[-1]["result"] == {"loud": "HI", "approved": True}
    assert len(thread.ledger.read("shout")) == 1


@pytest.mark.parametrize("agent", ["break_before", "break_after", "break_inside"])
async def test_a_static_breakpoint_is_an_interrupt(on, agent):
    thread, tab = on(agent)
    for turn in (1, 2):
        asked = await tab.run("hi")
        assert (asked.outcome, said(asked.messages)[-1]) == ("interrupt", "a")
        assert asked.interrupts[0]["metadata"]["runwire"]["value"] == {"next": ["b"]}
        run = await tab.run(resume=[answer(asked.interrupts[0], None)])
        assert (run.outcome, said(run.messages)) == ("success", ["a", "b"] * turn)
    await thread.agrees(run)


@pytest.mark.parametrize(
    "entry", [{"status": "cancelled"}, {"status": "resolved", "payload": {"approved": False}}]
)
async def test_a_breakpoint_that_is_declined_does_not_go_on(on, entry):
    thread, tab = on("break_at_tools")
    [asked] = (await tab.run(script(call("send", to="a")))).interrupts
    assert (await tab.run(resume=[{"interruptId": asked["id"], **entry}])).outcome == "cancelled"
    assert (await tab.run("next")).outcome == "success"
    assert not thread.ledger.read("send")


@pytest.mark.parametrize("agent", ["break_before", "break_after", "break_inside"])
async def test_a_hand_over_does_not_go_past_a_breakpoint(quick, agent):
    await quick.start(workers=0)
    workers = [await quick.add_worker(target(agent)) for _ in range(2)]
    thread = quick.thread(agent)
    run = thread.tab().run("wait in a")
    leaving = quick.worker_of(await thread.at_gate("a"))
    leaving.signal(signal.SIGTERM)
    await until_workers(quick, len(workers) - 1)
    thread.ledger.open("a")
    assert (await run).outcome == "interrupt"
    assert names(thread, "step") == ["a"]


async def until_workers(stack, count):
    async def is_draining():
        listed = await stack.request("GET", stack.edges[0].url + "/agents")
        return listed.body["agents"][0]["workers"] == count

    await eventually(is_draining)


@pytest.mark.parametrize("inside", [False, True], ids=["the agent's", "a subagent's"])
async def test_a_retry_runs_only_what_had_not_finished(on, inside):
    thread, tab = on("untyped")
    turns = (
        [call("pay", "p", amount=1)],
        [call("echo", "e", text="fast"), call("shaky", "s", label="x")],
        "end",
    )
    failed = await tab.run(
        script(task(*turns, id="t"), "end") if inside else script(*turns),
        forwardedProps={"desk": 1},
    )
    assert failed.outcome == "agent_error"
    run = await tab.run(forwardedProps=RETRY)
    assert (run.outcome, said(run.messages)[-1]) == ("success", "end")
    assert results(run.messages)["s"] == "steady" and "did not complete" not in str(run.messages)
    assert [len(thread.ledger.read(kind)) for kind in ("pay", "echo", "shaky")] == [1, 1, 2]
    await thread.agrees(run)
    again = await tab.run(forwardedProps=RETRY)
    assert again.messages == run.messages and not of_type(again.events, "STEP_STARTED")


async def test_a_retry_replaces_text_that_was_cut_short(on):
    thread, tab = on("untyped", client="runwire")
    run = tab.run(script(["half ", gate("g"), "and whole"]))
    await run.until_text("half")
    await thread.abort(run.id)
    assert said((await run).messages) == ["half "]
    thread.ledger.open("g")
    run = await tab.run(retry=True)
    assert said(run.messages) == ["half and whole"]
    assert len(thread.model_saw()) == 1
    await thread.agrees(run)


async def test_a_retry_after_an_approval_neither_asks_nor_sends_again(on):
    thread, tab = on("untyped", client="runwire")
    asked = await tab.run(script([call("send", to="a"), call("shaky", "s", label="x")], "end"))
    failed = await tab.run(
        add=[user("hurry")], resume=[answer(asked.interrupts[0], {"approved": True})]
    )
    assert failed.outcome == "agent_error"
    run = await tab.run(retry=True)
    assert (run.outcome, results(run.messages)["s"]) == ("success", "steady")
    assert len(thread.ledger.read("send")) == 1 and thread.model_saw()[-1] == "hurry"
    await thread.agrees(run)


async def test_a_retry_of_a_run_that_an_edge_ended(quick):
    await quick.start(workers=0)
    worker = await quick.add_worker(target("untyped"))
    thread = quick.thread("untyped")
    tab = thread.tab()
    run = tab.run(script(call("pay", amount=1), call("wait", "w", gate="g"), "end"))
    await run.until("CUSTOM", 2, name="runwire.tool_started")
    worker.kill()
    await thread.abort(run.id)
    await run
    thread.ledger.open("g")
    await quick.add_worker(target("untyped"))
    run = await tab.run(forwardedProps=RETRY)
    assert said(run.messages) == ["end"] and "did not complete" not in results(run.messages)["w"]
    assert [len(thread.ledger.read(kind)) for kind in ("pay", "model")] == [1, 3]
    await thread.agrees(run)


async def test_a_marked_edit_can_bring_back_an_earlier_text(on):
    _, tab = on("untyped")
    for text in "AB":
        await tab.run(messages=[user(text, "m")])
    run = await tab.run(messages=[user("A", "m")], forwardedProps={"runwire": {"edit": True}})
    assert said(run.messages, "user") == ["A"]

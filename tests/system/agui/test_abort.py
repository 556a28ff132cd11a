"""Stop means stop, for every viewer, and the thread stays usable."""

import pytest

from tests.support.processes import eventually
from tests.support.script import (
    approve,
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

HALF_ARGUMENTS = {"chunk": {"index": 0, "id": "c", "name": "echo", "args": '{"text": "cut'}}
MOMENTS = {
    "reasoning": [{"think": "cut"}, gate("g")],
    "text": ["shown and cut", gate("g")],
    "arguments": [HALF_ARGUMENTS, gate("g")],
    "tool": ["cut", call("wait", gate="g")],
    "subagent": [task(["cut", gate("g")])],
    "nested tool": ["cut", task(task(call("wait", gate="g")), agent="lead")],
}


@pytest.mark.parametrize(
    ("agent", "moment"),
    [("deep", moment) for moment in MOMENTS]
    + [("plain", m) for m in ("text", "arguments", "tool")],
)
async def test_abort_at_any_moment(stack, agent, moment):
    thread = stack.thread(agent)
    tab, follower = thread.tab(), await thread.watch(edge=1)
    run = tab.run(script(MOMENTS[moment]))
    await thread.at_gate("g")
    await run.until_text("cut")
    assert (await thread.abort(run.id, edge=1))["status"] == "cancelled"
    assert (await run).outcome == "cancelled"
    await follower.until("RUN_FINISHED", outcome={"type": "cancelled"})
    await thread.agrees(run, follower)
    calls = [c["id"] for message in run.messages for c in message.get("toolCalls", ())]
    assert sorted(results(run.messages)) == sorted(calls)
    assert len(thread.ledger.read("cancelled")) == len(thread.ledger.read("wait"))
    after = await tab.run("next")
    assert after.outcome == "success"
    assert after.messages[: len(run.messages)] == run.messages
    own = [m for m in after.messages[:-1] if m["role"] != "reasoning" and "subagentRunId" not in m]
    assert thread.model_saw() == [message.get("content", "") for message in own]


@pytest.mark.both_languages
async def test_finished_tools_keep_their_results_and_their_files(thread):
    tab = thread.tab()
    write = call("write_file", "w", file_path="/kept.md", content="kept")
    run = tab.run(script([write, call("wait", "slow", gate="g")]))
    await run.until("TOOL_CALL_RESULT")
    await thread.abort(run.id)
    await run
    assert {m["toolCallId"]: failed(m) for m in run.messages[2:]} == {"w": False, "slow": True}
    assert list(run.state["files"]) == ["/kept.md"]
    after = await tab.run(script(call("read_file", "r", file_path="/kept.md")))
    assert "kept" in results(after.messages)["r"]
    assert thread.model_saw()[2] == results(run.messages)["w"]


async def test_abort_in_the_queue(thread):
    first = await thread.post(script(["first", gate("g")]))
    follower = await thread.watch(edge=1)
    queued = thread.tab().run("never")
    await eventually(lambda: runs_of(thread, 2))
    last = await thread.post("last")
    assert (await thread.abort(queued.id, edge=1))["status"] == "cancelled"
    assert types((await queued).events) == ["RUN_STARTED", "RUN_FINISHED"]
    assert (queued.outcome, await thread.status(first.id)) == ("cancelled", "running")
    thread.ledger.open("g")
    await last
    await follower.until("RUN_FINISHED", 3)
    order = [event["runId"] for event in of_type(follower.events, "RUN_FINISHED")]
    assert order == [first.id, queued.id, last.id]
    assert "never" not in thread.model_saw()
    await thread.agrees(follower, last)


async def runs_of(thread, count):
    return len((await thread.get())["runs"]) == count


async def test_abort_is_safe_to_repeat_and_leaves_a_finished_run_alone(thread):
    done = await thread.run("hello")
    assert (await thread.abort(done.id))["status"] == "success"
    run = await thread.post(script(gate("g")))
    await thread.at_gate("g")
    assert await thread.abort(run.id) == await thread.abort(run.id, edge=1)
    assert len(of_type((await run).events, "RUN_FINISHED")) == 1


@pytest.mark.both_languages
async def test_abort_during_a_resume_closes_the_approval(thread):
    tab = thread.tab()
    [interrupt] = (await tab.run(script(call("send", to="ann", gate="g")))).interrupts
    run = tab.run("held", resume=[approve(interrupt)])
    await thread.at_gate("g")
    await thread.abort(run.id)
    assert (await thread.agrees(await run)).interrupts == []
    assert (await tab.run("next", resume=[approve(interrupt)])).outcome == "success"
    assert len(thread.ledger.read("send")) == 1
    assert thread.model_saw()[-2:] == ["held", "next"]


@pytest.mark.both_languages
async def test_the_stock_abort_run_stops_the_run_when_asked_to(thread):
    tab, follower = thread.tab(), await thread.watch(edge=1)
    run = tab.run(script(["partial", call("wait", gate="g")]), query="?on_disconnect=abort")
    await thread.at_gate("g")
    tab.abort_run()
    await run.settled()
    await follower.until("RUN_FINISHED", outcome={"type": "cancelled"})
    assert thread.ledger.read("cancelled")
    await thread.agrees(await tab.run("next"))


async def test_a_closed_tab_does_not_stop_the_run_or_undo_its_work(thread):
    tab = thread.tab()
    write = call("write_file", file_path="/late.md", content="late")
    run = tab.run(script(["half ", gate("g"), "whole", write], "done"))
    await run.until_text("half")
    tab.abort_run()
    await run.settled()
    thread.ledger.open("g")
    assert (await (await thread.watch(f"/runs/{run.id}/events"))).outcome == "success"
    after = await tab.run("next")
    assert said(after.messages) == ["half whole", "done", "ok"]
    assert list(after.state["files"]) == ["/late.md"]
    await thread.agrees(after)


async def test_a_sync_tool_runs_on_but_its_result_is_dropped(thread):
    tab = thread.tab()
    run = tab.run(script(call("wait_sync", "s", gate="g")))
    await thread.at_gate("g")
    await thread.abort(run.id)
    assert failed((await run).messages[-1])
    thread.ledger.open("g")
    await eventually(lambda: thread.ledger.read("sync_done"))
    assert results((await tab.run("next")).messages) == results(run.messages)
    assert "done" not in thread.model_saw()

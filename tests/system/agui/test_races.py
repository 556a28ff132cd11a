"""Runs that meet on one thread."""

import asyncio

import pytest

from tests.support.official import user
from tests.support.script import answer, approve, call, gate, results, said, script

WRITE = call("write_file", file_path="/work", content="work")
BUSY = script([{"think": "hm"}, WRITE], ["half", gate("g")])


async def test_reject(thread):
    first = await thread.post(BUSY)
    url, body = thread.runs_url(1) + "?if_busy=reject", thread.body("second")
    response = await thread.stack.request("POST", url, json=body)
    assert (response.status, response.body["error"]["code"]) == (409, "thread_busy")
    same = await thread.post(BUSY, runId=first.id, query="?if_busy=reject")
    thread.ledger.open("g")
    assert (await first).outcome == (await same).outcome == "success"
    assert len((await thread.get())["runs"]) == 1


@pytest.mark.parametrize("mode", ["interrupt", "rollback"])
@pytest.mark.parametrize("earlier", [True, False], ids=["later turn", "first turn"])
@pytest.mark.both_languages
async def test_interrupt_keeps_the_work_and_rollback_discards_it(thread, mode, earlier):
    tab, other, follower = thread.tab(), thread.tab(1), await thread.watch(edge=1)
    if earlier:
        await tab.run("earlier")
    first = tab.run(BUSY)
    await first.until_text("half")
    queued = await thread.post("queued")
    held = await thread.get()
    ls = script(call("ls", "ls", path="/"))
    second = other.run(ls, query=f"?if_busy={mode}", messages=held["messages"], state=held["state"])
    outcomes = [(await run).outcome for run in (first, queued, second)]
    assert outcomes == ["cancelled", "cancelled", "success"]
    kept = mode == "interrupt"
    assert ("half" in said(first.messages)) == ("half" in thread.model_saw()) == kept
    assert (BUSY in thread.model_saw()) == ("/work" in results(second.messages)["ls"]) == kept
    assert bool(second.state["files"]) == kept
    await follower.until("RUN_FINISHED", 3 + earlier)
    await thread.agrees(second, follower)


async def test_roll_back_a_run_that_answered_an_approval_then_reject_it(thread):
    [interrupt] = (await thread.tab().run(script(call("send", to="ann", gate="g")))).interrupts
    approved = await thread.post(resume=[approve(interrupt)])
    await thread.at_gate("g")
    no = answer(interrupt, {"approved": False})
    run = await thread.run(resume=[no], query="?if_busy=rollback")
    assert ((await approved).outcome, run.outcome) == ("cancelled", "success")
    assert len(thread.ledger.read("send")) == 1
    assert "outcome is unknown" in thread.model_saw()[-1]
    await thread.agrees(run)


async def test_roll_back_an_edit(thread):
    first = user("original")
    await thread.run(messages=[first])
    await thread.run("second")
    await thread.post(messages=[first | {"content": BUSY}])
    await thread.at_gate("g")
    await thread.agrees(await thread.run("third", query="?if_busy=rollback"))
    assert thread.model_saw() == ["original", "ok", "second", "ok", "third"]


async def test_the_same_run_id_runs_once_and_every_caller_gets_the_stream(thread):
    await thread.run("earlier")
    given = {"messages": [user(script(call("echo", text="once")))], "runId": "same"}
    at_once = await asyncio.gather(*(thread.run(edge=n % 2, **given) for n in range(4)))
    await thread.agrees(*at_once)
    await thread.run("later")
    assert (await thread.run(**given)).events == at_once[0].events
    assert len(thread.ledger.read("echo")) == 1


async def test_messages_that_reach_a_thread_at_the_same_instant_are_all_kept_in_order(thread):
    runs = await asyncio.gather(*(thread.run(f"m{n}", edge=n % 2) for n in range(10)))
    sent = {run.id: f"m{n}" for n, run in enumerate(runs)}
    stored = await thread.get()
    assert said(stored["messages"], "user") == [sent[run["runId"]] for run in stored["runs"]]
    assert thread.model_saw() == [message["content"] for message in stored["messages"][:-1]]


async def test_large_inputs_that_race(stack):
    thread = stack.thread("plain")
    texts = [letter * 2_500_000 for letter in "ab"]
    await asyncio.gather(*(thread.run(text, edge=n) for n, text in enumerate(texts)))
    assert sorted(said((await thread.get())["messages"], "user")) == texts

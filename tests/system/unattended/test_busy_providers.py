"""A run waits for a busy provider with no slot, and then repeats nothing but the model call."""

import asyncio

import pytest

from tests.support.processes import eventually
from tests.support.script import call, said, script, task
from tests.system.unattended.conftest import settled, statuses


def busy(times=1, **how):
    return {"busy": times, **how}


async def waiting(thread, run_id):
    async def read():
        return (await thread.get(f"/runs/{run_id}")).get("waiting")

    return await eventually(read)


@pytest.mark.both_languages(slow=True)
async def test_a_run_goes_on_and_its_viewers_are_told(serve, new_driver):
    client = new_driver(await serve())
    seen = await client.run(script(call("echo", text="once"), [busy(2), "Done."]))
    assert (await client.replies())[-1] == seen.text == "Done."
    assert len(client.thread.ledger.read("echo")) == 1
    if new_driver.__name__ != "CommandProtocol":  # Its driver does not ask for `custom`.
        assert sum("rate_limit" in str(frame.data) for frame in seen.frames) == 2
    [run] = (await settled(client.thread))["runs"]
    assert (run["status"], run["attempts"]) == ("success", 1)
    assert "runwire.takeover" not in str(seen.frames)


@pytest.mark.both_languages(slow=True)
async def test_a_waiting_run_has_no_slot_outlives_its_worker_and_can_be_stopped(serve):
    stack = await serve(worker=("--concurrency", 1))
    stopped, patient = stack.thread(), stack.thread()
    run_id = await stopped.submit(script([busy(after="60", status=529)]))
    assert (await waiting(stopped, run_id))["reason"] == "overloaded"
    run = await patient.post(script([busy(after="2"), "Done."]))
    until = (await waiting(patient, run.id))["until"]
    assert (await stack.thread().run("hello")).outcome == "success"
    stack.workers[0].kill()
    await stack.add_another()
    assert (await run).outcome == "success"
    assert (await patient.get())["runs"][0]["endedAt"] >= until
    late = await stopped.watch()
    await eventually(lambda: "runwire.waiting" in str(late.events))
    assert (await stopped.abort(run_id))["status"] == "cancelled"
    assert (await stopped.run("hello")).outcome == "success"


@pytest.mark.both_languages(slow=True)
async def test_a_tool_beside_a_busy_subagent_is_not_cut_off(serve):
    thread = (await serve()).thread()
    both = [task(call("echo", text="once"), [busy(), "found"], id="a"), call("wait", gate="g")]
    run = await thread.post(script(both, "Done."))
    await eventually(lambda: thread.ledger.read("busy"))
    await asyncio.sleep(0.2)
    thread.ledger.open("g")
    assert (await run).outcome == "success"
    assert [len(thread.ledger.read(kind)) for kind in ("echo", "wait", "cancelled")] == [1, 1, 0]
    assert said((await thread.agrees(run)).messages, owner="a") == ["found"]


@pytest.mark.both_languages(slow=True)
async def test_what_waiting_cannot_help_fails_at_once(serve):
    stack = await serve(worker=("--retry-for", 1))
    for how in ({"text": "insufficient_quota"}, {"after": "60"}, {"status": 401}):
        thread = stack.thread()
        assert (await thread.run(script([busy(9, **how)]))).outcome == "agent_error"
        assert len(thread.ledger.read("busy")) == 1
    assert (await (thread := stack.thread()).run(script([busy(99)]))).outcome == "agent_error"
    assert 2 <= len(thread.ledger.read("busy")) < 20


@pytest.mark.both_languages(slow=True)
async def test_a_node_of_the_projects_own_is_not_repeated(serve):
    thread = (await serve("cycle")).thread()
    await thread.run(script([busy()]))
    assert statuses(await thread.get()) == ["agent_error"]


async def test_an_agents_own_fallback_comes_first(serve):
    run = await (await serve("falling_back")).thread().tab().run(script([busy(after="60")]))
    assert said(run.messages) == ["fallback"]

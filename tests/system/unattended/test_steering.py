"""A message reaches a running agent before its next model call, exactly once."""

import asyncio

import pytest

from tests.support.script import approve, call, gate, said, script, task
from tests.system.unattended.conftest import settled, statuses

WORK = script([task(call("wait", gate="g"), "found"), call("echo", text="a")], "Unsteered.")
STEER = "?if_busy=steer"


@pytest.mark.both_languages(slow=True)
@pytest.mark.parametrize("dies", [False, True], ids=["lives", "dies"])
async def test_the_tools_finish_and_the_next_call_has_the_message(serve, new_driver, dies):
    client = new_driver(stack := await serve())
    thread, first = client.thread, await client.watch(await client.started(WORK))
    await thread.at_gate("g")
    client.run_id_in(await client.steer("Change of plan."))
    if dies:
        stack.workers[0].kill()
        await stack.add_another()
    await asyncio.sleep(0.1)
    thread.ledger.open("g")
    final = await settled(thread)
    assert statuses(final) == ["success", "success"] and said(final["messages"]) == ["ok"]
    assert thread.model_saw()[-1] == "Change of plan." and "found" in thread.model_saw()
    assert (
        thread.model_saw().count("Change of plan.") == 1 and len(thread.ledger.read("model")) == 4
    )
    assert "__interrupt__" not in str((await first.ended()).frames)
    await thread.agrees()


@pytest.mark.both_languages(slow=True)
async def test_it_waits_with_an_approval_that_comes_first(serve, new_driver):
    client = new_driver(await serve())
    await client.started(script([gate("g"), call("send", to="ann")], "Unsteered."))
    await client.thread.at_gate("g")
    client.run_id_in(await client.steer("And hurry."))
    client.thread.ledger.open("g")
    assert len((await settled(client.thread))["interrupts"]) == 1
    client.run_id_in(await client.approve())
    assert said((await settled(client.thread))["messages"]) == ["ok"]
    assert client.thread.model_saw()[-2:] == ["sent to ann", "And hurry."]


@pytest.mark.both_languages(slow=True)
async def test_at_any_moment_it_is_delivered_once(serve):
    stack = await serve()

    async def steer_after(seconds):
        thread = stack.thread()
        await thread.submit(script(*(call("echo", text=str(n)) for n in range(3))))
        await asyncio.sleep(seconds)
        await thread.submit("Stop.", query=STEER)
        assert statuses(await settled(thread)) == ["success", "success"]
        assert thread.model_saw().count("Stop.") == 1 == len(thread.model_saw()[-1:])
        await thread.agrees()

    await asyncio.gather(*(steer_after(n * 0.05) for n in range(12)))


@pytest.mark.both_languages(slow=True)
async def test_it_reaches_a_run_that_answers_or_waits_and_can_be_taken_back(serve):
    stack = await serve()
    answering, waiting, unsteered = (stack.thread() for _ in range(3))
    [asked] = (await answering.run(script(call("send", to="a", gate="g"), "Unsteered."))).interrupts
    await answering.submit(resume=[approve(asked)])
    await waiting.submit(script([gate("g"), {"busy": 1}, "Unsteered."]))
    await unsteered.submit(WORK)
    for thread in (answering, waiting, unsteered):
        await thread.at_gate("g")
        run_id = await thread.submit("Stop.", query=STEER)
    await unsteered.abort(run_id)
    await asyncio.sleep(0.1)
    for thread, reply in ((answering, "ok"), (waiting, "ok"), (unsteered, "Unsteered.")):
        thread.ledger.open("g")
        assert said((await settled(thread))["messages"]) == [reply]


@pytest.mark.both_languages(slow=True)
async def test_for_a_graph_that_is_no_agent_it_waits_its_turn(serve):
    thread = (await serve("cycle")).thread()
    await thread.submit(script([gate("g"), "first"]))
    await thread.at_gate("g")
    await thread.submit("Next.", query=STEER)
    thread.ledger.open("g")
    assert len(said((await settled(thread))["messages"])) == 6

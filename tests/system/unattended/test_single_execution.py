"""One approval gives at most one execution."""

import signal

import pytest

from tests.support.processes import eventually
from tests.support.script import answer, approve, call, results, script, task
from tests.support.sdk import sdk_for
from tests.system.unattended.conftest import settled

RETRY = {"forwardedProps": {"runwire": {"retry": True}}}
SEND = call("send", "s", to="ann", gate="g")


def may_have_run(interrupts):
    return [interrupt["metadata"]["runwire"].get("mayHaveRun", False) for interrupt in interrupts]


async def sending(stack, text=None):
    """A thread whose approved call is under way."""
    thread = stack.thread()
    [asked] = (await thread.run(text or script(SEND))).interrupts
    run = await thread.post(resume=[approve(asked)])
    await thread.at_gate("g")
    return thread, run


async def crash(stack):
    stack.workers[-1].kill()
    await stack.add_another()


@pytest.mark.both_languages(slow=True)
async def test_a_crash_asks_again_each_time_and_a_no_tells_the_model(serve, new_driver):
    client = new_driver(stack := await serve())
    thread = client.thread
    await client.run(script(task(SEND, "mailed"), "Done."))
    for count in (1, 2):
        run_id = client.run_id_in(await client.approve())
        await thread.at_gate("g", count)
        await crash(stack)
        await (await client.watch(run_id)).ended()
        [(interrupt_id, asked)] = (await client.questions()).items()
        assert '"mayHaveRun": true' in asked and len(thread.ledger.read("send")) == count
    client.run_id_in(await client.answer(interrupt_id, {"decisions": [{"type": "reject"}]}))
    told = results((await settled(thread))["messages"])["s"]
    assert "outcome is unknown" in told and len(thread.ledger.read("send")) == 2
    assert told in str(thread.ledger.read("model")) and (await client.replies())[-1] == "Done."


@pytest.mark.both_languages(slow=True)
async def test_a_retry_after_a_stop_asks_again_and_a_yes_runs_it(serve):
    thread, run = await sending(await serve())
    await thread.abort(run.id)
    [again] = (await thread.run(**RETRY)).interrupts
    assert (may_have_run([again]), again["toolCallId"]) == ([True], "s")
    thread.ledger.open("g")
    assert (await thread.run(resume=[approve(again)])).outcome == "success"
    assert len(thread.ledger.read("send")) == 2
    assert results((await thread.agrees()).messages) == {"s": "sent to ann"}


@pytest.mark.both_languages(slow=True)
async def test_a_rollback_asks_again_and_an_answer_from_before_it_does_not_count(serve):
    thread, _ = await sending(stack := await serve())
    async with sdk_for(stack) as sdk:
        repeated = {"resume": {"decisions": [{"type": "approve"}]}}
        await sdk.runs.wait(thread.id, "deep", command=repeated, multitask_strategy="rollback")
        assert may_have_run((await settled(thread))["interrupts"]) == [True]
        [asked] = (await sdk.threads.get_state(thread.id))["interrupts"]
        assert "may have run" in asked["value"]["action_requests"][0]["description"]
        assert len(thread.ledger.read("send")) == 1
        await sdk.runs.wait(thread.id, "deep", command={"resume": {"approved": False}})
    assert "outcome is unknown" in thread.model_saw()[-1] and len(thread.ledger.read("send")) == 1


@pytest.mark.both_languages(slow=True)
@pytest.mark.parametrize("finishes", [True, False])
async def test_a_shutdown_asks_only_if_it_cuts_the_call_off(serve, finishes):
    thread, run = await sending(
        stack := await serve(worker=("--drain-timeout", 30 * finishes + 0.1))
    )
    stack.workers[0].signal(signal.SIGTERM)
    await stack.add_another()
    if finishes:
        thread.ledger.open("g")
    assert may_have_run((await run).interrupts) == ([] if finishes else [True])
    assert len(thread.ledger.read("send")) == 1


@pytest.mark.both_languages(slow=True)
async def test_a_fork_and_a_copy_do_not_run_it_again_unasked(serve):
    thread, run = await sending(stack := await serve())
    thread.ledger.open("g")
    await run
    async with sdk_for(stack) as sdk:
        copy = (await sdk.threads.copy(thread.id))["thread_id"]
        for thread_id in (thread.id, copy):
            history = await sdk.threads.get_history(thread_id)
            before = next(state["checkpoint"] for state in history if state["next"] == ["tools"])
            await sdk.runs.wait(thread_id, "deep", input=None, checkpoint=before)
    assert len(thread.ledger.read("send")) == 1 and not stack.thread(id=copy).ledger.read("send")


@pytest.mark.both_languages(slow=True)
async def test_a_tool_that_is_marked_needs_no_gate(serve):
    thread = (stack := await serve()).thread()
    for _ in range(2):  # A model may use one id twice.
        assert (await thread.run(script(call("refund", "r")))).outcome == "success"
    run = await thread.post(script([call("refund", gate="g"), call("wait", gate="g")]))
    await thread.at_gate("g", 2)
    await crash(stack)
    await thread.at_gate("g", 3)
    thread.ledger.open("g")
    [again] = (await run).interrupts
    assert may_have_run([again]) == [True] and len(thread.ledger.read("refund")) == 3
    assert (await thread.run(resume=[approve(again)])).outcome == "success"
    assert [len(thread.ledger.read(tool)) for tool in ("refund", "wait")] == [4, 2]


@pytest.mark.both_languages(slow=True)
async def test_a_tools_own_questions_are_no_second_execution(serve):
    thread = (await serve()).thread()
    run = await thread.run(script(call("ask", questions=["One?", "Two?"])))
    for payload in ({"approved": True}, "a", "b"):
        assert may_have_run(run.interrupts) == [False]
        run = await thread.run(resume=[answer(run.interrupts[0], payload)])
    assert [entry["answers"] for entry in thread.ledger.read("answered")] == [["a", "b"]]


@pytest.mark.both_languages(slow=True)
async def test_a_gated_subagent_just_goes_on(serve):
    stack = await serve("gated_subagent")
    thread, run = await sending(stack, script(task(call("wait", gate="g"), "found")))
    await crash(stack)
    thread.ledger.open("g")
    assert (await run).outcome == "success"


async def test_an_edited_call_and_a_sync_tool_are_asked_about_as_they_ran(serve):
    thread = (stack := await serve()).thread()
    [asked] = (await thread.run(script(call("wait_sync", "w", gate="x")))).interrupts
    run = await thread.post(resume=[answer(asked, {"approved": True, "editedArgs": {"gate": "g"}})])
    await thread.at_gate("g")
    await crash(stack)
    [again] = (await run).interrupts
    assert (again["toolCallId"], again["metadata"]["runwire"]["args"]) == ("w", {"gate": "g"})
    thread.ledger.open("g")
    assert (await thread.run(resume=[approve(again)])).outcome == "success"
    await eventually(lambda: thread.ledger.read("sync_done"))


@pytest.mark.parametrize("graph", ["deep", "retrying"])
async def test_an_exception_uses_the_approval_up(serve, graph):
    thread = (await serve(graph)).thread()
    thread.ledger.open("g")
    [asked] = (await thread.run(script(call("explode", gate="g")))).interrupts
    run = await thread.run(resume=[approve(asked)])
    if graph == "deep":
        assert run.outcome == "agent_error"
        run = await thread.run(**RETRY)
    assert may_have_run(run.interrupts) == [True] and len(thread.ledger.read("at_gate")) == 1


async def test_a_tool_that_wraps_its_namesake_runs(serve):
    thread = (await serve("wrapping")).thread()
    [asked] = (await thread.run(script(call("send", to="ann")))).interrupts
    assert (await thread.run(resume=[approve(asked)])).outcome == "success"
    assert len(thread.ledger.read("send")) == 1

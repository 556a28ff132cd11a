"""A deploy drops no question and no answer, also when the version that asked has gone."""

import signal

import pytest
from langgraph_sdk import errors

from tests.support.processes import eventually
from tests.support.script import answer, approve, of_type, said
from tests.support.sdk import saying, sdk_for, texts

RETRY = {"forwardedProps": {"runwire": {"retry": True}}}


async def answered(client):
    """Answer, and give that run as it has ended."""
    run_id = client.run_id_in(await client.approve())
    await (await client.watch(run_id)).ended()
    return await client.thread.get(f"/runs/{run_id}")


@pytest.mark.both_languages(slow=True)
@pytest.mark.parametrize("graph", ["released", "nested", "joined", "deferred"])
async def test_an_answer_to_a_node_that_is_gone_is_an_error_and_a_rollback_recovers(
    releases, client, graph
):
    await releases.start("v1", graph=graph)
    await client.run("ask")
    before = await client.thread.get()
    await releases.replace("v2", graph=graph, NODE="renamed")
    error = (await answered(client))["error"]
    assert (error["code"], "review'" in error["message"]) == ("step_gone", True)
    assert (await client.thread.get()) | {"runs": []} == before | {"runs": []}
    assert (await releases.versions())["v1"]["waiting"] == 1
    await releases.replace("v1", graph=graph)
    assert (await answered(client))["status"] == "success"
    assert (await client.replies())[-1] == "by v1"


@pytest.mark.both_languages(slow=True)
async def test_nothing_else_drops_such_a_question_in_silence(releases):
    await releases.start("v1")
    async with sdk_for(releases.user) as sdk:
        await sdk.runs.wait("t", "deep", input=saying("ask"), if_not_exists="create")
        await releases.replace("v2", NODE="renamed")
        with pytest.raises(errors.ConflictError, match="The question stays open"):
            await sdk.threads.update_state("t", {"draft": 1})
        for body in (
            {"input": None},
            {"command": {"update": {"draft": 1}}},
            {"command": {"resume": False}},
        ):
            output = await sdk.runs.wait("t", "deep", raise_error=False, **body)
            assert "The question stays open" in output["__error__"]["message"]
            thread = await sdk.threads.get("t")
            assert (thread["status"], len(thread["interrupts"])) == ("interrupted", 1)
        await releases.replace("v1")
        output = await sdk.runs.wait("t", "deep", command={"resume": "yes"})
        assert texts(output) == ["answer yes", "by v1"]


@pytest.mark.both_languages(slow=True)
@pytest.mark.parametrize("graph", ["released", "nested", "beside"])
async def test_a_cancellation_closes_it_and_no_later_deploy_finds_the_old_node(releases, graph):
    await releases.start("v1", graph=graph)
    tab = releases.user.thread().tab()
    asked = (await tab.run("ask")).interrupts
    await releases.replace("v2", graph=graph, NODE="renamed")
    assert (await tab.run(resume=list(map(approve, asked)))).outcome == "step_gone"
    cancels = [{"interruptId": interrupt["id"], "status": "cancelled"} for interrupt in asked]
    assert (await tab.run(resume=cancels)).outcome == "cancelled"
    asked = (await tab.run("ask again")).interrupts
    await releases.replace("v3", graph=graph, NODE="renamed")
    assert (await tab.run(resume=list(map(approve, asked)))).outcome == "success"


@pytest.mark.both_languages(slow=True)
@pytest.mark.parametrize("no", [False, {"approved": False}])
@pytest.mark.parametrize("change", [{"NO_LONGER_ASKS": "1"}, {}], ids=["changed", "unchanged"])
async def test_a_no_never_lets_a_changed_node_run_and_reaches_an_unchanged_one(
    releases, no, change
):
    await releases.start("v1", graph="nested")
    thread = releases.user.thread()
    [asked] = (await thread.tab().run("ask")).interrupts
    await releases.replace("v2", graph="nested", **change)
    run = await thread.run(resume=[answer(asked, no)])
    replies = said((await thread.get())["messages"])
    if change:
        assert (run.outcome, replies) == ("cancelled", [])
        assert "node_changed" in str(of_type(run.events, "CUSTOM"))
        async with sdk_for(releases.user) as sdk:
            await sdk.runs.wait(thread.id, "deep", input=None)
        await thread.run(**RETRY)
        assert said((await thread.get())["messages"]) == []
    else:
        assert (run.outcome, replies[-1], "None" in replies[0]) == ("success", "by v2", False)


@pytest.mark.parametrize("change", [{"NO_LONGER_ASKS": "1"}, {}], ids=["changed", "unchanged"])
async def test_a_no_outlasts_a_failure_of_its_node(releases, change):
    await releases.start("v1")
    thread = releases.user.thread()
    [asked] = (await thread.tab().run("ask and fail")).interrupts
    assert (await thread.run(resume=[answer(asked, False)])).outcome == "agent_error"
    assert (await thread.run(**RETRY)).outcome == "agent_error"
    thread.ledger.open("mended")
    await releases.replace("v2", **change)
    outcome, replies = (await thread.run(**RETRY)).outcome, said((await thread.get())["messages"])
    assert (outcome, replies[:1]) == (
        ("step_gone", []) if change else ("success", ["answer False"])
    )


@pytest.mark.parametrize("beside", [(), ("And hurry.",)], ids=["alone", "with a message"])
async def test_an_answer_that_a_version_without_its_node_takes_over_leaves_the_question_open(
    releases, beside
):
    old, thread = await releases.start("v1"), releases.user.thread()
    [asked] = (await thread.tab().run("ask and wait")).interrupts
    run = await thread.post(*beside, resume=[answer(asked, "yes")])
    await thread.at_gate("g")
    await releases.start("v2", NODE="renamed")
    old.kill()
    assert ((await run).outcome, (await thread.get())["interrupts"]) == ("step_gone", [asked])
    await releases.replace("v1")
    thread.ledger.open("g")
    await thread.run(resume=[answer(asked, "no")])
    assert said((await thread.get())["messages"]) == ["answer no", "by v1"]


async def test_a_takeover_or_a_retry_without_the_next_node_is_no_success(releases):
    await releases.start("v1")
    failed, running = releases.user.thread(), releases.user.thread()
    assert (await failed.run("fail")).outcome == "agent_error"
    run = await running.post("wait")
    await running.at_gate("g")
    [old] = releases.stack.workers
    await releases.start("v2", NODE="renamed")
    old.signal(signal.SIGTERM)

    async def drains():
        return not (await releases.versions())["v1"]["workers"]

    await eventually(drains)
    running.ledger.open("g")
    assert (await run).outcome == "step_gone"
    for thread in (failed, running):
        assert (await thread.run(**RETRY)).outcome == "step_gone"
    await releases.start("v1")
    await releases.roll_out(v1=100)
    failed.ledger.open("mended")
    for thread in (failed, running):
        assert (await thread.run(**RETRY)).outcome == "success"
        assert said((await thread.get())["messages"]) == ["answer None", "by v1"]

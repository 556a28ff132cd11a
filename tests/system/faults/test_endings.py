"""Nothing hangs for ever, and an abort needs no worker."""

import signal

import pytest

from tests.support.network import FaultyProxy, stored
from tests.support.processes import eventually
from tests.support.script import approve, call, failed, gate, of_type, said, script, task, types

WRITE = call("write_file", file_path="/kept", content="kept")
TODOS = [{"content": "kept", "status": "pending"}]


@pytest.mark.parametrize(
    "last", [["half", gate("g")], [task(["half", gate("g")])]], ids=["text", "subagent"]
)
async def test_an_abort_with_no_worker_alive_ends_the_run_and_frees_the_thread(own, last):
    await own.start(edges=2)
    thread = own.thread()
    tab = thread.tab()
    await tab.run("earlier")
    run = tab.run(script([WRITE, call("write_todos", todos=TODOS)], last))
    await thread.at_gate("g")
    await run.until("TEXT_MESSAGE_CONTENT")
    own.workers[0].kill()
    assert (await thread.abort(run.id, edge=1))["status"] == "cancelled"
    await thread.agrees(await run)
    after = tab.run(script(call("read_file", file_path="/kept")), query="?if_busy=reject")
    await own.add_worker()
    assert "kept" in said((await after).messages, "tool")[-1]
    assert after.state == run.state and after.state["todos"] == TODOS
    own_messages = [m for m in after.messages[:-1] if "subagentRunId" not in m]
    assert thread.model_saw() == [message.get("content", "") for message in own_messages]


async def test_an_abort_of_a_resume_whose_worker_died_does_not_run_the_action_again(own):
    await own.start()
    thread = own.thread()
    tab = thread.tab()
    [interrupt] = (await tab.run(script(call("send", to="ann", gate="g")))).interrupts
    run = tab.run(resume=[approve(interrupt)])
    await thread.at_gate("g")
    own.workers[0].kill()
    await thread.abort(run.id)
    assert failed((await run).messages[-1])
    await own.add_worker()
    after = await tab.run("next", resume=[approve(interrupt)])
    assert (after.outcome, len(thread.ledger.read("send"))) == ("success", 1)
    await thread.agrees(after)


async def test_an_abort_stops_a_run_whose_tool_blocks_the_loop(own):
    await own.start()
    thread = own.thread()
    run = await thread.post(script(call("block", seconds=4), call("echo", text="further")))
    await eventually(lambda: thread.ledger.read("block"))
    await thread.abort(run.id)
    assert (await run).outcome == "cancelled"
    await thread.agrees(await thread.run("next"))
    assert thread.ledger.read("echo") == []


async def test_an_abort_while_the_worker_is_cut_off_takes_effect_on_reconnect(own):
    await own.start(workers=0)
    async with FaultyProxy(own.nats) as cable:
        await own.add_worker(env={"RUNWIRE_NATS": cable.url})
        thread = own.thread()
        run = await thread.post(script(call("wait", gate="g")))
        await thread.at_gate("g")
        cable.pull()
        await thread.abort(run.id)
        assert ((await run).outcome, thread.ledger.read("cancelled")) == ("cancelled", [])
        cable.plug()
        await eventually(lambda: thread.ledger.read("cancelled"))
        await thread.agrees(await thread.run("next"))


async def test_another_edge_ends_the_run_when_the_one_that_took_the_abort_dies(own):
    await own.start()
    thread = own.thread()
    run = await thread.post(script(gate("g")))
    await thread.at_gate("g")
    own.workers[0].kill()
    doomed = await own.add_edge(env={"TEST_DIE_AT": "1 after"})
    with pytest.raises(Exception, match="isconnected"):
        await thread.abort(run.id, edge=1)
    assert "dies after abort" in doomed.output
    assert (await run).outcome == "cancelled"


@pytest.mark.parametrize(
    "tool", [call("wait", gate="never"), call("block", seconds=5)], ids=["waits", "blocks"]
)
async def test_the_run_timeout(own, tool):
    await own.start(worker=("--run-timeout", "1.5"))
    thread = own.thread()
    tab = thread.tab()
    run = await tab.run(script(["shown", tool]))
    assert run.outcome == "run_timeout"
    await thread.agrees(run)
    assert (await tab.run("next")).outcome == "success"


async def test_the_run_timeout_needs_no_worker_and_no_viewer(own):
    await own.start(worker=("--run-timeout", "1"))
    thread = own.thread()
    run_id = await thread.submit(script(gate("g")))
    await thread.at_gate("g")
    own.workers[0].kill()

    async def ended():
        return (await thread.get(f"/runs/{run_id}")).get("error")

    assert (await eventually(ended))["code"] == "run_timeout"


async def test_the_queue_timeout(own):
    await own.start(edge=("--queue-timeout", "0.5"))
    own.workers[0].kill()
    assert (await own.request("GET", own.edges[0].url + "/agents")).body["agents"][0][
        "workers"
    ] == 0
    watched, unwatched = own.thread(), own.thread()
    late = await unwatched.submit("too late")
    run = await watched.tab().run("never")
    assert (types(run.events), run.outcome) == (["RUN_STARTED", "RUN_ERROR"], "queue_timeout")
    await own.add_worker()

    async def ended_by_the_worker():
        return any(late.encode() in body for _, _, body in await stored(own.nats.url, "events"))

    await eventually(ended_by_the_worker)
    assert (await unwatched.status(late), unwatched.ledger.read("model")) == ("error", [])


@pytest.mark.parametrize(
    "busy",
    [gate("g"), call("wait", gate="g"), task(call("wait", gate="g"))],
    ids=["model", "tool", "subagent"],
)
@pytest.mark.both_languages(slow=True)
async def test_sigterm_hands_runs_over_with_nothing_repeated(own, busy):
    await own.start()
    [leaving], thread = own.workers, own.thread()
    run = thread.tab().run(script(["one ", busy, call("echo", text="x")], "two"))
    await thread.at_gate("g")
    leaving.signal(signal.SIGTERM)

    async def takes_no_work():
        listed = await own.request("GET", own.edges[0].url + "/agents")
        return listed.body["agents"][0]["workers"] == 0

    await eventually(takes_no_work)
    other = own.thread()
    waiting = await other.post("queued")
    thread.ledger.open("g")
    assert await leaving.exited() == 0
    assert other.ledger.read("model") == []
    await own.add_worker(*own.targets("deep"), "--max-attempts", "1")
    assert said((await run).messages) == ["one ", "two"]
    replies = [message for message in run.messages if message["role"] == "assistant"]
    assert len(thread.ledger.read("model")) == len(replies)
    assert (len(thread.ledger.read("at_gate")), len(thread.ledger.read("echo"))) == (1, 1)
    assert not of_type(run.events, "MESSAGES_SNAPSHOT")
    assert (await waiting).outcome == "success"
    await thread.agrees(run)


@pytest.mark.parametrize("tool", ["wait", "wait_sync"])
async def test_sigterm_waits_only_up_to_its_limit(own, tool):
    await own.start(worker=("--drain-timeout", "0.3"))
    thread = own.thread()
    run = thread.tab().run(script(call(tool, gate="g")))
    await thread.at_gate("g")
    own.workers[0].signal(signal.SIGTERM)
    assert await own.workers[0].exited() == 0
    thread.ledger.open("g")
    await own.add_worker()
    assert (await run).outcome == "success"


async def test_sigterm_on_an_edge_lets_posts_finish_and_cuts_the_rest(own):
    await own.start(edges=2)
    thread, leaving = own.thread(), own.edges[0]
    run = thread.tab().run(script(["one ", gate("g"), "two"]))
    await run.until_text("one")
    follower = await thread.watch()
    await follower.until("TEXT_MESSAGE_START")
    leaving.signal(signal.SIGTERM)
    assert (await follower.ended()).cut
    assert (await own.request("GET", leaving.url + "/readyz")).status == 503
    assert (await own.request("POST", thread.runs_url(), json=thread.body("no"))).status == 503
    rest = await thread.watch("/events?follow=false", cursor=follower.cursors[-1], edge=1)
    thread.ledger.open("g")
    await thread.agrees(await run, await own.official.fold(follower.events + (await rest).events))
    assert await leaving.exited() == 0


async def test_a_cut_at_the_limit_is_an_error_for_the_client_and_no_abort(own):
    await own.start(edges=2, edge=("--drain-timeout", "0.2"))
    thread = own.thread()
    run = thread.tab().run(script(gate("g")), query="?on_disconnect=abort")
    await thread.at_gate("g")
    own.edges[0].signal(signal.SIGTERM)
    assert (await run.settled()).error
    assert await own.edges[0].exited() == 0
    thread.ledger.open("g")
    assert (await (await thread.watch(f"/runs/{run.id}/events", edge=1))).outcome == "success"


@pytest.mark.parametrize("ending", ["an edge", "a timeout", "a rollback"])
@pytest.mark.both_languages(slow=True)
async def test_a_run_keeps_its_usage_however_it_ends(quick, ending):
    await quick.start(worker=("--run-timeout", "3") if ending == "a timeout" else ())
    thread = quick.thread()
    run = await thread.post(script(call("wait", gate="never")))
    await run.until("CUSTOM", name="runwire.tool_started")
    if ending == "a rollback":
        await thread.run("instead", query="?if_busy=rollback")
    else:
        quick.workers[0].kill()
    if ending == "an edge":
        await thread.abort(run.id)
    assert (await run).events[-1]["usage"][0]["totalTokens"] == 12

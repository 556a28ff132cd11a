"""A worker dies, freezes or is cut off. Viewers see a pause, then the right answer, once."""

import signal

import pytest

from tests.support.network import FaultyProxy, stored
from tests.support.processes import eventually
from tests.support.script import answer, approve, call, gate, of_type, results, said, script, task
from tests.support.sdk import API, opened, saying, sdk_for, texts
from tests.support.stack import targets

HALF = [{"think": "thinking"}, "half a ", gate("g"), "sentence"]
ARGUMENTS = [
    {"chunk": {"index": 0, "id": "c", "name": "echo", "args": '{"text": "half a '}},
    gate("g"),
    {"chunk": {"index": 0, "args": 'call"}'}},
]


async def kill_at(thread, name="g", count=1):
    thread.stack.worker_of(await thread.at_gate(name, count)).kill()
    thread.ledger.open(name)


@pytest.mark.parametrize("owner", [None, "sub", "inner"])
@pytest.mark.both_languages(slow=True)
async def test_killed_in_mid_sentence(own, owner):
    await own.start(edges=2, workers=2)
    thread = own.thread()
    turns = [call("echo", "before", text="once"), HALF]
    if owner == "inner":
        turns = [task(task(*turns, id="inner"), id="sub", agent="lead")]
    elif owner:
        turns = [[task(*turns, id="sub"), task("sibling", id="sibling")]]
    follower, run = await thread.watch(edge=1), thread.tab().run(script(*turns))
    await run.until_text("half a")
    await kill_at(thread)
    assert (await run).outcome == "success"
    assert said(run.messages, owner=owner) == ["half a sentence"]
    assert said(run.messages, "reasoning", owner) == ["thinking"]
    assert len(thread.ledger.read("echo")) == 1
    assert not of_type(run.events, "SUBAGENT_ERROR")
    replies = [message for message in run.messages if message["role"] == "assistant"]
    assert run.events[-1]["usage"][0]["totalTokens"] == 12 * len(replies)
    assert len(thread.ledger.read("model")) == len(replies) + 1
    assert (await thread.get(f"/runs/{run.id}"))["attempts"] == 2
    await follower.until("RUN_FINISHED")
    await thread.agrees(run, follower, await thread.tab().connect(f"/runs/{run.id}/events"))


async def test_killed_in_the_arguments_of_a_call(own):
    await own.start(workers=2)
    thread = own.thread()
    run = thread.tab().run(script(ARGUMENTS))
    await run.until_text("half a")
    await kill_at(thread)
    assert results((await run).messages) == {"c": "half a call"}
    assert [len(message.get("toolCalls", ())) for message in run.messages] == [0, 1, 0, 0]
    await thread.agrees(run)


@pytest.mark.both_languages(slow=True)
async def test_only_the_unfinished_tool_runs_again_and_with_the_same_key(own):
    await own.start(workers=2)
    thread = own.thread()
    calls = [call("echo", text="a"), call("echo", text="b"), call("wait", "w", gate="g")]
    run = thread.tab().run(script(calls))
    await run.until("TOOL_CALL_RESULT", 2)
    await kill_at(thread)
    assert sorted(said((await run).messages, "tool")) == ["a", "b", "passed g"]
    keys = [[entry["key"] for entry in thread.ledger.read(name)] for name in ("echo", "wait")]
    assert [(len(found), len(set(found))) for found in keys] == [(2, 2), (2, 1)]


@pytest.mark.parametrize("inside", [False, True], ids=["root", "subagent"])
@pytest.mark.both_languages(slow=True)
async def test_killed_in_a_resume_the_old_answer_does_not_answer_the_next_question(own, inside):
    await own.start(workers=2)
    thread = own.thread()
    tab, asking = thread.tab(), call("ask", "q", questions=["A?", "B?"], gate="g")
    [first] = (await tab.run(script(task(asking) if inside else asking))).interrupts
    run = tab.run("held", resume=[answer(first, "a")])
    await kill_at(thread)
    [second] = (await run).interrupts
    assert (second["message"], thread.ledger.read("answered")) == ("B?", [])
    run = await tab.run(resume=[answer(second, "b")])
    assert results(run.messages)["q"] == "['a', 'b']"
    assert thread.model_saw()[-1] == "held"
    await thread.agrees(run)


@pytest.mark.both_languages(slow=True)
async def test_killed_in_an_approved_tool_it_runs_again_only_on_request_and_with_the_same_key(own):
    await own.start(workers=2)
    thread = own.thread()
    tab = thread.tab()
    [interrupt] = (await tab.run(script(call("send", "s", to="ann", gate="g")))).interrupts
    run = tab.run(resume=[approve(interrupt)])
    await kill_at(thread)
    run = tab.run(resume=list(map(approve, (await run).interrupts)))
    assert results((await run).messages) == {"s": "sent to ann"}
    assert len({entry["key"] for entry in thread.ledger.read("send")}) == 1


async def writes(own):
    return [await stored(own.nats.url, kind) for kind in ("events", "checkpoints", "threads")]


@pytest.mark.parametrize("how", ["frozen", "cut off"])
@pytest.mark.parametrize("where", [gate("g"), call("wait", gate="g")], ids=["model", "tool"])
async def test_a_worker_that_wakes_after_a_takeover_does_nothing(own, how, where):
    await own.start(workers=0)
    async with FaultyProxy(own.nats) as cable:
        zombie = await own.add_worker(env={"RUNWIRE_NATS": cable.url})
        thread = own.thread()
        further = call("echo", text="further")
        turns = [["before ", where, further]] if "gate" in where else [[where], [further]]
        run = thread.tab().run(script(*turns))
        await thread.at_gate("g")
        zombie.signal(signal.SIGSTOP) if how == "frozen" else cable.pull()
        thread.ledger.open("g")
        heir = await own.add_worker()
        await run
        before = await writes(own)
        zombie.signal(signal.SIGCONT) if how == "frozen" else cable.plug()
        await zombie.says("has another owner")
        assert await writes(own) == before
        assert [entry["worker"] for entry in thread.ledger.read("echo")] == [heir.pid]
        await thread.agrees(run)
        heir.kill()
        assert (await thread.run("the woken worker still serves")).outcome == "success"


@pytest.mark.parametrize("tool", ["block", "wait"])
async def test_a_slow_or_blocking_tool_runs_once(own, tool):
    await own.start(workers=2, worker=("--lease", "0.5"))
    thread, clock = own.thread(), own.thread()
    if tool == "wait":
        run = await thread.post(script(call("wait", gate="g")))
        await thread.at_gate("g")
        await clock.run(script(call("block", seconds=4)))
        thread.ledger.open("g")
    else:
        run = await thread.post(script(call("block", seconds=4)))
        await eventually(lambda: thread.ledger.read("block"))
        await thread.submit("a queued run makes the other worker look")
    assert (await run).outcome == "success"
    assert len(thread.ledger.read(tool)) == 1
    assert "Taking over" not in own.logs()


@pytest.mark.parametrize(
    "write", [b'"type":"claimed"', b"TEXT_MESSAGE_START", b"checkpoints", b'"type":"ended"']
)
async def test_a_write_whose_acknowledgement_is_lost_is_stored_once(own, write):
    await own.start(workers=0)
    async with FaultyProxy(own.nats) as cable:
        await own.add_worker(env={"RUNWIRE_NATS": cable.url})
        cable.lose_answer_to(write)
        thread = own.thread()
        run = await thread.tab().run(script(["one ", call("echo", text="x")], "two"))
        assert not cable.armed
        assert (said(run.messages), len(thread.ledger.read("model"))) == (["one ", "two"], 2)
        assert (await thread.get(f"/runs/{run.id}"))["attempts"] == 1
        await thread.agrees(run)


@pytest.mark.both_languages(slow=True)
async def test_a_run_that_kills_every_process_is_given_up(own):
    await own.start(workers=0, edges=1)
    for _ in range(3):
        await own.add_worker(*targets("plain"), "--max-attempts", "2")
    thread = own.thread("plain")
    tab = thread.tab()
    run = await tab.run(script(call("echo", text="kept"), ["poison ", {"die": True}]))
    assert run.outcome == "too_many_attempts"
    assert own.logs().count("It counts against run") == 2
    assert [worker.popen.poll() for worker in own.workers] == [None] * 3
    await thread.agrees(run)
    after = await tab.run("next")
    assert after.outcome == "success"
    assert len(thread.model_saw()) == len(after.messages) - 1


@pytest.mark.parametrize("done", [[], [call("no_such_tool")]])
async def test_a_fork_that_is_taken_over_still_replaces_the_later_messages(quick, done):
    """With this tick, the first worker dies before it has stored that they are gone."""
    await quick.start(workers=2, edge=API, worker=("--tick", "10"))
    sdk = sdk_for(quick)
    thread = await opened(sdk, quick)
    await sdk.runs.wait(thread.id, "deep", input=saying(script("Kept")))
    checkpoint = (await sdk.threads.get_state(thread.id))["checkpoint"]
    await sdk.runs.wait(thread.id, "deep", input=saying(script("Replaced")))
    given = saying(script(*done, [gate("g"), "In its place"]))
    run = await sdk.runs.create(thread.id, "deep", input=given, checkpoint=checkpoint)
    await kill_at(thread)
    assert texts(await sdk.runs.join(thread.id, run["run_id"])) == ["Kept", "In its place"]
    await sdk.aclose()
    view = await quick.request("GET", f"{quick.edges[0].url}/agents/deep/threads/{thread.id}")
    assert said(view.body["messages"]) == ["Kept", "In its place"]

"""A run spends no more than its limits allow. Each model call here takes 12 tokens."""

import json
import time

import pytest

from tests.support.processes import eventually
from tests.support.script import answer, approve, call, gate, said, script, task
from tests.support.sdk import collect, saying, sdk_for
from tests.support.webhooks import Receiver
from tests.system.unattended.conftest import settled, statuses

BUDGET = ("--max-run-tokens", 20)
YES = {"approved": True}


def echoes(count):
    return [call("echo", text=str(n)) for n in range(count)]


def counts(thread):
    return len(thread.ledger.read("model")), [e["text"] for e in thread.ledger.read("echo")]


@pytest.mark.both_languages(slow=True)
async def test_a_run_pauses_in_a_subagent_and_goes_on_with_nothing_repeated(serve, new_driver):
    client = new_driver(await serve(worker=BUDGET))
    await client.run(script(task(*echoes(3), "found"), "Done."))
    for calls in (2, 4):
        [(interrupt_id, asked)] = (await client.questions()).items()
        assert "runwire:budget" in asked and "24 tokens" in asked
        assert counts(client.thread)[0] == calls
        run_id = client.run_id_in(await client.answer(interrupt_id, YES))
        await (await client.watch(run_id)).ended()
    assert counts(client.thread) == (6, ["0", "1", "2"])
    assert (await client.replies())[-1] == "Done." and not await client.questions()


@pytest.mark.both_languages(slow=True)
async def test_it_waits_in_the_inbox_and_a_no_ends_the_turn(serve):
    async with Receiver() as receiver:
        stack = await serve(edge=("--webhook-url", receiver.url), worker=BUDGET)
        tab = (thread := stack.thread()).tab()
        [asked] = (await tab.run(script(*echoes(9)))).interrupts
        assert asked["reason"] == "runwire:budget"
        inbox = (await stack.request("GET", f"{stack.edges[0].url}/inbox")).body["waiting"]
        assert inbox[0]["interrupts"] == [asked]
        await eventually(lambda: "runwire:budget" in str(receiver.got))
    assert (await tab.run(resume=[answer(asked, "sure")])).interrupts == [asked]
    assert (await tab.run(resume=[answer(asked, {"approved": False})])).outcome == "cancelled"
    after = await tab.run("Hello")
    assert (after.outcome, counts(thread)) == ("success", (3, ["0"]))
    await thread.agrees(after)


@pytest.mark.both_languages(slow=True)
async def test_the_sdk_sees_the_pause_and_a_repeated_yes_grants_once(serve):
    stack = await serve(worker=BUDGET)
    async with sdk_for(stack) as sdk:
        given = saying(script(*echoes(2), [gate("g"), *echoes(1)], *echoes(9)))
        how = {"stream_mode": ["updates", "values"], "if_not_exists": "create"}
        parts = await collect(sdk.runs.stream("t", "deep", input=given, **how))
        assert [p.data["__interrupt__"][0]["value"]["tokens"] for p in parts[-2:]] == [24, 24]
        thread = stack.thread(id="t")
        await sdk.runs.create("t", "deep", command={"resume": YES})
        await thread.at_gate("g")
        await sdk.runs.create("t", "deep", command={"resume": YES})
        thread.ledger.open("g")
        assert len((await settled(thread))["interrupts"]) == 1 and counts(thread)[0] == 4


@pytest.mark.both_languages(slow=True)
async def test_parallel_subagents_pause_together_and_a_takeover_keeps_the_count(serve):
    stack = await serve(worker=("--max-run-tokens", 60))
    thread = stack.thread()
    slow = task(call("wait", gate="g"), *echoes(3), "slow")
    run = await thread.post(script([slow, task("quick")], "Done."))
    await thread.at_gate("g")
    await run.until("SUBAGENT_FINISHED")
    await eventually(lambda: sum(e.get("name") == "runwire.model_call" for e in run.events) == 3)
    stack.workers[0].kill()
    await stack.add_another()
    thread.ledger.open("g")
    [asked] = (await run).interrupts
    assert "60 tokens" in asked["message"]
    done = await thread.run(resume=[approve(asked)])
    assert (done.outcome, counts(thread)) == ("success", (8, ["0", "1", "2"]))
    await thread.agrees()


@pytest.mark.both_languages(slow=True)
async def test_a_plain_graph_pauses_between_its_steps(serve):
    thread = (await serve("cycle", worker=BUDGET)).thread()
    tab = thread.tab()
    run = await tab.run("go")
    while run.interrupts:
        run = await tab.run(resume=list(map(approve, run.interrupts)))
    assert (said(run.messages), counts(thread)[0]) == (["ok"] * 5, 5)
    assert statuses(await thread.get()) == ["interrupted", "interrupted", "success"]


@pytest.mark.both_languages(slow=True)
@pytest.mark.parametrize("graph", ["unsaved", "in_one_node"])
async def test_what_cannot_pause_ends_the_run(serve, graph):
    thread = (await serve(graph, worker=BUDGET)).thread()
    assert ((await thread.run("go")).outcome, counts(thread)[0]) == ("budget_exceeded", 2)


@pytest.mark.both_languages(slow=True)
async def test_a_model_with_no_price_is_named_before_it_is_called(serve):
    thread = (await serve(worker=("--max-run-cost", 1))).thread()
    run = await thread.run("go")
    assert (run.outcome, counts(thread)[0]) == ("no_price", 0)
    assert "'test:scripted'" in run.events[-1]["message"]


async def test_a_run_pauses_at_its_cost(serve, tmp_path):
    (prices := tmp_path / "prices.json").write_text(
        json.dumps({"scripted": {"input": 1e4, "output": 0}})
    )
    thread = (await serve(worker=("--max-run-cost", 0.25, "--prices", prices))).thread()
    [asked] = (await thread.run(script(*echoes(9)))).interrupts
    assert "$0.3, and its budget is $0.25" in asked["message"] and counts(thread)[0] == 3


@pytest.mark.both_languages(slow=True)
async def test_the_daily_limit_ends_the_runs_under_way(serve, new_driver):
    stack = await serve(edge=("--daily-tokens", 100))
    await stack.add_another()
    idle, talking, looping = (new_driver(stack) for _ in range(3))
    await idle.started(script(call("wait", gate="g")))
    await talking.started(script([gate("g"), "Whole.", *echoes(1)]))
    await idle.thread.at_gate("g"), await talking.thread.at_gate("g")
    await looping.started(script(*echoes(20)))
    await looping.started("queued")
    assert statuses(await settled(looping.thread)) == ["daily_tokens"] * 2
    reached = time.time()
    assert counts(looping.thread)[0] == 8
    assert statuses(stopped := await settled(idle.thread)) == ["daily_tokens"]
    assert stopped["runs"][0]["endedAt"] / 1000 < reached + 2
    assert (await new_driver(stack).start("more")).status == 429
    talking.thread.ledger.open("g")
    finished = await settled(talking.thread)
    assert (statuses(finished), said(finished["messages"])) == (["daily_tokens"], ["Whole."])

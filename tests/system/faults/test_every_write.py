"""A process is killed at each of its writes in turn, before it and after it."""

import asyncio
import itertools
import re

import aiohttp
import pytest

from tests.support.official import user
from tests.support.processes import eventually
from tests.support.script import approve, call, gate, of_type, results, said, script, task

WORK = script(
    [
        {"think": "plan"},
        "Starting.",
        task(["mailing", call("send", "s", to="ann")], "mailed", id="mailer"),
        task(call("echo", "e", text="found"), "searched", id="searcher"),
    ],
    call("write_file", "w", file_path="/r", content="report"),
    "Done.",
)
AT_ONCE = 10


async def each_write(case, when):
    """Run cases until one has fewer writes than its number, and give the kinds that were fatal."""
    kinds = set()
    for start in itertools.count(1, AT_ONCE):
        async with asyncio.TaskGroup() as group:
            cases = [
                group.create_task(case(n, f"{n} {when}")) for n in range(start, start + AT_ONCE)
            ]
        deaths = [re.search(r"dies \w+ (.*)", done.result().output) for done in cases]
        kinds |= {death[1] for death in deaths if death}
        if not any(deaths):
            return kinds
    return None


@pytest.mark.timeout(600)
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.slow
async def test_a_worker_dies_at_every_write(own, when):
    await own.start(edges=2, workers=0)

    async def case(number, place):
        serving = (f"a{number}=tests.agents.graphs:deep", "--lease", "0.5")
        doomed = await own.add_worker(*serving, env={"TEST_DIE_AT": place})
        workers = [doomed]

        async def replace():
            await doomed.exited(600)
            workers.append(await own.add_worker(*serving))

        replacing = asyncio.create_task(replace())
        try:
            await check_promises(own.thread(f"a{number}"), doomed)
        except BaseException as error:
            error.add_note(f"at write {place}: {doomed.output}")
            raise
        finally:
            replacing.cancel()
            for worker in workers:
                worker.kill()
        return doomed

    kinds = await each_write(case, when)
    wanted = {"claimed", "events", "checkpoint", "ended", "terminal", "acknowledgement"}
    wanted.add("call_started")
    # Where a write falls in the count depends on the tick, so the sweep can miss a rare kind.
    for kind in wanted - kinds:
        assert f"dies {when} {kind}" in (await case(kind, f"{kind} {when}")).output
    assert kinds <= wanted


async def check_promises(thread, doomed):
    tab, follower = thread.tab(), await thread.watch(edge=1)
    asked = await tab.run(WORK)
    assert thread.ledger.read("send") == []
    assert (await thread.get(edge=1))["interrupts"] == asked.interrupts
    [interrupt] = asked.interrupts
    resumed = tab.run(resume=[approve(interrupt)])
    await eventually(lambda: has_runs(thread, 2))
    behind = await thread.post()
    resumed, approvals, _ = await resumed, 1, await behind
    assert len(thread.ledger.read("send")) <= 1
    for again in resumed.interrupts:
        assert again["metadata"]["runwire"]["mayHaveRun"] and "dies" in doomed.output
        resumed, approvals = await tab.run(resume=[approve(again)]), 2
    assert 1 <= len(thread.ledger.read("send")) <= approvals
    queued = await thread.run("later")
    assert (resumed.outcome, queued.outcome) == ("success", "success")
    await follower.until("RUN_FINISHED", approvals + 3)
    final = await thread.agrees(follower, queued)
    assert final.messages[:-2] == resumed.messages
    assert len(of_type(follower.events, "RUN_FINISHED")) == approvals + 3
    assert not of_type(follower.events, "SUBAGENT_ERROR")
    assert said(final.messages) == ["Starting.", "Done.", "ok"]
    assert said(final.messages, "reasoning") == ["plan"]
    assert said(final.messages, owner="mailer") == ["mailing", "mailed"]
    assert said(final.messages, owner="searcher") == ["searched"]
    assert set(results(final.messages)) == {"s", "e", "w", "mailer", "searcher"}
    assert len(final.messages) == 16 and list(final.state["files"]) == ["/r"]
    own_ids = [
        m["id"]
        for m in final.messages[:-1]
        if "subagentRunId" not in m and m["role"] != "reasoning"
    ]
    assert sorted(m["id"] for m in thread.ledger.read("model")[-1]["messages"]) == sorted(own_ids)
    check_nothing_saved_is_done_again(thread.ledger, doomed)


def check_nothing_saved_is_done_again(ledger, doomed):
    calls = ledger.read("model")
    saved = {m["content"] for c in calls if c["worker"] == doomed.pid for m in c["messages"]}
    for tool, result in (("send", "sent to ann"), ("echo", "found")):
        entries = ledger.read(tool)
        assert len({entry["key"] for entry in entries}) == 1
        assert len(entries) <= (1 if result in saved else 2)
    # Only a model call in progress is repeated, and two can be, in the two subagents.
    ended = re.search("dies .* (ended|terminal)", doomed.output)
    assert 8 <= len(calls) <= (8 if ended else 10)


async def has_runs(thread, count):
    return len((await thread.get())["runs"]) == count


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.slow
async def test_an_edge_dies_at_every_write(own, when):
    await own.start(workers=0)

    async def case(number, place):
        serving = f"a{number}=tests.agents.graphs:deep"
        worker, thread = await own.add_worker(serving), own.thread(f"a{number}")
        doomed = await own.add_edge(env={"TEST_DIE_AT": place})

        async def with_retry(send, *arguments, **fields):
            try:
                return await send(*arguments, edge=own.edges.index(doomed), **fields)
            except aiohttp.ClientError:
                return await send(*arguments, edge=0, **fields)

        await with_retry(
            thread.submit, messages=[user(script(task(["half", gate("g")])))], runId="a"
        )
        await thread.at_gate("g")
        await with_retry(thread.submit, messages=[user("never")], runId="b")
        worker.kill()
        for run_id in "ba":
            await with_retry(thread.abort, run_id)
        for run_id in "ab":
            run = await thread.tab().connect(f"/runs/{run_id}/events")
            assert (run.outcome, len(of_type(run.events, "RUN_FINISHED"))) == ("cancelled", 1)
        heir = await own.add_worker(serving)
        after = await thread.run("next")
        assert (after.outcome, len((await thread.get())["runs"])) == ("success", 3)
        assert len(thread.model_saw()) == 4
        await thread.agrees(after, edge=0)
        listing = await own.request("GET", thread.url().rpartition("/")[0])
        assert [listed["threadId"] for listed in listing.body["threads"]] == [thread.id]
        heir.kill()
        doomed.kill()
        return doomed

    kinds = await each_write(case, when)
    fences = {"events fence", "checkpoints fence"}
    assert kinds == {"accepted", "abort", "claimed", *fences, "ended", "terminal"}

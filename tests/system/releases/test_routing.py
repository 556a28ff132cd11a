"""While several versions serve an agent, a thread stays with its own, and is never stranded."""

import asyncio
import json
import os
import signal
from collections import Counter

import pytest

from tests.support.metrics import scrape, value
from tests.support.network import jetstream, stored
from tests.support.processes import eventually
from tests.support.script import approve, said
from tests.support.sdk import saying, sdk_for, texts


async def signer(thread, text="hi"):
    """The version that ran a turn."""
    assert (await thread.run(text)).outcome == "success"
    return said((await thread.get())["messages"])[-1].removeprefix("by ")


@pytest.mark.both_languages(slow=True)
async def test_questions_answers_and_turns_stay_with_their_version(releases, client):
    await releases.start("v1")
    await client.run("ask")
    await releases.start("v2", NODE="renamed")
    for _ in range(4):
        await (await client.watch(client.run_id_in(await client.approve()))).ended()
        await client.run("ask")
    assert [reply for reply in await client.replies() if "answer" not in reply] == ["by v1"] * 4


@pytest.mark.both_languages(slow=True)
async def test_reads_updates_and_copies_stay_with_their_version(releases):
    await releases.start("v1")
    async with sdk_for(releases.user) as sdk:
        await sdk.runs.wait("t", "deep", input=saying("ask"), if_not_exists="create")
        await releases.start("v2", NODE="renamed", KEY="notes")
        for thread in ("t", (await sdk.threads.copy("t"))["thread_id"]):
            for number in range(4):
                assert (await sdk.threads.get_state(thread))["interrupts"][0]["value"] == "Sure?"
                assert (await sdk.threads.get_history(thread))[0]["next"] == ["review"]
                await sdk.threads.update_state(thread, {"draft": number}, as_node="begin")
                assert (await sdk.runs.wait(thread, "deep", input=None))["draft"] == number
            output = await sdk.runs.wait(thread, "deep", command={"resume": "yes"})
            assert texts(output) == ["answer yes", "by v1"]


async def test_a_takeover_stays_with_its_version(releases):
    await releases.start("v1")
    thread = releases.user.thread()
    run = await thread.post("wait")
    owner = releases.stack.worker_of(await thread.at_gate("g"))
    await asyncio.gather(*(releases.start(version) for version in ("v1", "v2", "v2", "v2")))
    owner.kill()
    await thread.at_gate("g", count=2)
    thread.ledger.open("g")
    assert (await run).outcome == "success"
    assert said((await thread.get())["messages"])[-1] == "by v1"


@pytest.mark.parametrize("fault", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP])
async def test_work_waits_for_a_full_version_without_spinning_and_moves_when_it_goes(
    releases, fault
):
    stack, old = (
        releases.stack,
        await releases.start("v1", "--concurrency", 1, "--drain-timeout", 0.2),
    )
    busy, *threads = (releases.user.thread() for _ in range(11))
    assert {await signer(thread) for thread in threads} == {"v1"}
    await busy.submit("wait")
    await busy.at_gate("g")
    await releases.start("v2")
    runs = [await thread.post("hi") for thread in threads]

    async def all_forwarded():
        return len(await stored(stack.nats.url, "tickets")) == len(threads)

    await eventually(all_forwarded)
    await asyncio.sleep(1.5)
    queue = await jetstream(stack.nats.url, "CONSUMER.INFO.runwire_threads.workers_deep")
    assert queue["delivered"]["consumer_seq"] - queue["delivered"]["stream_seq"] < 2 * len(threads)
    samples = await scrape(releases.admin, stack.edges[0].url)
    assert value(samples, "runwire_runs_queued") == len(threads)
    assert value(samples, "runwire_slots_free", gen_ai_agent_version="v1") == 0
    assert value(samples, "runwire_workers", gen_ai_agent_version="v2") == 1
    old.signal(fault)
    for pid in old.graph_processes if fault == signal.SIGSTOP else ():
        os.kill(pid, fault)
    assert {(await run).outcome for run in runs} == {"success"}
    assert {said((await thread.get())["messages"])[-1] for thread in threads} == {"by v2"}
    # The tickets were returned. The deliveries did not have to wait out their delay.
    assert await stored(stack.nats.url, "tickets") == []


@pytest.mark.slow
async def test_a_run_whose_ticket_is_lost_still_starts(releases):
    await releases.start("v1", "--concurrency", 1)
    busy, thread, url = releases.user.thread(), releases.user.thread(), releases.stack.nats.url
    await signer(thread)
    await busy.submit("wait")
    await busy.at_gate("g")
    await releases.start("v2")
    run = await thread.post("hi")
    await eventually(lambda: stored(url, "tickets"))
    await jetstream(url, "STREAM.PURGE.runwire_tickets")
    busy.ledger.open("g")
    assert (await run).outcome == "success"
    assert said((await thread.get())["messages"])[-1] == "by v1"


async def test_a_canary_gets_its_share_and_a_rollback_takes_its_threads_back(releases):
    await asyncio.gather(releases.start("v1"), releases.start("v2"))
    assert (await releases.roll_out(v1=75, v2=25)).status == 200
    threads = [releases.user.thread(id=f"t{number}") for number in range(60)]
    first = await asyncio.gather(*map(signer, threads))
    assert 7 < Counter(first)["v2"] < 23
    await releases.roll_out(v1=10, v2=90)
    assert await asyncio.gather(*map(signer, threads)) == first
    waiting = threads[first.index("v2")]
    [asked] = (await waiting.tab().run("ask")).interrupts
    code, output = await releases.command("rollout", "deep", "v1")
    assert (code, output.splitlines()[1:]) == (
        0,
        ["deep\tv1\t1\t100\t0\t0", "deep\tv2\t1\t0\t0\t1"],
    )
    await waiting.run(resume=[approve(asked)])
    assert said((await waiting.get())["messages"])[-1] == "by v2"
    assert set(await asyncio.gather(*map(signer, threads))) == {"v1"}
    assert "v2\t1\t0\t0\t0\tcan be stopped" in (await releases.command("versions"))[1]
    _, output = await releases.command("rollout", "deep", "--end", "--json")
    assert [json.loads(line)["weight"] for line in output.splitlines()] == [None, None]


async def test_with_no_worker_of_a_weighted_version_any_other_serves(releases):
    old, _ = await asyncio.gather(releases.start("v1"), releases.start("v2"))
    await releases.roll_out(v1=1)
    thread = releases.user.thread()
    await thread.run("ask")
    running = releases.user.thread()
    await running.submit("wait")
    await running.at_gate("g")
    assert (await releases.versions())["v1"] == {
        "workers": 1,
        "weight": 1,
        "running": 1,
        "waiting": 1,
    }
    old.kill()
    assert await signer(releases.user.thread()) == "v2"
    await running.at_gate("g", count=2)
    assert await releases.versions() == {
        "v1": {"workers": 0, "weight": 1, "running": 0, "waiting": 1},
        "v2": {"workers": 1, "weight": 0, "running": 1, "waiting": 0},
    }


async def test_a_wrong_rollout_is_refused_and_changes_nothing(releases):
    await releases.start("v1")
    for body, status, cause in [
        ({"weights": {"v1": 1, "v9": 1}}, 409, "'v9' has no worker. Those that have one: 'v1'"),
        ({"weights": {"v1": 0}}, 400, "All weights are 0"),
        ({"weights": {"v1": -1}}, 400, ">= 0"),
        ({"weights": {"v1": "90"}}, 400, "weights"),
        ({"v1": 90}, 400, "v1"),
    ]:
        refused = await releases.admin.request("PUT", f"{releases.url}/rollout", json=body)
        assert (refused.status, cause in refused.body["error"]["message"]) == (status, True), body
    assert (await releases.command("rollout", "deep", "v1=most"))[0] == 2
    assert (await releases.versions())["v1"]["weight"] is None
    assert (await releases.roll_out(v1=1, gone=0)).status == 200


async def test_only_admins_operate_and_with_no_authentication_only_in_development(releases):
    stack = releases.stack
    await releases.start("v1")
    edges = [await stack.add_edge(), await stack.add_edge("--dev")]
    for caller, edge, status in [
        (releases.user, stack.edges[0], 403),
        (stack, edges[0], 403),
        (stack, edges[1], 200),
    ]:
        url = f"{edge.url}/agents/deep"
        assert (await caller.request("GET", f"{url}/versions")).status == status
        assert (
            await caller.request("PUT", f"{url}/rollout", json={"weights": {}})
        ).status == status


async def test_after_a_rollback_edges_go_by_the_old_versions_state_keys(releases):
    await releases.start("v1")
    canary, thread = await releases.start("v2", KEY="notes"), releases.user.thread()
    await asyncio.sleep(1.2)  # The workers hear of each other once a second.
    await releases.stop(canary)

    async def takes_the_key():
        await thread.run(state={"draft": "mine"})
        return (await thread.get())["state"].get("draft")

    await eventually(takes_the_key)

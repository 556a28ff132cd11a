"""The broker goes away, loses a node, or loses data."""

import asyncio
import shutil
import signal

import pytest

from tests.support.cluster import ask_cluster, start_cluster
from tests.support.network import FaultyProxy, jetstream
from tests.support.processes import Nats, eventually, runwire
from tests.support.script import call, gate, of_type, said, script, task, tokens


async def busy_runs(own, count):
    """Runs in a model call, in a tool and in a subagent."""
    talk = [tokens(100, pause=0.01), gate("g"), tokens(100, pause=0.01)]
    kinds = [[talk], [call("wait", gate="g"), talk], [task(talk), talk]]
    threads = [own.thread() for _ in range(count)]
    runs = [t.tab(n % 2).run(script(*kinds[n % 3])) for n, t in enumerate(threads)]
    for thread in threads:
        await thread.at_gate("g")
    return threads, runs


async def check_untroubled(threads, runs):
    for thread, run in zip(threads, runs, strict=True):
        assert said((await run).messages) == ["".join(f"{n} " for n in range(100)) * 2]
        replies = [message for message in run.messages if message["role"] == "assistant"]
        assert len(thread.ledger.read("model")) == len(replies)
        assert not of_type(run.events, "MESSAGES_SNAPSHOT")
        await thread.agrees(run)
    assert "Taking over" not in threads[0].stack.logs()


@pytest.mark.parametrize("how", ["killed", "frozen"])
@pytest.mark.slow
async def test_a_broker_outage_of_ten_seconds(own, how):
    await own.start(edges=2, workers=2)
    threads, runs = await busy_runs(own, 6)
    own.nats.kill() if how == "killed" else own.nats.signal(signal.SIGSTOP)
    outage = asyncio.create_task(asyncio.sleep(10))
    for thread in threads[:3]:
        thread.ledger.open("g")
    late = own.thread()
    body = late.body("sent twice")
    response = await own.request("POST", late.runs_url(), json=body)
    assert (response.status, response.headers["Retry-After"]) == (503, "1")
    await outage
    assert (await own.request("GET", own.edges[0].url + "/readyz")).status == 503
    await own.nats.restart() if how == "killed" else own.nats.signal(signal.SIGCONT)
    for edge in own.edges:
        await own.edge_ready(edge)
    assert (await late.run(**body)).outcome == "success"
    assert len(late.ledger.read("model")) == 1
    # The other runs outlast the redeliveries that the outage caused.
    await own.thread().run(script(tokens(4, pause=1)))
    for thread in threads[3:]:
        thread.ledger.open("g")
    await check_untroubled(threads, runs)


async def test_an_edge_that_was_cut_off_fills_the_gap_up_to_the_last_event(own):
    await own.start()
    async with FaultyProxy(own.nats) as cable:
        await own.add_edge(env={"RUNWIRE_NATS": cable.url})
        thread = own.thread()
        follower = await thread.watch(edge=1)
        run = await thread.post(script(["one ", gate("g"), "two"]))
        await follower.until_text("one")
        cable.pull()
        thread.ledger.open("g")
        second = await thread.run("second")
        cable.plug()
        await follower.until("RUN_FINISHED", 2)
        assert follower.events[: len(run.events)] == run.events
        await thread.agrees(follower, second)


@pytest.mark.timeout(300)
@pytest.mark.slow
async def test_a_cluster_survives_the_loss_of_any_node(own):
    nodes = await start_cluster(own)

    async def streams():
        kinds = ("threads", "events", "checkpoints")
        return [
            (await ask_cluster(own, f"STREAM.INFO.runwire_{kind}")).get("cluster", {})
            for kind in kinds
        ]

    async def all_current():
        found = await streams()
        if all([r["current"] for r in c.get("replicas", ())] == [True] * 2 for c in found):
            return True
        # Writes make each leader hear from a node that has come back.
        other = own.thread()
        await served(other, other.body("a write"))
        await asyncio.sleep(1)
        return False

    async def served(thread, body):
        prefer = {"Prefer": "respond-async"}
        return (
            await own.request("POST", thread.runs_url(), json=body, headers=prefer)
        ).status == 202

    async def agents_answer():
        return (await own.request("GET", own.edges[-1].url + "/agents")).status == 200

    # Each node in turn, so that each stream loses its leader.
    for node in nodes.values():
        await eventually(all_current, 60)
        threads, runs = await busy_runs(own, 3)
        for thread in threads:
            thread.ledger.open("g")
        node.kill()
        late = own.thread()
        body = late.body("meanwhile")
        await eventually(lambda: served(late, body), 60)  # noqa: B023
        await eventually(lambda: late.ledger.read("model"), 60)  # noqa: B023
        # A reload also reads the stream of agents, whose election may be the last to end.
        await eventually(agents_answer, 60)
        await check_untroubled(threads, runs)
        await node.restart()


@pytest.mark.timeout(300)
async def test_the_leaders_of_the_shards_are_spread_over_a_cluster(own):
    own.env["RUNWIRE_SHARDS"] = "6"
    await start_cluster(own, workers=1)

    async def evenly_spread():
        names = ["runwire_events", *(f"runwire_events-{number}" for number in range(1, 6))]
        infos = [await ask_cluster(own, f"STREAM.INFO.{name}") for name in names]
        leaders = [info.get("cluster", {}).get("leader") for info in infos]
        return [leaders.count(node) for node in ("n0", "n1", "n2")] == [2, 2, 2]

    await eventually(evenly_spread, 90)
    assert (await own.thread().run("hello")).outcome == "success"


async def test_replicas_are_refused_on_an_old_server(own):
    """The server's own greeting is rewritten, so that this holds whichever version is here."""
    nats = await own.keep(Nats(own.folder)).ready()
    async with FaultyProxy(nats, version="2.10.26") as cable:
        edge = own.keep(
            runwire(own.folder, "edge", "--port=0", "--replicas=3", "--nats", cable.url)
        )
        assert await edge.exited() == 1
    assert "2.10.27 or newer" in edge.output and "compare-and-swap" in edge.output


async def refused(thread, path, cursor=None):
    headers = {"Last-Event-ID": cursor} if cursor else {}
    async with thread.stack.http.get(thread.url() + path, headers=headers) as response:
        error = (await response.json())["error"] if response.status >= 400 else None
    return error and (response.status, error["code"], "Reload the thread" in error["message"])


GONE = (410, "cursor_expired", True)


async def test_an_expired_cursor_says_to_reload_and_the_history_outlives_the_events(own):
    own.env["RUNWIRE_RETENTION"] = "2"
    await own.start()
    thread = own.thread()
    run = await thread.run(script(call("echo", text="x"), "kept"))
    assert await eventually(lambda: refused(thread, f"/runs/{run.id}/events")) == GONE

    async def all_gone():
        return not (await jetstream(own.nats.url, "STREAM.INFO.runwire_events"))["state"][
            "messages"
        ]

    await eventually(all_gone)
    for path in (f"/runs/{run.id}/events", "/events"):
        assert await refused(thread, path, run.cursors[3]) == GONE
    await thread.agrees(run)
    follower = await thread.watch(cursor=run.cursors[-1])
    await thread.run("next")
    await follower.until("RUN_FINISHED")
    assert thread.model_saw()[-2:] == ["kept", "next"]


async def test_a_cursor_from_a_recreated_stream(own):
    await own.start()
    thread = own.thread()
    old = await thread.run("old", runId="same")
    follower = await thread.watch()
    own.nats.kill()
    shutil.rmtree(own.nats.store)
    await own.nats.restart()
    assert (await follower.ended()).cut

    async def known():
        return (await own.request("GET", own.edges[0].url + "/agents")).body.get("agents")

    await eventually(known)
    new = await thread.run("new", runId="same")
    assert thread.model_saw() == ["new"]
    await thread.agrees(new)
    for path in ("/runs/same/events", "/events"):
        assert await refused(thread, path, old.cursors[1]) == GONE

"""Several frontends on one run, on any edge, joining at any moment."""

import asyncio
import json
from urllib.parse import unquote

import nats
import pytest

from tests.support.official import user
from tests.support.script import call, gate, of_type, said, script, task, tokens

OPEN_CALL = {"chunk": {"index": 7, "id": "open", "name": "echo", "args": '{"text": '}}
REST_OF_CALL = {"chunk": {"index": 7, "args": '"x"}'}}
BUSY = script(
    [
        {"think": "a "},
        gate("1"),
        {"think": "b"},
        "c ",
        gate("2"),
        "d",
        OPEN_CALL,
        gate("3"),
        REST_OF_CALL,
    ],
    [task(["e ", gate("4"), "f"]), call("write_file", file_path="/f", content="f")],
    ["g ", gate("5"), "h"],
)


async def test_joining_at_every_kind_of_moment(thread):
    await thread.run("an earlier turn")
    run, joined = thread.tab().run(BUSY), []
    for name, text in zip("12345", ("a ", "c ", '{"text": ', "e ", "g "), strict=True):
        await thread.at_gate(name)
        await run.until_text(text)
        joined.append(thread.tab(int(name) % 2).connect())
        await joined[-1].until("STATE_SNAPSHOT")
        assert (await thread.get(f"/runs/{run.id}"))["status"] == "running"
        thread.ledger.open(name)
    await thread.agrees(await run, *[await viewer for viewer in joined])
    assert all(len(of_type(viewer.events, "RUN_STARTED")) == 1 for viewer in joined)


async def test_every_cursor_resumes_exactly_on_another_edge(thread):
    for name in "12345":
        thread.ledger.open(name)
    run = await thread.run(BUSY)
    assert len(set(run.cursors) - {None}) == len(run.events)
    for at, cursor in enumerate(run.cursors[:-1], 1):
        for path in (f"/runs/{run.id}/events", "/events?follow=false"):
            tail = await (await thread.watch(path, cursor=cursor, edge=1))
            assert (tail.events, tail.cursors) == (run.events[at:], run.cursors[at:])
    at_end = {"Last-Event-ID": run.cursors[-1]}
    url = f"{thread.url()}/runs/{run.id}/events"
    assert (await thread.stack.request("GET", url, headers=at_end)).status == 204


async def test_a_thread_stream_resumes_across_runs(thread):
    await thread.run("one")
    history = await (await thread.watch("/events?follow=false"))
    await thread.run("two")
    await thread.run(script(call("echo", text="three")))
    tail = await (await thread.watch("/events?follow=false", cursor=history.cursors[-1], edge=1))
    assert len(of_type(tail.events, "RUN_STARTED")) == 2
    await thread.agrees(await thread.stack.official.fold(history.events + tail.events))


async def test_a_post_that_was_cut_among_its_snapshots_still_ends_in_line(thread):
    await thread.run(script([{"think": "hm"}, "one"]))
    message = user("two")
    run = await thread.run(messages=[message])
    rest = await thread.run(messages=[message], runId=run.id, cursor=run.cursors[0], edge=1)
    folded = await thread.stack.official.fold(run.events[:1] + rest.events, messages=[message])
    await thread.agrees(folded)


async def test_a_run_stream_is_valid_by_itself(thread):
    await thread.run("one")
    run = await thread.run(script(task("sub"), "two"))
    alone = await thread.tab(1).connect(f"/runs/{run.id}/events")
    assert said(alone.messages) == ["two"]


async def test_a_follower_may_come_before_the_thread(thread):
    assert (await (await thread.watch("/events?follow=false"))).events == []
    follower = await thread.watch(edge=1)
    for text in ("one", "two"):
        await thread.run(text)
    await follower.until("RUN_FINISHED", 2)
    await thread.agrees(follower)


async def test_respond_async(thread):
    body, prefer = thread.body(script(["half", gate("g")])), {"Prefer": "respond-async, wait=0"}
    response = await thread.stack.request("POST", thread.runs_url(), json=body, headers=prefer)
    assert (response.status, response.body["runId"]) == (202, body["runId"])
    location = thread.stack.edges[1].url + response.headers["Location"]
    stream = await thread.stack.stream("GET", location + "/events")
    await stream.until_text("half")
    assert said((await thread.get())["messages"]) == ["half"]
    thread.ledger.open("g")
    await stream
    described = (await thread.stack.request("GET", location)).body
    assert (described["status"], described["usage"][0]["totalTokens"]) == ("success", 12)
    assert (await thread.get())["runs"] == [described]


async def test_runs_on_one_thread_queue_in_order(thread):
    runs = [await thread.post(script([gate("g"), "0"]))]
    runs += [await thread.post(script(str(n)), edge=n % 2) for n in range(1, 6)]
    await thread.at_gate("g")
    assert [run["status"] for run in (await thread.get())["runs"]] == ["running", *["queued"] * 5]
    thread.ledger.open("g")
    await asyncio.gather(*(run.ended() for run in runs))
    assert said((await thread.agrees(runs[-1])).messages) == list("012345")


async def test_a_terminal_event_means_that_the_thread_is_updated_and_free(thread):
    for number in range(20):
        run = await thread.post(script(str(number)), query="?if_busy=reject", edge=number % 2)
        await run
        assert said((await thread.get(edge=1 - number % 2))["messages"])[-1] == str(number)


@pytest.mark.parametrize(
    "ids", [["t1", "*", ">", "a.b", "a", "a b"], ["é", "e\u0301", "线程 🙂", "x" * 256, "🙂" * 256],
            ["a/b", "a%2Fb", "{x}", "a\r\nb", "\x00", "?#", "...", " a", "~"]],
)  # fmt: skip
async def test_any_id_is_an_ordinary_separate_thread(stack, ids):
    threads = [stack.thread("plain", id) for id in ids]
    for thread in threads:
        run = await thread.tab().run(f"I am {thread.id}", run_id=thread.id)
        assert run.events[0]["threadId"] == run.events[0]["runId"] == thread.id
    for thread in threads:
        assert said((await thread.agrees()).messages, "user") == [f"I am {thread.id}"]
        assert (await thread.abort(thread.id))["runId"] == thread.id


async def test_one_thread_id_under_two_agents_is_two_threads(stack):
    first = stack.thread()
    await first.run("to deep")
    await stack.thread("plain", first.id).run("to plain")
    assert first.model_saw() == ["to plain"]


async def test_the_subjects_of_the_contract(stack):
    thread = stack.thread(id="a.b é")
    client = await nats.connect(stack.nats.url)
    try:
        live = await client.subscribe("runwire.live.deep.*.r1")
        await client.flush()
        run = await thread.run(script([tokens(5, pause=0.03)]), runId="r1")
        await client.flush()
        messages = [await live.next_msg() for _ in range(live.pending_msgs)]
        lines = b"".join(message.data for message in messages).splitlines()
        assert list(map(json.loads, lines)) == run.events
        headers = messages[0].headers
        assert (unquote(headers["Runwire-Thread"]), headers["Runwire-Format"]) == (thread.id, "1")
        subject = messages[0].subject.replace(".live.", ".events.")
        stored = await client.jetstream().get_last_msg("runwire_events", subject)
        assert stored.data == messages[-1].data
    finally:
        await client.close()


async def test_tokens_are_merged_on_the_tick(thread):
    run = await thread.run(script(tokens(2000)))
    assert len(of_type(run.events, "TEXT_MESSAGE_CONTENT")) < 200
    assert said((await thread.agrees(run)).messages) == ["".join(f"{n} " for n in range(2000))]


async def test_agents_and_health(stack):
    url = stack.edges[0].url
    agents = {a["name"]: a for a in (await stack.request("GET", url + "/agents")).body["agents"]}
    assert agents["deep"]["workers"] == 2
    assert agents["deep"]["capabilities"]["multiAgent"]["supported"]
    assert not agents["plain"]["capabilities"]["multiAgent"]["supported"]
    for path in ("/healthz", "/readyz"):
        assert (await stack.request("GET", url + path)).status == 200


@pytest.mark.slow
async def test_values_above_the_brokers_limit(thread):
    big, tab, follower = "é" * 1_200_000, thread.tab(), await thread.watch(edge=1)
    run = await tab.run(
        script(tokens(1, size=2_500_000)), state={"files": {"/big": {"content": big}}}
    )
    assert len(said(run.messages)[0]) == 2_500_000
    run = await tab.run(big)
    assert run.outcome == "success"
    assert run.state["files"]["/big"]["content"] == big
    await follower.until("RUN_FINISHED", 2)
    await thread.agrees(run, follower)


async def test_an_interrupt_above_the_brokers_limit(stack):
    thread = stack.thread("plain")
    run = await thread.tab().run(script(call("ask", questions=["?" * 1_100_000])))
    assert len(run.interrupts[0]["message"]) == 1_100_000
    await thread.agrees(run)


@pytest.mark.slow
async def test_a_history_above_the_clients_frame_limit(stack):
    thread = stack.thread("plain")
    for _ in range(3):
        await thread.submit(script(tokens(1, size=4_000_000)))
    run = await thread.tab().run("last")
    assert len(run.messages) == 8
    await thread.agrees(run)

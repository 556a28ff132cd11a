"""No viewer and no input within the limits can exhaust an edge."""

import asyncio
import re
import socket
from contextlib import ExitStack

import msgspec
import psutil
import pytest
from yarl import URL

from runwire.agui.catchup import state_snapshot
from runwire.agui.view import View
from tests.support.network import FaultyProxy
from tests.support.script import said


async def large_thread(stack, megabytes):
    thread = stack.thread("plain")
    for number in range(megabytes // 2):
        await thread.run(f"{number} " + "word " * 400_000)
    return thread


async def ask_and_do_not_read(url):
    connection = socket.create_connection(("127.0.0.1", URL(url).port))
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.sendall(f"GET {URL(url).raw_path_qs} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    await asyncio.to_thread(connection.recv, 12)
    return connection


@pytest.mark.parametrize("path", ["/events", ""])
@pytest.mark.slow
async def test_viewers_that_do_not_read_share_one_snapshot(own, path):
    await own.start(agents=("plain",))
    thread, edge = await large_thread(own, 12), psutil.Process(own.edges[0].pid)
    before = edge.memory_info().rss
    with ExitStack() as connections:
        for _ in range(60):
            connections.enter_context(await ask_and_do_not_read(thread.url() + path))
        assert edge.memory_info().rss - before < 150 << 20
        assert len(said((await thread.get())["messages"], "user")) == 6


async def test_at_the_limit_a_stalled_viewer_makes_room_for_a_new_one(own):
    await own.start(agents=("plain",), edge=("--snapshot-buffer", 1 << 20))
    first, second = await large_thread(own, 8), await large_thread(own, 2)
    with await ask_and_do_not_read(first.url() + "/events"):
        assert len(said((await second.tab().connect()).messages, "user")) == 1
        metrics = await own.request("GET", own.edges[0].url + "/metrics")
        assert re.search(rb"viewers_dropped\S+ 1", metrics.body)


async def test_too_many_values_are_refused_by_name_and_commas_in_a_text_are_not(own):
    await own.start(edge=("--max-values", 5000))
    thread = own.thread()
    body = thread.body("hi", forwardedProps=[[]] * 5000)
    response = await own.request("POST", thread.runs_url(), json=body)
    assert response.status == 413 and "--max-values" in response.body["error"]["message"]
    assert (await thread.run('a \\", [b], {c} ' * 5000)).outcome == "success"


def test_a_large_state_is_sent_in_few_events():
    state = {"files": {f"/{number}": "x" * 1000 for number in range(12_000)}}
    events = state_snapshot(state)
    assert len(events) == 3 and max(len(msgspec.json.encode(e)) for e in events) < 10_000_000
    assert View().apply_all(events).state == state


@pytest.mark.slow
async def test_a_thread_with_many_queued_runs_is_deleted_over_a_slow_link(own):
    await own.start()
    own.workers[0].kill()
    thread = own.thread()
    for _ in range(40):
        await thread.submit("queued")
    async with FaultyProxy(own.nats, delay=0.015) as cable:
        await own.add_edge(env={"RUNWIRE_NATS": cable.url})
        await thread.delete(edge=1)
    assert (await thread.request("GET")).status == 404

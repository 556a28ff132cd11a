import asyncio
import json
import re
import socket

import psutil

from tests.support.processes import eventually
from tests.support.script import gate, script, tokens


async def test_a_viewer_that_stops_reading_is_dropped_and_can_resume(own):
    await own.start(edge=("--viewer-buffer", "500000"))
    thread, edge = own.thread("deep"), own.edges[0]
    turn = [gate("start"), tokens(120, size=75_000, pause=0.02), gate("end"), "the end"]
    body = json.dumps(thread.body(script(turn), runId="r")).encode()
    path = "/agents/deep/runs?on_disconnect=abort"
    head = f"POST {path} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow.connect(("127.0.0.1", int(edge.url.rpartition(":")[2])))
        slow.sendall(head.encode() + body)
        await thread.at_gate("start")
        fast = await thread.watch("/runs/r/events")
        thread.ledger.open("start")
        await thread.at_gate("end")
        await fast.until_text("x119 ")

        def dropped():
            peers = [c.raddr for c in psutil.Process(edge.pid).net_connections()]
            return slow.getsockname() not in peers

        await eventually(dropped)
        scraped = (await own.request("GET", edge.url + "/metrics")).body.decode()
        assert re.search(r'^runwire_viewers_dropped_total{.*"deep".*} 1.0$', scraped, re.M)
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        received = await asyncio.to_thread(slow.recv, 8192, socket.MSG_WAITALL)
    frames = received.partition(b"\r\n\r\n")[2].split(b"\n\n")[:-1]
    cursor = frames[-1].split(b"\n")[0].removeprefix(b"id: ").decode()
    rest = await thread.watch("/runs/r/events", cursor=cursor)
    thread.ledger.open("end")
    assert (await fast).outcome == "success"
    assert (await rest).events == fast.events[len(frames) :]

"""A process raises its limit on open files, and says when it has reached it."""

import resource
import socket
import sys
from contextlib import ExitStack

from tests.support.processes import Process, free_port


async def test_an_edge_raises_its_soft_limit_and_reports_the_hard_one(quick):
    await quick.start(edges=0, workers=0)
    port, limited = free_port(), 'ulimit -Sn 64; ulimit -Hn 128; exec "$@"'
    command = ["sh", "-c", limited, "sh", sys.executable, "-m", "runwire_cli", "edge"]
    edge = quick.keep(Process(quick.folder, [*command, "--port", port], quick.env))
    edge.url = f"http://127.0.0.1:{port}"
    await quick.edge_ready(edge)
    assert resource.prlimit(edge.pid, resource.RLIMIT_NOFILE) == (128, 128)
    with ExitStack() as connections:
        for _ in range(128):
            connections.enter_context(socket.create_connection(("127.0.0.1", port)))
        await edge.says("cannot open more files.*Its limit is 128")
    await quick.edge_ready(edge)

"""Imports Runwire once, then forks a real edge or worker for each JSON line on stdin.

Variables sabotage the child. TEST_DIE_AT="N before" or "N after" kills it at its Nth write
to NATS, and a kind in place of N at the first write of that kind.
TEST_NO_FENCING=1 lets it write events and checkpoints whoever owns the run.
TEST_DIE_AT_RENAME=N kills a sink once it has put its Nth file in place.
"""

import asyncio
import contextvars
import functools
import gc
import itertools
import json
import os
import signal
import sys
from pathlib import Path

import runwire_edge.serve  # noqa: F401
import runwire_worker.serve  # noqa: F401
from runwire.nats.connection import Connection
from runwire.nats.fencing import FencedWriter
from runwire.nats.receipts import Receipt
from runwire_cli import graph_process
from runwire_cli.main import main
from runwire_worker.graphs.python import assumptions
from runwire_worker.supervisor import graph_process as supervised
from tests.agents import configured, forms, graphs, served, varied  # noqa: F401

EXPECTS = "Nats-Expected-Last-Subject-Sequence"


def kind_of(subject, data):
    match subject.split(".")[1]:
        case "threads":
            return json.loads(data)["type"] if data.endswith(b"}") else "piece"
        case "erasures" | "erased" | "store" | "crons" as stream if os.environ.get(
            "TEST_DIE_AT", ""
        ).startswith(stream):
            return stream
        case "events" | "checkpoints" as stream if not data:
            return f"{stream} fence"
        case "events":
            return "terminal" if b'{"type":"RUN_FINISHED"' in data else "events"
        case "checkpoints":
            return "checkpoint"


def die_at(place, when):
    """A write that loses its compare-and-swap does not count, since it depends on timing."""
    done, request, ack, service = 0, Connection.request, Receipt.acknowledge, os.getpid()

    def die(kind):
        print(f"dies {when} {kind}", flush=True)
        os.kill(service, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

    def is_due(kind, number):
        return number >= int(place) if place.isdigit() else kind == place

    async def counted(kind, write):
        nonlocal done
        if kind and when == "before" and is_due(kind, done + 1):
            die(kind)
        answer = await write()
        if kind and b'"error"' not in (answer or b""):
            done += 1
            if when == "after" and is_due(kind, done):
                die(kind)
        return answer

    async def counted_request(self, subject, data=b"", *rest, **options):
        kind = subject.startswith("runwire.") and kind_of(subject, data)
        return await counted(kind, lambda: request(self, subject, data, *rest, **options))

    async def counted_ack(self):
        async def write():
            await ack(self)
            await asyncio.sleep(0.005)

        await counted("acknowledgement", write)

    Connection.request, Receipt.acknowledge = counted_request, counted_ack


def die_at_rename(number):
    replace, count = Path.replace, itertools.count(1)

    def counted(self, target):
        replace(self, target)
        if next(count) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    Path.replace = counted


def switch_fencing_off():
    request = Connection.request

    async def unconditional(self, subject, data=b"", headers=None, **options):
        if headers and subject.split(".")[1] in ("events", "checkpoints"):
            headers = {key: value for key, value in headers.items() if key != EXPECTS}
        return await request(self, subject, data, headers, **options)

    Connection.request, FencedWriter.check = unconditional, lambda self, stored: None


class ForkedGraphProcess:
    """As much of an asyncio process as a supervisor uses."""

    def __init__(self, pid):
        self.pid = pid

    @classmethod
    async def spawn(cls, command, descriptors):
        if pid := os.fork():
            return cls(pid)
        try:
            contextvars.Context().run(graph_process.main, [os.dup(d) for d in descriptors])
        finally:
            os._exit(70)

    def send_signal(self, number):
        os.kill(self.pid, number)

    async def wait(self):
        loop, exited, descriptor = (
            asyncio.get_running_loop(),
            asyncio.Event(),
            os.pidfd_open(self.pid),
        )
        loop.add_reader(descriptor, exited.set)
        await exited.wait()
        loop.remove_reader(descriptor)
        os.close(descriptor)
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def become(order):
    log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
    for descriptor, source in enumerate((os.open(os.devnull, os.O_RDONLY), log, log)):
        os.dup2(source, descriptor)
    os.environ.update(order["env"])
    if place := os.environ.get("TEST_DIE_AT"):
        die_at(*place.split())
    if number := os.environ.get("TEST_DIE_AT_RENAME"):
        die_at_rename(int(number))
    if os.environ.get("TEST_NO_FENCING"):
        switch_fencing_off()
    try:
        main(order["arguments"])
    except SystemExit as stop:
        sys.stdout.flush()
        os._exit(stop.code)


if __name__ == "__main__":
    supervised.spawn = ForkedGraphProcess.spawn
    graphs.deep = functools.cache(graphs.deep)
    graphs.deep()
    asyncio.run(assumptions.check_langgraph())
    assumptions.check_deep_agents()
    gc.freeze()
    children, codes = set(), {}
    for line in sys.stdin:
        order = json.loads(line)
        if pid := order.get("poll"):
            if pid in children and (found := os.waitpid(pid, os.WNOHANG))[0]:
                children.remove(pid)
                codes[pid] = os.waitstatus_to_exitcode(found[1])
            print(json.dumps(codes.get(pid)), flush=True)
        elif pid := os.fork():
            children.add(pid)
            print(pid, flush=True)
        else:
            become(order)
    for pid in children:
        os.kill(pid, signal.SIGKILL)

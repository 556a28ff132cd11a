"""What tracing costs a run, and how fast the analytics sink catches up."""

import asyncio
import json
import os
import time
import uuid
from pathlib import Path

from bench.figures import median
from bench.reply import Reply
from bench.seed_store import broker, copy_thread, last_sequence
from bench.servers import in_turns, runwire
from runwire_analytics.query import tables_in
from tests.support.collector import Collector
from tests.support.processes import eventually

RUN = Reply(500, calls=2)


async def tracing(report, options):
    async with Collector() as collector:
        endpoint = {name: url for name, url in collector.env().items() if "ENDPOINT" in name}
        async with runwire() as plain, runwire(**endpoint) as traced:
            costs = {plain: [], traced: []}
            for ours in in_turns([plain, traced], options.rounds):
                async with ours.metered() as used:
                    await ours.load(RUN, waves=60)
                    # Spans are exported every five seconds.
                    await asyncio.sleep(5 if ours is traced else 0)
                costs[ours].append(used.total() * 1e3 / 60)
            assert sum(span.name == "execute_tool echo" for span in collector.spans) >= 120
    report.table("CPU of a run (ms)", "Not traced", "Traced", "Ratio", "Target")
    ratio = median(costs[traced]) / median(costs[plain])
    report.judged("500 tokens and two tool calls", *costs.values(), value=ratio, most=1.1)


async def sink(report, options):
    """The shorter backlog is for its memory alone: the sink saves its position every 2 s."""
    peaks, rates = [], []
    async with runwire() as ours, broker(ours.stack) as nats:
        seen, _ = await ours.run("Event logs", "demo")
        each = len(list(seen.events()))
        for added, runs, rounds in ((1000, 1000, 1), (9000, 10_000, min(3, options.rounds))):
            await copy_thread(ours, nats, "Event logs", added, "demo", kinds=["events"])
            last = await last_sequence(nats, "events")
            found = [await catch_up(ours, last, runs) for _ in range(rounds)]
            rates = [runs * each / seconds for seconds, _ in found]
            peaks.append([peak for _, peak in found])
    report.table("The sink, on one core", "Measured", "Judged", "Target")
    report.row("Peak memory for 1,000 demo runs (MB)", peaks[0], "", "")
    report.row("Peak memory for 10,000 (MB)", peaks[1], "", "")
    title = f"Events a second, of {runs * each:,}"
    report.judged(title, rates, value=median(rates), least=50_000)


async def catch_up(ours, last, runs):
    """Seconds, and the peak of its memory."""
    folder = ours.stack.folder / uuid.uuid4().hex
    process = ours.stack.keep(ours.stack.runwire("analytics", "sink", "--dir", folder))
    os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
    await process.says("Sink writes")
    began = time.monotonic()
    await eventually(lambda: position(folder) == last, 600)
    seconds = time.monotonic() - began
    status = Path(f"/proc/{process.pid}/status").read_text()
    process.kill()
    with tables_in(folder) as tables:
        assert tables.query("SELECT count(*) AS n FROM runs")[1][0]["n"] >= runs
    return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1e3


def position(folder):
    file = folder / "_sink.json"
    return json.loads(file.read_text())["seq"] if file.exists() else 0

"""Runwire, the peer and the bare graph, in turns."""

import asyncio
import uuid

import psutil

from bench import chart
from bench.figures import median, percentile, samples
from bench.reply import Reply
from bench.servers import beside, in_turns, runwire

PACED = Reply(250, 0.02)
FIRST_TOKEN = "Request to first token (ms)"
MINIMAL = "CPU per minimal turn (ms)"
# The load, what one unit of it is in seconds of CPU, and the target as a share of the peer.
LOADS = {
    "CPU per token, 20 runs flat out (µs)": ((Reply(2000), 1, 20), 1e6 / 40_000, 0.5),
    "CPU per token, 50 runs at 50 tokens/s (µs)": ((PACED, 1, 50), 1e6 / 12_500, 0.53),
    MINIMAL: ((Reply(), 100, 1), 1e3 / 100, 0.48),
    "CPU per demo run, 10 at once (ms)": (("Event logs", 1, 10, "demo"), 1e3 / 10, 1),
}


# As a multiple of the bare graph's.
TARGETS = dict(zip([*LOADS][:3], (1.1, 1.25, 1.7), strict=True)) | {FIRST_TOKEN: 1.5}


async def measure(report, options):
    totals, parts = samples(), samples()
    async with runwire() as ours:
        peer, bare = await asyncio.gather(beside(ours, "peer"), beside(ours, "bare"))
        await asyncio.gather(*(one.load("Event logs", agent="demo") for one in (ours, peer, bare)))
        for title, (load, unit, _) in LOADS.items():
            for one in in_turns([ours, peer, bare], options.rounds):
                async with one.metered() as used:
                    firsts = await one.load(*load)
                totals[title][one.name].append(used.total() * unit)
                for name, seconds in used.items():
                    parts[title][name].append(seconds * unit)
                if title == MINIMAL:
                    totals[FIRST_TOKEN][one.name].append(median(firsts) * 1e3)
        supervisor = psutil.Process(ours.parts["worker"].pid).memory_full_info()
        delays = [await token_delays(ours) for _ in range(options.rounds)]
        downloads = [await download(one) for one in (ours, peer)]

    report.table("Median (least to most)", "Runwire", "Peer", "Bare graph", "Of the peer", "Target")
    for title, by_name in totals.items():
        series = [by_name[name] for name in ("Runwire", "peer", "bare")]
        share = median(series[0]) / median(series[1])
        report.judged(title, *series, value=share, most=LOADS[title][2] if title in LOADS else 0.6)
    report.table("To the bare graph", "Ratio", "Target")
    for title, most in TARGETS.items():
        ratio = median(totals[title]["Runwire"]) / median(totals[title]["bare"])
        report.judged(title, value=ratio, most=most)
    report.judged("The supervisor's resident memory (MB)", value=supervisor.rss / 1e6, most=40)
    report.row("Of that, not shared with its graph process (MB)", [supervisor.uss / 1e6], "")
    report.table("By part", "Worker", "Edge", "nats-server")
    for title, by_name in parts.items():
        report.row(title, *([median(by_name[name])] for name in ours.parts))
    report.table("Delivery", "Measured", "Judged", "Target")
    middle, worst = ([percentile(found, share) for found in delays] for share in (0.5, 0.99))
    report.row("Token to viewer, 20 runs at 50 tokens/s, p50 (ms)", middle, "", "")
    report.judged("The same, p99 (ms)", worst, value=median(worst), most=80)
    title = "Download on turn 30, with 200 KB of unchanged state (KB)"
    report.judged(title, f"The peer: {downloads[1]:.0f}", value=downloads[0], most=10)
    if options.chart:
        options.chart.write_text(chart.draw(parts))


async def token_delays(ours):
    runs = await asyncio.gather(*(ours.run(PACED._replace(kind="stamp")) for _ in range(20)))
    texts = (text for seen, _ in runs for text in seen.texts())
    return [(at - float(made)) * 1e3 for at, event in texts for made in event["delta"].split()]


async def download(server):
    """The client sends all its messages and its state on each turn, as the official one does."""
    thread, history = uuid.uuid4().hex, []
    state = {"files": {"/big": {"content": "text " * 40_000, "encoding": "utf-8"}}}
    for _ in range(30):
        seen, asked = await server.run(Reply(50), thread=thread, history=history, state=state)
        texts = [event for _, event in seen.texts()]
        said = "".join(event["delta"] for event in texts)
        history += [asked, {"id": texts[0]["messageId"], "role": "assistant", "content": said}]
    return sum(len(chunk) for _, chunk in seen.chunks) / 1e3

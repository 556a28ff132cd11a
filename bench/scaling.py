"""More workers, one worker's limit, and one stream's."""

import asyncio
import tempfile
import time
from pathlib import Path

from bench.figures import percentile
from bench.reply import Reply
from bench.seed_store import broker, last_sequence, read_after
from bench.servers import AGENTS, cpu, runwire
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.leaders import spread_leaders
from tests.support.cluster import start_cluster
from tests.support.processes import eventually
from tests.support.stack import Stack


async def workers(report, options):
    bound, rates = (AGENTS[0], "--concurrency", 4), []
    async with runwire(*bound) as ours:
        for count in (1, 4):
            await asyncio.gather(*(ours.stack.add_worker(*bound) for _ in range(count - 1)))
            await ours.keep_busy(Reply(1, 0.1), 8 * count, at_once=8 * count)
            began = time.monotonic()
            await ours.keep_busy(Reply(1, 1), 40 * count, at_once=8 * count)
            rates.append(40 * count / (time.monotonic() - began))
    report.table("Runs a second", "One worker", "Four workers", "Ratio", "Target")
    title = "A model that takes 1 s, `--concurrency 4`"
    report.judged(title, [rates[0]], [rates[1]], value=rates[1] / rates[0], least=3.6)


async def paced_runs(report, options):
    heads = ("Tokens/s of a run", "Token to viewer, p99 (ms)", "Worker", "Edge", "nats-server")
    report.table("Paced runs, and the cores that they use", *heads)
    async with runwire(AGENTS[0], "--concurrency", 1000) as ours:
        for count in (50, 100, 125, 150, 200):

            async def staggered(number, count=count):
                await asyncio.sleep(4 * number / count)
                return (await ours.run(Reply(600, 0.02, kind="stamp")))[0]

            runs = asyncio.gather(*map(staggered, range(count)))
            await asyncio.sleep(5)
            began = time.monotonic()
            async with ours.metered() as used:
                await asyncio.sleep(4.8)
            ended = time.monotonic()
            texts = (text for seen in await runs for text in seen.texts())
            made = [(at, float(stamp)) for at, event in texts for stamp in event["delta"].split()]
            delays = [(at - stamp) * 1e3 for at, stamp in made if began < stamp < ended]
            cores = ([seconds / (ended - began)] for seconds in used.values())
            pace = len(delays) / count / (ended - began)
            report.row(str(count), [pace], [percentile(delays, 0.99)], *cores)


async def writes(report, options):
    kinds = ("events", "checkpoints", "threads")
    loads = {
        "A minimal turn": (Reply(), "bench"),
        "500 tokens at 50 tokens/s": (Reply(500, 0.02), "bench"),
        "The demo": ("Event logs", "demo"),
    }
    report.table("Writes (KB stored)", *(f"`runwire_{kind}`" for kind in kinds))
    async with runwire() as ours, broker(ours.stack) as nats:

        async def states():
            return [(await nats.jetstream().stream_info(f"runwire_{k}")).state for k in kinds]

        for title, load in loads.items():
            before = await states()
            await ours.run(*load)
            cells = (
                f"{new.messages - old.messages} ({(new.bytes - old.bytes) / 1e3:.1f})"
                for old, new in zip(before, await states(), strict=True)
            )
            report.row(title, *cells)


async def one_stream(report, options):
    """A real batch of tokens, written by compare-and-swap to 500 subjects as fast as it goes."""
    rates, costs, total = [], [], 50_000
    async with runwire() as ours, broker(ours.stack) as nats:
        start = await last_sequence(nats, "events")
        await ours.run(Reply(20, 0.02))
        batch = (await read_after(nats, "events", start))[4]
        kept = "".join(f"{k}: {v}\r\n" for k, v in batch.headers.items() if k[:5] != "Nats-")
        reader, writer = await asyncio.open_connection("127.0.0.1", ours.stack.nats.port)
        writer.write(b'CONNECT {"verbose": false, "headers": true}\r\n')
        writer.write(b"SUB acks 1\r\nSUB runwire.live.> 2\r\n")

        async def discard():
            while await reader.read(1 << 20):
                pass

        reading = asyncio.create_task(discard())
        for _ in range(options.rounds):
            last, frames = await last_sequence(nats, "events"), []
            for number in range(total):
                after = last + number - 499 if number >= 500 else 0
                head = f"NATS/1.0\r\n{kept}Nats-Expected-Last-Subject-Sequence: {after}\r\n\r\n"
                line = f"HPUB runwire.events.a.{last}.{number % 500} acks {len(head)}"
                frames.append(
                    f"{line} {len(head) + len(batch.data)}\r\n{head}".encode() + batch.data
                )

            async def stored(wanted=last + total):
                return await last_sequence(nats, "events") == wanted

            began, used = time.monotonic(), cpu(ours.stack.nats)
            writer.write(b"PONG\r\n" + b"\r\n".join(frames) + b"\r\n")
            await eventually(stored)
            rates.append(total / (time.monotonic() - began))
            costs.append((cpu(ours.stack.nats) - used) * 1e6 / total)
        reading.cancel()
        writer.close()
    report.table("One stream", "Writes a second", "CPU per write (µs)", "Bytes per write")
    report.row("Flat out", rates, costs, str(len(frames[-1])))


async def shards(report, options):
    """Batches of tokens, by compare-and-swap from 200 writers, on a cluster of three nodes."""
    heads = ("Writes a second", "CPU per write, all nodes (µs)", "Leaders on each node")
    report.table("Replicas and shards", *heads)
    for replicas, count in ((1, 1), (1, 6), (3, 1), (3, 6)):
        with tempfile.TemporaryDirectory() as folder:
            async with Stack(Path(folder), RUNWIRE_SHARDS=str(count)) as stack:
                nodes = await start_cluster(stack, edges=1, workers=0, replicas=replicas)
                bus = Bus(
                    BusSettings(nats=stack.env["RUNWIRE_NATS"], replicas=replicas, shards=count),
                    "bench",
                )
                await bus.open()
                await spread_leaders(bus)
                began, used = time.monotonic(), sum(map(cpu, nodes.values()))
                await asyncio.gather(*(write_batches(bus, number, 150) for number in range(200)))
                rate = 30_000 / (time.monotonic() - began)
                cost = (sum(map(cpu, nodes.values())) - used) * 1e6 / 30_000
                infos = [
                    await bus.api(f"STREAM.INFO.runwire_{kind}") for kind in bus.shards["events"]
                ]
                await bus.close()
        leaders = [info["cluster"]["leader"] for info in infos]
        spread = ", ".join(str(leaders.count(name)) for name in nodes)
        report.row(f"{replicas} and {count}", [rate], [cost], spread)


async def write_batches(bus, number, count):
    journal, last = bus.journal("events", "bench", f"t{number}", "run"), 0
    for _ in range(count):
        last = await journal.append(b"x" * 250, last, {"Padding": "x" * 300})

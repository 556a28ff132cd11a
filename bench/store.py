"""Searches of LangGraph's store."""

import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np
from deepagents.backends import StoreBackend

from bench.figures import median
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire_worker.persistence.store.store import JetStreamStore
from tests.support.processes import Nats

DIMS = 1536
SEARCHES = {"newest": {}, "filtered": {"filter": {"n": {"$lt": 5}}}, "by meaning": {"query": "q"}}


def embed(texts):
    return np.random.default_rng(len(texts[0])).random((len(texts), DIMS)).tolist()


async def fill(store, space, count, index=None):
    for start in range(0, count, 50):
        values = (
            (f"/{n}", {"n": n, "content": "text " * 20, "encoding": "utf-8"})
            for n in range(start, start + 50)
        )
        await asyncio.gather(*(store.aput(space, key, value, index) for key, value in values))


async def timed(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1e3


async def measure(report, options):
    with tempfile.TemporaryDirectory() as folder:
        server = await Nats(Path(folder)).ready()
        bus = Bus(BusSettings(nats=server.url), "bench")
        await bus.open()
        store = JetStreamStore(bus).configured({"dims": DIMS, "embed": embed}, None)
        await fill(store, ("mine",), 10_000)
        report.table("Search of 10,000 items, after a write (ms)", "Measured", "Judged", "Target")
        report.row("A worker's first", [await timed(store.asearch(("mine",), query="q"))], "", "")
        for others in (0, 50_000):
            await fill(store, ("others",), others, index=False)
            for name, asked in SEARCHES.items():
                times = []
                for number in range(4 * options.rounds):
                    await store.aput(("mine",), f"/{number}", {"n": number})
                    times.append(await timed(store.asearch(("mine",), **asked)))
                report.judged(
                    f"{name}, beside {others:,} others", times, value=median(times), most=50
                )
        for count in (2000, 8000):
            await fill(store, (str(count),), count, index=False)
            backend = StoreBackend(store=store, namespace=lambda _, count=count: (str(count),))
            times = [await timed(backend.als("/")) for _ in range(options.rounds)]
            report.row(f"`StoreBackend` lists {count:,} files", times, "", "")
        await bus.close()
        server.kill()

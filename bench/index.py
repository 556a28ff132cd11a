"""Pages of the index at two sizes, its rebuild, and what it adds to a turn."""

import asyncio
import json
import random
import tempfile
import time
from pathlib import Path

from bench.figures import median, samples
from bench.reply import Reply
from bench.seed_store import broker, last_sequence
from bench.servers import AGENTS, cpu, megabytes, runwire
from tests.support.processes import eventually
from tests.support.stack import Stack

PAGE = 20
PAGES = {
    "Newest": "",
    "By owner": "",
    "By status": "status=error",
    "By a rare word": "q=zebra",
    "By two common words": "q=plan+trip",
    "By metadata": "metadata.team=t3",
    "By a word, last updated first": "q=plan&sort=updated",
}
WORDS = ["plan", "trip", "budget", "report", "mail", "code", "review", "draft", "fix", "notes"]


def frame(number, count, chance):
    """A whole thread in one record. Its owner, its error or its rare word has 25 threads in all."""
    rare = number % (count // 25)
    title = " ".join([*chance.sample(WORDS, 4), f"n{number}", *(["zebra"] * (rare == 1))])
    key, at, status = f"{number:012x}", time.time(), "error" if rare == 2 else "success"
    record = {
        "type": "accepted",
        "key": key,
        "request": {"messages": [{"id": "m", "role": "user", "content": title}]},
        "identity": {"sub": "key:ann" if rare == 3 else f"user{number % 5000}"},
        "thread_metadata": {"team": f"t{number % 10}"},
    }
    headers = {"Format": 1, "After": 0, "Write": key, "Agent": "bench", "Thread": f"t{number}"}
    headers["Summary"] = f"{key} {status} {at} 0 0"
    head = "".join(["NATS/1.0\r\n", *(f"Runwire-{k}: {v}\r\n" for k, v in headers.items()), "\r\n"])
    body = json.dumps(record)
    return (
        f"HPUB runwire.threads.bench.t{number} {len(head)} {len(head + body)}\r\n{head}{body}\r\n"
    )


async def fill(stack, count):
    chance = random.Random(1)
    async with broker(stack) as nats:
        _, writer = await asyncio.open_connection("127.0.0.1", stack.nats.port)
        writer.write(b'CONNECT {"verbose": false, "headers": true}\r\n')
        for start in range(0, count, 1000):
            frames = (frame(number, count, chance) for number in range(start, start + 1000))
            writer.write("".join(["PONG\r\n", *frames]).encode())

            async def stored(wanted=start + 1000):
                return await last_sequence(nats, "threads") == wanted

            await eventually(stored)
        writer.close()


async def page(stack, title):
    """Milliseconds, or None while the index is being built."""
    key, began = "ann-key" if title == "By owner" else "admin-key", time.monotonic()
    url = f"{stack.edges[-1].url}/agents/bench/threads?limit={PAGE}&{PAGES[title]}"
    response = await stack.request("GET", url, {"X-API-Key": key})
    assert response.status == 503 or len(response.body["threads"]) == PAGE, title
    return (time.monotonic() - began) * 1e3 if response.status == 200 else None


async def longest_wait(stack, work):
    """The longest that the edge takes to answer a health check while some work goes on."""
    task, waits = asyncio.ensure_future(work), []
    while not task.done():
        began = time.monotonic()
        await stack.request("GET", stack.edges[-1].url + "/healthz")
        waits.append((time.monotonic() - began) * 1e3)
        await asyncio.sleep(0.002)
    await task
    return max(waits)


async def at_size(count, rounds, found):
    with tempfile.TemporaryDirectory() as name:
        async with Stack(folder := Path(name)) as stack:
            await stack.start(edges=0, workers=0)
            (await stack.add_worker(AGENTS[0])).kill()
            await fill(stack, count)
            flags = ("--api-keys", "ann:ann-key,admin:admin-key:admin", "--max-rate", 0)
            edge = await stack.add_edge(*flags, "--index-dir", folder / "index")
            began = time.monotonic()
            await eventually(lambda: page(stack, "Newest"), 1200)
            found["Rebuild (s)"][count] = [time.monotonic() - began]
            size = sum(file.stat().st_size for file in (folder / "index").iterdir())
            found["On disk (MB)"][count] = [size / 1e6]

            async def all_pages():
                for title in [*PAGES] * 4 * rounds:
                    found[title][count].append(await page(stack, title))

            await all_pages()
            found["The edge's memory (MB)"][count] = [megabytes(edge)]
            found["Longest wait of another request (ms)"][count] = [
                await longest_wait(stack, all_pages())
            ]
            await asyncio.sleep(60)
            found["Each once, after an idle minute"][count] = [await page(stack, t) for t in PAGES]


async def pages(report, options):
    found, sizes = samples(), (1000, 1_000_000)
    for count in sizes:
        await at_size(count, options.rounds, found)
    report.table("A page of the index (ms)", *(f"{n:,} threads" for n in sizes), "Ratio", "Target")
    for title, by_size in found.items():
        small, large = by_size.values()
        if title.startswith("Longest"):
            report.judged(title, small, large, value=large[0], most=20)
        elif title.endswith(")"):
            report.row(title, small, large, [median(large) / median(small)], "")
        else:
            report.judged(title, small, large, value=median(large) / median(small), most=2)


async def cost(report, options):
    """An edge that serves nothing does only what its index needs, and its idle work."""
    async with runwire() as ours:
        further, shares = await ours.stack.add_edge(), []
        for _ in range(options.rounds):
            before = cpu(further)
            async with ours.metered() as used:
                await ours.keep_busy(Reply(), 400, at_once=4)
            await ours.stack.request("GET", f"{further.url}/agents/bench/threads?limit=1")
            shares.append((cpu(further) - before) / used.total())
    report.table("The index", "Measured", "Judged", "Target")
    percent = [100 * share for share in shares]
    report.judged(
        "An edge's index, in % of a minimal turn's CPU", percent, value=median(percent), most=5
    )

"""How quickly the console answers on a long thread, and beside a long list. It needs Chromium."""

import tempfile
import time
from pathlib import Path

from playwright.async_api import expect

from bench.figures import median
from bench.index import fill
from bench.servers import AGENTS
from tests.browser.console import Console
from tests.support.browser import chromium
from tests.support.processes import eventually
from tests.support.stack import Stack

MESSAGES, THREADS = 1000, 100_000
REPLY = "A **reply** with a list:\n\n- one\n- two\n\n```python\nprint(1)\n```"
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def history():
    pair = [("user", "A question?"), ("assistant", REPLY)]
    said = [*pair * (MESSAGES // 2 - 1), pair[0]]
    return [{"id": f"m{n}", "role": role, "content": text} for n, (role, text) in enumerate(said)]


async def timed(found, title, page, *steps):
    """Milliseconds until the steps are done and the page has drawn a frame."""
    began = time.perf_counter()
    for step in steps:
        await step
    await page.evaluate(NEXT_FRAME)
    found.setdefault(title, []).append((time.perf_counter() - began) * 1e3)


async def one_round(stack, thread, page, found):
    tab = Console(page, stack)
    last = tab.replies.last.filter(has_text="ok")
    await timed(found, "Open the thread", page, tab.open(thread), last.wait_for())
    await tab.composer.focus()
    for key in "hello":
        await timed(found, "Type a key in it", page, page.keyboard.press(key))
    earlier = page.get_by_role("button", name="Show earlier messages")
    await timed(found, "Show 200 earlier messages", page, earlier.click())
    await expect(tab.asked).to_have_count(150)
    full = tab.threads.nth(29)
    await timed(found, "Open the list", page, tab.open(agent="bench"), full.wait_for())
    search, gone = page.get_by_label("Search threads"), tab.threads.nth(25)
    await timed(found, "Search it", page, search.fill("zebra"), gone.wait_for(state="detached"))
    await expect(tab.threads).to_have_count(25)


async def measure(report, options):
    found = {}
    with tempfile.TemporaryDirectory() as name:
        async with Stack(Path(name)) as stack, chromium() as browser:
            await stack.start(edges=0, workers=0)
            (await stack.add_worker(AGENTS[0])).kill()
            await fill(stack, THREADS)
            await stack.start()

            async def is_indexed():
                return (await stack.request("GET", stack.edges[0].url + "/inbox")).status == 200

            await eventually(is_indexed, 600)
            thread = stack.thread()
            await thread.run(messages=history())
            assert len((await thread.get())["messages"]) == MESSAGES
            for _ in range(options.rounds):
                page = await browser.new_page()
                await one_round(stack, thread, page, found)
                await page.close()
    sizes = f"The console, with {MESSAGES:,} messages and {THREADS:,} threads (ms)"
    report.table(sizes, "Measured", "Judged", "Target")
    for title, times in found.items():
        report.judged(title, times, value=median(times), most=100 if "key" in title else 1500)

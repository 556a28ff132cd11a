"""The picture of the console in the README: python -m tests.browser.screenshot FILE."""

import asyncio
import sys
import tempfile
from pathlib import Path

from playwright.async_api import expect

from runwire_worker.loading.targets import DEMO
from tests.support.browser import chromium
from tests.support.stack import Stack


async def main(file):
    with tempfile.TemporaryDirectory() as folder:
        async with Stack(Path(folder)) as stack, chromium() as browser:
            await stack.start(workers=0)
            await asyncio.gather(stack.add_worker(DEMO), stack.add_worker(DEMO))
            earlier = stack.thread("researcher")
            await earlier.abort(await earlier.submit("Is a message queue worth it?"))
            page = await browser.new_page(viewport={"width": 1400, "height": 1080})
            await page.goto(stack.edges[0].url)
            await page.get_by_role("button", name="event log").click()
            await expect(page.get_by_role("button", name="Approve")).to_be_enabled()
            await expect(page.locator(".threads li").first).to_contain_text("Needs you")
            await page.screenshot(path=file)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

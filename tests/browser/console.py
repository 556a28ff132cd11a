"""The console as a user finds its parts."""

import os
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.async_api import expect


class Console:
    def __init__(self, page, stack):
        self.page, self.stack = page, stack
        self.chat = page.get_by_role("region", name="Messages")
        self.composer = page.get_by_label("Message", exact=True)
        self.threads = page.locator(".threads li")
        self.replies = self.chat.locator(".reply > .markdown")
        self.asked = self.chat.locator(".user > p")
        self.interrupts = self.chat.locator(".interrupt:visible")
        self.spans = page.get_by_role("list", name="Waterfall").get_by_role("listitem")

    async def open(self, thread=None, **place):
        place |= {"agent": thread.agent, "thread": thread.id} if thread else {}
        await self.page.goto(f"{self.stack.edges[0].url}/#{urlencode(place)}")
        return self

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def call(self, name):
        return self.chat.locator(".call", has=self.page.locator(".name").get_by_text(name))

    async def send(self, text):
        """Gives the thread."""
        await self.composer.fill(text)
        await self.composer.press("Enter")
        return await self.thread()

    async def thread(self):
        await self.page.wait_for_url("**/*thread=*")
        place = parse_qs(urlsplit(self.page.url).fragment)
        return self.stack.thread(place["agent"][0], place["thread"][0])

    async def idle(self):
        await expect(self.button("Stop")).to_be_hidden()

    async def picture(self, name):
        await picture(self.page, name)


async def picture(page, name):
    """With SCREENSHOTS=folder, the tests leave pictures to look at."""
    if folder := os.getenv("SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")

"""The console as a user finds its parts."""

import os
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.async_api import expect

from tests.support.access import token_for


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

    async def sign_in(self, name, *, remember=False, **claims):
        await self.page.get_by_label("JWT or API key").fill(token_for(name, **claims))
        await self.page.get_by_label("Remember it").set_checked(remember)
        await self.button("Continue").click()
        return self

    async def attach(self, name, content=b"hi"):
        file = {"name": name, "mimeType": "text/plain", "buffer": content}
        await self.page.locator("input[type=file]").set_input_files(file)
        await expect(self.button(f"Remove {name}")).to_be_visible()

    async def idle(self):
        await expect(self.button("Stop")).to_be_hidden()

    async def picture(self, name):
        await picture(self.page, name)


async def picture(page, name):
    """With SCREENSHOTS=folder, the tests leave pictures to look at: as is, and a dark phone's."""
    if folder := os.getenv("SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")
        size = page.viewport_size
        await page.emulate_media(color_scheme="dark")
        await page.set_viewport_size({"width": 390, "height": 720})
        await page.screenshot(path=f"{folder}/{name}-phone.png")
        await page.emulate_media(color_scheme="null")
        await page.set_viewport_size(size)

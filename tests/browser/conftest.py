import re

import pytest

from tests.browser.console import Console
from tests.support.browser import chromium


@pytest.fixture(scope="session")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def tabs(browser):
    """A browser window. No script in it may fail, and nothing leaves this machine."""
    window = await browser.new_context()
    window.failures, window.outside = [], []

    async def refuse(route):
        window.outside.append(route.request.url)
        await route.abort()

    def note_violation(message):
        if re.search(
            "Content Security Policy|TrustedHTML|TrustedScript|Subscriber error", message.text
        ):
            window.failures.append(message.text)

    window.on("console", note_violation)
    window.on("weberror", lambda failure: window.failures.append(failure.error))
    await window.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
    yield window
    await window.close()
    assert window.failures == []


@pytest.fixture
def console(tabs):
    """Opens the console of a stack in a new tab."""

    async def open(stack, **place):
        return await Console(await tabs.new_page(), stack).open(**place)

    yield open
    assert tabs.outside == []

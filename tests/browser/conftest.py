import pytest

from tests.harness.browser import chromium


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

    window.on("weberror", lambda failure: window.failures.append(failure.error))
    await window.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
    yield window
    await window.close()
    assert window.failures == []

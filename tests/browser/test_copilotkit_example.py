"""The example app, as built by Vite, in Chromium."""

import sys

import pytest
from playwright.async_api import expect

from tests.harness.processes import ROOT, Process, eventually, free_port
from tests.harness.script import call, gate, script
from tests.harness.stack import Stack


@pytest.fixture(scope="module")
async def site(tmp_path_factory, node):
    folder, port = tmp_path_factory.mktemp("example"), free_port()
    async with Stack(folder, node) as stack:
        stack.site = f"http://127.0.0.1:{port}"
        await stack.start(agents=["front"], edge=["--cors-origins", stack.site])
        env = {"VITE_RUNWIRE_URL": stack.edges[0].url, "VITE_RUNWIRE_AGENT": "front"}
        command = ["npm", "run", "build", "--", "--outDir", folder / "site"]
        build = Process(folder, command, env, ROOT / "examples/copilotkit")
        assert await build.exited(150) == 0, build.output
        serve = [sys.executable, "-um", "http.server", port, "-b", "127.0.0.1"]
        await stack.keep(Process(folder, serve, cwd=folder / "site")).says("Serving")
        yield stack


@pytest.fixture
def thread(site):
    return site.thread("front")


@pytest.fixture
async def page(site, thread, tabs):
    page = await tabs.new_page()
    async with page.expect_response("**/connect"):
        await page.goto(f"{site.site}/?thread={thread.id}")
    return page


async def send(page, text):
    await page.get_by_test_id("copilot-chat-textarea").fill(text)
    await page.get_by_test_id("copilot-send-button").click()


def replies(page):
    return page.get_by_test_id("copilot-assistant-message")


async def test_chat_reload_in_mid_sentence_and_stop(page, thread):
    await send(page, script(["Half ", gate("a"), "whole.", call("wait", gate="b")]))
    await expect(replies(page)).to_contain_text(["Half"])
    await page.reload()
    await expect(replies(page)).to_contain_text(["Half"])
    thread.ledger.open("a")
    await expect(replies(page)).to_contain_text(["Half whole."])
    await thread.at_gate("b")
    await page.get_by_test_id("copilot-send-button").click()
    await eventually(lambda: thread.ledger.read("cancelled"))


@pytest.mark.parametrize(("button", "sent"), [("Approve", ["a"]), ("Reject", [])])
async def test_an_approval_survives_a_reload(page, thread, button, sent):
    await send(page, script(call("send", to="a"), "Finished."))
    await expect(page.get_by_role("button", name=button)).to_be_visible()
    await page.reload()
    await page.get_by_role("button", name=button).click()
    await expect(replies(page).last).to_contain_text("Finished.")
    assert [entry["to"] for entry in thread.ledger.read("send")] == sent


async def test_frontend_tools_and_context(page, thread):
    turns = call("set_title", title="Tides"), call("choose", options=["Ebb", "Flood"]), "Finished."
    await send(page, script(*turns))
    await expect(page.get_by_role("heading", level=1)).to_have_text("Tides")
    await page.get_by_role("button", name="Flood", exact=True).click()
    await expect(replies(page).last).to_contain_text("Finished.")
    assert thread.model_saw()[-1] == "Flood"
    assert "Tides" in thread.ledger.read("model")[-1]["system"]


async def test_shared_state_goes_both_ways(page, thread):
    theirs = {"content": "Theirs", "status": "pending"}
    await send(page, script(call("write_todos", todos=[theirs]), "Finished."))
    await expect(replies(page).last).to_contain_text("Finished.")
    await page.get_by_label("New todo").fill("Mine")
    await page.keyboard.press("Enter")
    await send(page, script("Noted."))
    await expect(replies(page).last).to_contain_text("Noted.")
    await page.reload()
    await expect(page.locator("aside li")).to_have_text(["Theirs", "Mine"])

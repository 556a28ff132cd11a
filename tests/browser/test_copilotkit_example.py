"""The example app, as built by Vite, in Chromium."""

import sys

import pytest
from playwright.async_api import expect

from tests.browser.console import picture
from tests.support.processes import ROOT, Process, eventually, free_port
from tests.support.script import call, gate, script
from tests.support.stack import Stack


@pytest.fixture(scope="module")
async def site(tmp_path_factory, node, fork_server):
    folder, port = tmp_path_factory.mktemp("example"), free_port()
    async with Stack(folder, node, fork_server) as stack:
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
    await expect(page.get_by_label("New todo")).to_be_enabled()
    return page


async def send(page, text):
    await page.get_by_test_id("copilot-chat-textarea").fill(text)
    await page.get_by_test_id("copilot-send-button").click()


def replies(page):
    return page.get_by_test_id("copilot-assistant-message")


def notice(page, text):
    return expect(page.get_by_role("alert").filter(has_text=text))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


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
    await notice(page, "The run was stopped").to_be_visible()
    await page.reload()
    await notice(page, "The run was stopped").to_be_visible()
    await expect(page.get_by_text("wait", exact=True).first).to_be_visible()


@pytest.mark.parametrize(("choice", "sent"), [("Approve", ["a"]), ("Reject", [])])
async def test_an_approval_survives_a_reload(page, thread, choice, sent):
    await send(page, script(call("send", to="a"), "Finished."))
    await expect(button(page, choice)).to_be_visible()
    await page.reload()
    await expect(page.locator(".call summary span")).to_have_text("Waits for you")
    await button(page, choice).click()
    await expect(replies(page).last).to_contain_text("Finished.")
    await expect(page.locator(".call summary span")).to_have_text("Done" if sent else "Rejected")
    assert [entry["to"] for entry in thread.ledger.read("send")] == sent


async def test_frontend_tools_and_context(page, thread):
    turns = call("set_title", title="Tides"), call("choose", options=["Ebb", "Flood"]), "Finished."
    await send(page, script(*turns))
    await expect(page.get_by_role("heading", level=1)).to_have_text("Tides")
    await page.get_by_role("button", name="Flood", exact=True).click()
    await expect(replies(page).last).to_contain_text("Finished.")
    assert thread.model_saw()[-1] == "Flood"
    assert "Tides" in thread.ledger.read("model")[-1]["system"]
    await page.reload()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Tides")


async def test_shared_state_goes_both_ways(page, thread):
    theirs = {"content": "Theirs", "status": "pending"}
    await send(page, script(call("write_todos", todos=[theirs]), "Finished."))
    await expect(replies(page).last).to_contain_text("Finished.")
    await page.get_by_label("New todo").fill("Mine")
    await page.keyboard.press("Enter")
    await expect(page.locator("aside li").last).to_contain_text("not saved")
    await send(page, script("Noted."))
    await expect(replies(page).last).to_contain_text("Noted.")
    await page.reload()
    await expect(page.locator("aside li")).to_have_text(["Theirs", "Mine"])


async def test_a_failure_is_shown_and_can_be_retried(page):
    await send(page, script(["Half ", {"fail_once": "x"}, "whole."]))
    await notice(page, "The run failed").to_be_visible()
    await page.reload()
    await button(page, "Retry").click()
    await expect(replies(page).last).to_contain_text("Half whole.")
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_it_rejoins_after_the_edge_was_away(site, page, thread):
    await send(page, script(["Half ", gate("a"), "whole."]))
    await expect(replies(page)).to_contain_text(["Half"])
    site.edges[0].kill()
    await notice(page, "cannot be reached").to_be_visible()
    thread.ledger.open("a")
    site.edges[0].start()
    await expect(replies(page)).to_have_text(["Half whole."])
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_message_in_an_outage_during_a_run_is_kept(site, page, thread):
    await send(page, script(["Half ", gate("a"), "whole."]))
    await expect(replies(page)).to_contain_text(["Half"])
    site.edges[0].kill()
    await notice(page, "cannot be reached").to_be_visible()
    await send(page, "typed meanwhile")
    site.edges[0].start()
    thread.ledger.open("a")
    await expect(replies(page)).to_have_text(["Half whole."])
    await page.reload()
    await notice(page, "typed meanwhile").to_be_visible()
    await picture(page, "example-unsent")
    await button(page, "Send again").click()
    await expect(replies(page)).to_have_text(["Half whole.", "ok"])
    await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_message_and_an_answer_that_do_not_arrive(page, thread):
    await page.route("**/run", lambda route: route.abort(), times=1)
    await send(page, script(call("send", to="a"), "Finished."))
    await button(page, "Send again").click()
    await expect(page.get_by_test_id("copilot-chat-textarea")).to_be_disabled()
    await page.route("**/run", lambda route: route.abort(), times=1)
    await button(page, "Approve").click()
    await notice(page, "Your answer was not taken").to_be_visible()
    await button(page, "Approve").click()
    await expect(replies(page).last).to_contain_text("Finished.")
    assert len(thread.ledger.read("send")) == 1


async def test_a_question_and_two_approvals(page, thread):
    both = [call("send", to="a"), call("send", to="b")]
    await send(page, script(call("ask", questions=["Which city?"]), both, "Finished."))
    await page.get_by_label("Answer").fill("Rome")
    await button(page, "Send answer").click()
    await button(page, "Reject").first.click()
    await expect(page.locator(".card:not(.call)").first).to_contain_text("Rejected")
    await picture(page, "example")
    await button(page, "Approve").click()
    await expect(replies(page).last).to_contain_text("Finished.")
    assert thread.ledger.read("answered")[0]["answers"] == ["Rome"]
    assert [entry["to"] for entry in thread.ledger.read("send")] == ["b"]


@pytest.mark.parametrize("earlier", [0, 1])
async def test_a_reload_shows_a_queued_run_and_can_stop_it(site, page, thread, earlier):
    for _ in range(earlier):
        await thread.run("before")
    site.workers[-1].kill()
    run_id = await thread.submit("still waiting")
    await page.reload()
    await expect(page.get_by_text("still waiting")).to_be_visible()
    await page.get_by_test_id("copilot-send-button").click()

    async def is_stopped():
        return await thread.status(run_id) == "cancelled"

    await eventually(is_stopped)
    await site.add_worker(*site.targets("front"))


async def test_a_phone_an_empty_thread_id_and_a_missing_agent(site, page):
    await page.set_viewport_size({"width": 390, "height": 800})
    await page.goto(f"{site.site}/?thread=")
    await send(page, "hello")
    await expect(replies(page)).to_have_text(["ok"])
    assert (await page.get_by_test_id("copilot-chat-textarea").bounding_box())["width"] > 200
    await picture(page, "example-phone")
    await page.route("**/agents", lambda route: route.fulfill(json={"agents": [{"name": "other"}]}))
    await page.reload()
    await notice(page, 'no agent "front". It has: other').to_be_visible()


async def test_a_refused_answer_says_why_and_a_question_can_be_dismissed(page):
    await send(page, script(call("ask_age"), call("ask_age")))
    await page.get_by_label("Answer").fill('{"years": "many"}')
    await button(page, "Send answer").click()
    await notice(page, "does not fit").to_be_visible()
    await page.get_by_label("Answer").fill('{"years": 7}')
    async with page.expect_response("**/run"):
        await button(page, "Send answer").click()
    await expect(page.get_by_role("alert")).to_have_count(0)
    await button(page, "Dismiss").click()
    await expect(page.get_by_test_id("copilot-chat-textarea")).to_be_enabled()
    await notice(page, "The run was stopped").to_be_visible()

"""The console shows what really happened, and is a place to get through a day's threads."""

import re
import time

from playwright.async_api import expect

from tests.support.access import SECRET
from tests.support.script import answer, call, gate, script, task


async def test_a_call_shows_what_became_of_it(quick, console):
    thread = (await quick.start()).thread()
    client = thread.tab()
    for payload in (
        {"approved": True, "editedArgs": {"to": "bob"}},
        {"approved": False},
        {"type": "respond", "message": "I did it myself"},
    ):
        asked = await client.run(script(call("send", to="ann")))
        await client.run(resume=[answer(asked.interrupts[0], payload)])
    await client.run(script(task(call("explode")))).settled()
    await client.run("and on")
    tab = await console(quick, thread=thread)
    edited, rejected, answered = (tab.call("send").nth(n).locator("summary") for n in range(3))
    await expect(edited).to_contain_text(["bob"])
    await expect(edited).to_contain_text("Edited")
    await expect(rejected).to_contain_text("Rejected")
    await expect(answered).to_contain_text("Answered")
    await expect(tab.call("explode")).to_contain_text("Failed")
    await expect(tab.chat.locator(".subagent > summary")).to_contain_text("Failed")
    await expect(tab.chat.get_by_text("The run failed")).to_be_visible()
    await expect(tab.button("Retry")).to_have_count(0)
    await tab.picture("truth")


async def test_retry_feedback_and_text_as_written(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send(script([{"fail_once": "x"}, "3~5天 或 7~9天 ~~no~~"]))
    await tab.button("Retry").click()
    await expect(tab.replies).to_have_text(["3~5天 或 7~9天 no"])
    await expect(tab.chat.locator("del")).to_have_text(["no"])
    await tab.button("Good answer").click()
    await expect(tab.button("Good answer")).to_have_attribute("aria-pressed", "true")
    assert (await thread.get())["runs"][-1]["feedback"]["score"] == 1


async def test_an_attachment_and_a_queued_message_in_another_tab(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send(script(call("wait", gate="g")))
    await thread.at_gate("g")
    await tab.attach("notes.txt")
    await tab.send("read this")
    other = await console(quick, thread=thread)
    await expect(other.asked.last).to_have_text("read this")
    thread.ledger.open("g")
    await expect(other.replies).to_have_count(2)
    assert (await thread.get())["messages"][-2]["content"][1]["source"]["value"] == "aGk="


async def test_the_inbox_search_rename_and_copy(quick, console):
    await quick.start(agents=("deep", "front"))
    waiting = [quick.thread(agent) for agent in ("deep", "front")]
    for thread in waiting:
        await thread.run(script(call("send", to=thread.agent)))
    await quick.thread().run("a trip to Rome")
    tab = await console(quick)
    await tab.link("Inbox 2").click()
    await expect(tab.button("Approve")).to_have_count(2)
    await tab.picture("inbox")
    await tab.button("Approve").last.click()
    await expect(tab.link("Inbox 1")).to_be_visible()
    await tab.page.get_by_label("Status").select_option("Needs you")
    await expect(tab.threads).to_have_count(1)
    await tab.page.get_by_label("Status").select_option("Any status")
    await tab.page.get_by_label("Search threads").fill("rome")
    await expect(tab.threads.locator(".title")).to_have_text(["a trip to Rome"])
    await tab.threads.get_by_role("link").click()
    await tab.button("Rename thread").click()
    await tab.page.get_by_label("Title").fill("Rome in May")
    await tab.button("Rename").click()
    await expect(tab.page.get_by_role("heading", level=1)).to_have_text("Rome in May")
    await tab.button("Copy thread").click()
    await expect(tab.threads).to_have_count(2)
    await expect(tab.asked).to_have_text(["a trip to Rome"])
    assert [len(thread.ledger.read("send")) for thread in waiting] == [0, 1]


async def test_signing_out_reaches_every_tab_and_takes_the_drafts(quick, console):
    quick.env["RUNWIRE_JWT_SECRET"] = SECRET
    await quick.start()
    one, other = await console(quick), await console(quick)
    for tab in (one, other):
        await tab.sign_in("ann")
    await other.composer.fill("ann's secret")
    await one.button("Forget my token").click()
    await other.sign_in("bob")
    await expect(other.composer).to_have_value("")


async def test_editing_there_and_back_and_the_title(quick, console):
    tab = await console(await quick.start())
    await tab.send("A  a")
    for before, text in (("A  a", None), ("A  a", "B"), ("B", "A  a")):
        await expect(tab.replies).to_have_text(["ok"])
        await tab.button("Edit").click()
        await expect(tab.page.get_by_label("Edited message")).to_have_value(before)
        await tab.page.get_by_label("Edited message").fill(text or before)
        await tab.button("Save and run").click()
        await expect(tab.asked).to_have_text([text or before])
        await expect(tab.page.get_by_role("heading", level=1)).to_have_text(text or before)
        await expect(tab.threads.locator(".title")).to_have_text([text or before])


async def test_eight_windows_share_the_browsers_connections(quick, console):
    await quick.start()
    threads = [quick.thread() for _ in range(8)]
    tabs = []
    for thread in threads:
        await thread.submit(script(["Half ", gate("g"), "whole."]))
        tabs.append(await console(quick, thread=thread))
        await expect(tabs[-1].replies).to_have_text(["Half"])
    for thread, tab in zip(threads, tabs, strict=True):
        thread.ledger.open("g")
        await expect(tab.replies).to_have_text(["Half whole."])
        await expect(tab.page.get_by_role("alert")).to_have_count(0)
    await tabs[0].send("more")
    await expect(tabs[0].replies).to_have_text(["Half whole.", "ok"])


async def test_a_lost_worker_and_a_lost_broker_are_said(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send(script(call("wait", gate="g")))
    await thread.at_gate("g")
    quick.workers[0].kill()
    await expect(tab.chat).to_contain_text("The worker of this run was lost")
    await quick.add_worker()
    await expect(tab.chat).to_contain_text("another took over")
    quick.nats.kill()
    await expect(tab.page.get_by_role("main")).to_contain_text("The edge cannot reach NATS")
    await quick.nats.restart()
    thread.ledger.open("g")
    await expect(tab.chat).to_contain_text("It outlived a lost worker")
    await expect(tab.page.get_by_role("alert")).to_have_count(0)


async def test_times_are_right_on_a_wrong_clock(quick, console, tabs):
    await tabs.clock.set_system_time(time.time() + 3 * 3600)
    tab = await console(await quick.start())
    await tab.send(script(call("wait", gate="g")))
    await expect(tab.call("wait").locator(".time")).to_have_text(re.compile(r"^[\d.]+ m?s$"))
    await expect(tab.threads.locator("time")).to_have_text(["just now"])

"""The console with a second tab, and with processes that die."""

import re

from playwright.async_api import expect

from tests.support.script import call, gate, script, tokens

RECONNECTING = "Reconnecting…"


async def test_two_tabs_follow_one_thread(quick, console):
    one = await console(await quick.start())
    thread = await one.send(
        script(["Shall I", gate("go"), " send?", call("send", to="a")], "Sent.")
    )
    await thread.at_gate("go")
    two = await console(quick, thread=thread)
    for tab in (one, two):
        await expect(tab.replies).to_have_text(["Shall I"])
    thread.ledger.open("go")
    await expect(one.interrupts).to_have_count(1)
    await two.button("Approve").click()
    await two.send("more")
    for tab in (one, two):
        await expect(tab.replies).to_have_text(["Shall I send?", "Sent.", "ok"])
        await expect(tab.interrupts).to_have_count(0)
    assert len(thread.ledger.read("send")) == 1


async def test_an_edge_restarts_in_mid_sentence(quick, console):
    tab = await console(await quick.start(edges=2))
    thread = await tab.send(script(["Before ", gate("go"), tokens(50, pause=0.01)]))
    await expect(tab.replies).to_have_text(["Before"])
    edge = quick.edges[0]
    edge.kill()
    await expect(tab.page.get_by_text(RECONNECTING)).to_be_visible()
    await tab.send("typed meanwhile")
    await expect(tab.page.locator(".banner.problem")).to_contain_text("cannot be reached")
    await expect(tab.composer).to_have_value("typed meanwhile")
    await tab.picture("reconnecting")
    thread.ledger.open("go")
    await (await thread.watch("/events?follow=false", edge=1))
    edge.start()
    await expect(tab.page.get_by_text(RECONNECTING)).to_be_hidden()
    await tab.button("Send").click()
    await expect(tab.replies).to_have_text(["Before " + " ".join(map(str, range(50))), "ok"])
    await expect(tab.asked).to_have_count(2)


async def test_a_worker_is_killed_in_mid_sentence(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send(script([{"think": "hm"}, "Half a", gate("go"), " sentence."]))
    await expect(tab.replies).to_have_text(["Half a"])
    quick.workers[0].kill()
    await expect(tab.chat).to_contain_text("No worker serves this agent now.")
    await expect(tab.page.get_by_text("No live worker")).to_be_visible()
    thread.ledger.open("go")
    await quick.add_worker()
    await expect(tab.replies).to_have_text(["Half a sentence."])
    await expect(tab.chat.locator(".reasoning")).to_have_count(1)
    await tab.link("Timeline").click()
    await expect(tab.spans.locator(".name")).to_have_text(
        ["Queue", "model", "No sign of a worker", "Takeover, attempt 2", "scripted"]
    )
    await expect(tab.page.locator(".facts")).to_contain_text(re.compile("Done.*Attempts2"))
    await tab.picture("takeover")


async def test_a_run_that_waits_for_a_worker_says_so_also_after_a_reload(quick, console):
    await quick.start()
    quick.workers[0].kill()
    tab = await console(quick)
    await tab.send("anyone?")
    await expect(tab.asked).to_have_text(["anyone?"])
    await tab.page.reload()
    await expect(tab.chat).to_contain_text("Waiting for a worker")
    await quick.add_worker()
    await expect(tab.replies).to_have_text(["ok"])


async def test_a_tab_out_of_view_gives_up_its_connection_and_catches_up(quick, console):
    thread = (await quick.start()).thread()
    await thread.run("one")
    tab = await console(quick)
    await tab.page.clock.install()
    await tab.open(thread)
    await expect(tab.replies).to_have_count(1)
    hide = """(hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    async with tab.page.expect_event("requestfailed", lambda request: "follow=true" in request.url):
        await tab.page.evaluate(hide, True)
        await tab.page.clock.fast_forward(11_000)
    await thread.run("two")
    await tab.page.evaluate(hide, False)
    await expect(tab.asked).to_have_text(["one", "two"])


async def test_five_tabs_that_joined_a_run_leave_a_connection_for_stop(quick, console):
    thread = (await quick.start()).thread()
    await thread.submit(script(call("progress", gate="never")))
    await thread.at_gate("never")
    for _ in range(5):
        tab = await console(quick, thread=thread)
        await expect(tab.call("progress")).to_contain_text("half")
    await tab.button("Stop").click()
    await expect(tab.call("progress")).to_have_text(re.compile(r"\d m?sStopped"))

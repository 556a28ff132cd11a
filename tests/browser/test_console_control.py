"""The console: approvals, questions, stop, edit, and the timeline."""

import re

from playwright.async_api import expect

from tests.support.script import call, gate, results, script, task


async def test_approve_edit_and_reject_each_action(quick, console):
    tab = await console(await quick.start())
    calls = [call("send", to=name) for name in "abc"] + [call("pay", amount=1)]
    thread = await tab.send(script(calls))
    await expect(tab.interrupts).to_have_count(4)
    one, two, three, pay = await tab.interrupts.all()
    await expect(pay.get_by_role("button")).to_have_text(["Approve", "Reject"])
    await tab.button("Approve", one).click()
    await tab.button("Edit", two).click()
    for text in ("{to:", '{"to": "edited"}'):
        await two.get_by_label("Arguments").fill(text)
        await tab.button("Approve with changes").click()
        await expect(two.get_by_role("alert")).to_have_count(int(text == "{to:"))
    await tab.button("Approve", three).click()
    await tab.button("Change", three).click()
    await tab.button("Reply instead", three).click()
    await tab.page.keyboard.type("I rang them\n")
    await tab.button("Reject", pay).click()
    await expect(tab.chat).to_contain_text("3 of 4 answered")
    await tab.picture("approvals")
    assert thread.ledger.read("send") == []
    await tab.page.keyboard.type("too dear\n")
    await expect(tab.replies).to_have_text(["ok"])
    assert sorted(entry["to"] for entry in thread.ledger.read("send")) == ["a", "edited"]
    told = "".join(results((await thread.get())["messages"]).values())
    assert "I rang them" in told and "too dear" in told and not thread.ledger.read("pay")
    await expect(tab.interrupts).to_have_count(0)


async def test_questions(quick, console):
    tab = await console(await quick.start())
    ask = call("ask", questions=["Name?", "Town?"])
    thread = await tab.send(script(ask, call("ask_age"), call("ask", questions=["More?"])))
    answer = tab.page.get_by_label("Answer")
    for question, text in (("Name?", "Ann"), ("Town?", "12")):
        await expect(tab.interrupts).to_contain_text(question)
        await expect(answer).to_have_value("")
        await answer.fill(text)
        await answer.press("Enter")
    await expect(tab.interrupts).to_contain_text("How old?")
    assert thread.ledger.read("answered")[0]["answers"] == ["Ann", "12"]
    await tab.page.get_by_label("As JSON").check()
    for text, problem in (("nine", "not JSON"), ('{"years": "x"}', "does not fit")):
        await answer.fill(text)
        await tab.button("Send answer").click()
        await expect(tab.interrupts.get_by_role("alert")).to_contain_text(problem)
        await expect(answer).to_have_value(text)
    await tab.picture("question")
    await tab.page.get_by_label("As JSON").uncheck()
    await tab.page.get_by_label("Years").fill("9")
    await tab.button("Send answer").click()
    await expect(tab.interrupts).to_contain_text("More?")
    await tab.button("Dismiss").click()
    await expect(tab.chat).to_contain_text("The run was stopped.")
    await expect(tab.interrupts).to_have_count(0)


async def test_stop_edit_and_regenerate(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send("first")
    await tab.send(script(["half", call("wait", gate="never")]))
    await thread.at_gate("never")
    await tab.send("queued")
    await expect(tab.chat).to_contain_text("1 more run queued")
    await tab.page.reload()
    await expect(tab.asked.last).to_have_text("queued")
    await tab.button("Stop").click()
    await expect(tab.call("wait")).to_contain_text("Stopped")
    await expect(tab.composer).to_have_value("queued")
    assert thread.ledger.read("cancelled")

    await tab.button("Edit").last.click()
    await tab.page.get_by_label("Edited message").fill(script("edited"))
    await tab.button("Save and run").click()
    await expect(tab.replies).to_have_text(["ok", "edited"])
    calls = len(thread.ledger.read("model"))
    await tab.button("Regenerate").first.click()
    await tab.button("Remove and run").click()
    await expect(tab.asked).to_have_text(["first"])
    await expect(tab.replies).to_have_text(["ok"])
    assert len(thread.ledger.read("model")) == calls + 1

    for text in ("second", "first"):
        await tab.button("Edit").click()
        await tab.page.get_by_label("Edited message").fill(text)
        await tab.button("Save and run").click()
        await expect(tab.asked).to_have_text([text])
    await tab.idle()
    assert thread.model_saw()[0] == "first"


async def test_the_timeline(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send("earlier")
    await tab.send(
        script([task(call("wait", gate="go")), call("echo", text="needle")], gate("end"))
    )
    await tab.link("Timeline").click()
    await expect(tab.spans.filter(has_text="wait")).to_contain_text("Running")
    thread.ledger.open("go")
    await thread.at_gate("end")
    await expect(tab.spans.last).to_have_text(re.compile("^modelRunning"))
    thread.ledger.open("end")
    run = (await thread.get("/runs"))["runs"][0]
    for _ in range(2):
        await expect(tab.page.locator(".facts")).to_contain_text("40 in, 8 out")
        await expect(tab.page.locator(".facts")).to_contain_text(run["traceId"])
        names = ["Queue", "scripted", "helper", "scripted", "wait", "scripted", "echo", "scripted"]
        await expect(tab.spans).to_have_count(len(names))
        shown = await tab.spans.locator(".name").all_inner_texts()
        assert shown in (names, [*names[:2], "echo", *names[2:6], "scripted"])
        await tab.page.reload()
    await expect(tab.spans.nth(1)).to_contain_text("10 in, 2 out")
    outer, inner = [
        await tab.spans.filter(has_text=n).locator(".bar").bounding_box()
        for n in ("helper", "wait")
    ]
    assert outer["x"] <= inner["x"] and 3 < inner["width"] <= outer["width"]

    events = tab.page.get_by_role("list", name="Raw events").get_by_role("listitem")
    stored = await (await thread.watch(f"/runs/{run['runId']}/events"))
    await expect(events).to_have_count(len(stored.events))
    await tab.picture("timeline")
    await tab.page.get_by_label("Filter events").fill("call_RESULT needle")
    await events.click()
    await expect(events).to_contain_text('"content": "needle"')
    await tab.page.get_by_label("Run", exact=True).select_option(index=1)
    await expect(tab.spans.locator(".name")).to_have_text(["Queue", "scripted"])


async def test_an_approval_shows_and_keeps_every_digit(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send(script([call("pay", amount=2**62 + 1), call("send", to="a")]))
    await expect(tab.interrupts.first).to_contain_text(str(2**62 + 1))
    await tab.button("Approve").first.click()
    await expect(tab.interrupts.last).to_be_focused()
    await tab.send("meanwhile")
    await expect(tab.chat.locator(".user:not(.pending)")).to_have_count(2)
    await tab.idle()
    await expect(tab.interrupts.get_by_role("alert")).to_have_count(0)
    await expect(tab.chat).to_contain_text("1 of 2 answered")
    await tab.button("Approve").click()
    await expect(tab.replies).to_have_text(["ok"])
    assert thread.ledger.read("pay")[0]["amount"] == 2**62 + 1

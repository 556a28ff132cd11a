"""The console: threads, messages, tools, subagents and the workspace."""

import re

from playwright.async_api import expect

from runwire_worker.loading.targets import DEMO
from tests.support.script import call, gate, script, task


async def test_a_newcomers_first_minute(quick, console):
    await quick.start(workers=0)
    tab = await console(quick)
    await expect(tab.page.get_by_role("heading", name="No agent yet")).to_be_visible()
    await quick.add_worker(DEMO, env={"RUNWIRE_DEMO_PACE": "0.002"})
    await expect(tab.page.get_by_text("1 live worker")).to_be_visible()
    await expect(tab.page.get_by_text("No threads yet.")).to_be_visible()
    await tab.picture("welcome")
    await tab.page.get_by_role("button", name="event log").click()
    await tab.button("Approve").click()
    await expect(tab.replies.last).to_contain_text("Pretended to publish")
    await expect(tab.threads).to_have_text([re.compile("event log.*Done")])


async def test_agents_threads_links_and_deleting(quick, console):
    await quick.start(workers=2, agents=("deep", "plain"))
    older = quick.thread(id="a/b #?&% ü")
    await older.run("older")
    await quick.thread().run(script(call("send", to="a")))
    tab = await console(quick)
    await expect(tab.page.get_by_text("2 live workers")).to_be_visible()
    await expect(tab.threads.locator(".status")).to_have_text(["Needs you", "Done"])
    await tab.threads.last.click()
    await expect(tab.asked).to_have_text(["older"])
    await tab.page.reload()
    await expect(tab.replies).to_have_text(["ok"])
    other = await console(quick, thread=older)
    await expect(other.replies).to_have_text(["ok"])

    await tab.button("Delete thread").click()
    await tab.button("Delete").click()
    await expect(tab.threads).to_have_count(1)
    await expect(tab.page.get_by_role("heading", name="Start a thread")).to_be_visible()
    await expect(other.page.get_by_role("heading", name="No such thread")).to_be_visible()
    assert (await older.request("GET")).status == 404

    await tab.page.get_by_label("Agent").select_option("plain")
    await expect(tab.threads).to_have_count(0)
    first = await tab.send("one")
    await expect(tab.replies).to_have_text(["ok"])
    await tab.composer.fill("a draft")
    await tab.link("New thread").click()
    await expect(tab.replies).to_have_count(0)
    second = await tab.send("two")
    assert first.agent == second.agent == "plain" and first.id != second.id
    await expect(tab.threads.locator(".title")).to_have_text(["two", "one"])
    await tab.threads.last.click()
    await expect(tab.composer).to_have_value("a draft")
    await tab.open(agent="nobody")
    await expect(tab.page.get_by_role("heading", name="No such agent")).to_be_visible()


async def test_older_threads_come_on_request(quick, console):
    await quick.start()
    for number in range(35):
        await quick.thread().submit(f"thread {number}")
    tab = await console(quick)
    await tab.page.get_by_label("Order").select_option("Newest")
    await expect(tab.threads).to_have_count(30)
    await tab.button("Show older threads").click()
    await expect(tab.threads.last).to_contain_text("thread 0")


async def test_markdown_and_reasoning_as_they_stream(quick, console):
    tab = await console(await quick.start())
    text = "# Plan\n\n| a | b |\n|---|---|\n| 1 | **2** |\n\n"
    text += "3. [site](https://a.test)\n\n```python\ndef f():"
    steps = [
        {"think": "Let me see"},
        gate("think"),
        text,
        gate("code"),
        "\n    return 1\n```\n\n[1]: Source",
    ]
    thread = await tab.send(script(steps))
    reasoning = tab.chat.locator(".reasoning")
    await expect(reasoning).to_contain_text("Let me see")
    thread.ledger.open("think")
    await expect(tab.replies.locator("pre .hljs-keyword")).to_have_text(["def"])
    await expect(tab.replies.locator("h1, td strong")).to_have_text(["Plan", "2"])
    await expect(tab.replies.locator("ol[start='3'] a")).to_have_attribute("href", "https://a.test")
    await expect(reasoning).to_have_text("Reasoning")
    thread.ledger.open("code")
    await expect(tab.replies.locator("pre .hljs-keyword")).to_have_text(["def", "return"])
    await expect(tab.replies).to_contain_text("[1]: Source")
    await reasoning.get_by_text("Reasoning").click()
    await expect(reasoning).to_contain_text("Let me see")
    await tab.picture("markdown")


async def test_a_call_has_arguments_live_output_result_time_and_failure(quick, console):
    tab = await console(await quick.start())
    calls = [call("progress", gate="go"), call("echo", wrong=1)]
    thread = await tab.send(script(calls))
    for _ in range(2):
        await expect(tab.call("progress")).to_contain_text(re.compile("Running.*Outputhalf", re.S))
        await tab.page.reload()
    await expect(tab.call("progress").locator("pre").first).to_contain_text('"gate": "go"')
    await expect(tab.call("echo")).to_contain_text(re.compile("Failed.*Error.*required", re.S))
    await tab.picture("calls")
    thread.ledger.open("go")
    await thread.run("a later run")
    await tab.page.reload()
    await expect(tab.call("progress")).to_have_text(re.compile(r"\d m?sDone$"))
    await tab.call("progress").click()
    await expect(tab.call("progress").locator("h4")).to_have_text(["Arguments", "Output", "Result"])

    await tab.send(script(call("explode")))
    await expect(tab.chat.locator(".problem")).to_contain_text("agent_error")
    await tab.page.reload()
    await expect(tab.chat.locator(".problem")).to_contain_text("agent_error")
    await tab.send("after the error")
    await expect(tab.chat.locator(".problem")).to_have_count(1)
    await expect(tab.replies).to_have_count(3)


async def test_subagents_are_cards_in_parallel_and_nested(quick, console):
    tab = await console(await quick.start())
    nested = task(task(["inner", call("send", to="a")], "inner done"), "lead done", agent="lead")
    thread = await tab.send(script([task(["first", gate("go"), " half"]), nested]))
    cards = tab.chat.locator(".column > .reply > .calls > .subagent")
    inner = cards.last.get_by_role("group", name="Subagent helper")
    statuses = tab.chat.locator(".subagent > summary .status")
    await expect(cards.first.locator(".markdown")).to_have_text("first")
    await expect(cards.first.locator(".task")).to_contain_text('"gate": "go"')
    await expect(inner.locator(".markdown")).to_have_text("inner")
    await expect(statuses).to_have_text(["Running"] * 3)
    thread.ledger.open("go")
    await expect(statuses).to_have_text(["Done", "Needs you", "Needs you"])
    await tab.picture("subagents")
    await tab.button("Approve").click()
    for _ in range(2):
        await expect(tab.replies).to_have_text(
            ["first half", "inner", "inner done", "lead done", "ok"]
        )
        await expect(inner.locator(".markdown")).to_have_text(["inner", "inner done"])
        await expect(statuses).to_have_text(["Done"] * 3)
        await tab.page.reload()


def todos(*statuses):
    listed = [{"content": f"step {n}", "status": status} for n, status in enumerate(statuses)]
    return call("write_todos", todos=listed)


async def test_todos_files_and_the_rest_of_the_state(quick, console):
    tab = await console(await quick.start(agents=("deep", "custom")), agent="deep")
    write = call("write_file", file_path="/notes/é.md", content="# Tïtle\n")
    turns = todos("in_progress", "pending"), [gate("go"), write, todos("completed", "in_progress")]
    thread = await tab.send(script(*turns))
    first = tab.page.get_by_role("list", name="Todos").get_by_role("img").first
    await expect(first).to_have_accessible_name("In progress")
    thread.ledger.open("go")
    await expect(first).to_have_accessible_name("Done")
    await tab.button("/notes/é.md").click()
    dialog = tab.page.get_by_role("dialog")
    await expect(dialog.locator("h1")).to_have_text("Tïtle")
    await tab.picture("file")
    await tab.button("Show source").click()
    await expect(dialog.locator("pre")).to_have_text("# Tïtle\n")
    assert await downloaded(tab) == ("é.md", "# Tïtle\n".encode())

    await thread.run(
        "bytes", state={"files": {"/a.bin": {"content": "AP8=", "encoding": "base64"}}}
    )
    await tab.button("/a.bin").click()
    assert await downloaded(tab) == ("a.bin", b"\x00\xff")

    await tab.page.get_by_label("Agent").select_option("custom")
    await expect(tab.asked).to_have_count(0)
    await tab.send("hello")
    await expect(tab.page.locator(".workspace details")).to_contain_text(["topiccats"])


async def downloaded(tab):
    async with tab.page.expect_download() as started:
        await tab.button("Download").click()
    await tab.page.keyboard.press("Escape")
    download = await started.value
    return download.suggested_filename, (await download.path()).read_bytes()

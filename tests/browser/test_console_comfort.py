"""The console by keyboard, on a phone, in the dark, and on a long thread."""

from playwright.async_api import expect

from tests.support.script import call, gate, script, task, tokens


async def tab_to(tab, target, key="Tab"):
    for _ in range(40):
        if await target.evaluate("element => element === document.activeElement"):
            return await tab.page.keyboard.press("Enter")
        await tab.page.keyboard.press(key)
    raise AssertionError(f"the keyboard does not reach {target}")


async def test_by_keyboard_alone(quick, console):
    tab = await console(await quick.start())
    await expect(tab.composer).to_be_focused()
    await tab.page.keyboard.type("two")
    await tab.page.keyboard.press("Shift+Enter")
    await tab.page.keyboard.type("lines\n")
    await expect(tab.replies).to_have_text(["ok"])
    assert await tab.asked.inner_text() == "two\nlines"
    await tab.page.keyboard.type(
        script(call("write_file", file_path="/a", content="x"), call("send", to="a")) + "\n"
    )
    await tab_to(tab, tab.button("Approve"), "Shift+Tab")
    await expect(tab.replies).to_have_count(2)
    await tab_to(tab, tab.call("send").locator("summary"), "Shift+Tab")
    await expect(tab.call("send")).to_contain_text("sent to a")
    await tab_to(tab, tab.button("/a"))
    await expect(tab.button("Download")).to_be_focused()
    await tab.page.keyboard.press("Escape")
    await expect(tab.button("/a")).to_be_focused()
    await tab_to(tab, tab.link("Timeline"), "Shift+Tab")
    await expect(tab.spans.first).to_be_visible()


async def test_on_a_phone_in_the_dark(quick, console):
    tab = await console(await quick.start())
    background = "getComputedStyle(document.body).backgroundColor"
    light = await tab.page.evaluate(background)
    await tab.page.emulate_media(color_scheme="dark")
    assert await tab.page.evaluate(background) != light
    await tab.page.set_viewport_size({"width": 360, "height": 700})
    write = call("write_file", file_path="/" + "long" * 30, content="x")
    await tab.send(
        script(["w" * 200, write, task(task("deep"), agent="lead")], call("send", to="a"))
    )
    overflowing = """() => [...document.querySelectorAll("html, .scroll, .timeline, aside")]
        .filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.className)"""
    for view, shown in (
        (tab.link("Chat"), tab.button("Approve")),
        (tab.link("Workspace"), tab.page.locator(".files button")),
        (tab.link("Timeline"), tab.spans.first),
        (tab.button("Open the list"), tab.threads),
        (tab.threads, tab.composer),
    ):
        await view.click()
        await expect(shown).to_be_in_viewport()
        assert await tab.page.evaluate(overflowing) == []
        await tab.picture(f"phone-{await shown.evaluate('e => e.tagName + e.className')}")


async def test_a_token_on_a_long_thread_redraws_only_its_own_message(quick, console):
    thread = (await quick.start()).thread()
    history = [
        {"id": f"m{n}", "role": ("user", "assistant")[n % 2], "content": f"**Message** {n}"}
        for n in range(999)
    ]
    await thread.run(messages=history)
    tab = await console(quick, thread=thread)
    await expect(tab.replies.last).to_be_in_viewport()
    await expect(tab.chat.locator("article")).to_have_count(100)
    for shown in (300, 500, 700, 900, 1000):
        first = await tab.chat.locator("article p").first.text_content()
        await tab.page.get_by_role("button", name="Show earlier").click()
        await expect(tab.chat.locator("article")).to_have_count(shown)
        await expect(tab.chat.get_by_text(first, exact=True)).to_be_in_viewport()

    await thread.submit(script(["Start ", gate("go"), tokens(100, pause=0.005), gate("end")]))
    await expect(tab.replies.last).to_have_text("Start")
    await tab.page.evaluate("""() => {
        window.touched = new Set();
        const note = ({ target }) =>
            touched.add((target.closest ? target : target.parentElement)?.closest("article"));
        const all = { subtree: true, childList: true, characterData: true, attributes: true };
        new MutationObserver((records) => records.forEach(note)).observe(document.body, all);
    }""")
    thread.ledger.open("go")
    await expect(tab.replies.last).to_contain_text("98 99")
    assert await tab.page.evaluate("[...touched].filter(Boolean).length") == 1
    await expect(tab.replies.last).not_to_be_in_viewport()
    await tab.button("Jump to latest").click()
    await expect(tab.replies.last).to_be_in_viewport()

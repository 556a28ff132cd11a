"""A click counts only for what the person has read, and the page shows what the server decided."""

import asyncio

from playwright.async_api import expect

from tests.support.script import approve, call, script
from tests.support.sdk import API, sdk_for


def sent(thread):
    return [entry["to"] for entry in thread.ledger.read("send")]


async def test_no_card_of_the_inbox_moves_under_the_pointer(quick, console):
    threads = [(await quick.start()).thread(), quick.thread()]
    for thread in threads:
        await thread.run(script(call("send", to="first"), call("send", to="second")))
    tab = await console(quick, view="inbox")
    cards = tab.page.get_by_role("article")
    await expect(cards).to_have_count(2)
    places = [await card.bounding_box() for card in await cards.all()]
    button = await tab.button("Approve").first.bounding_box()
    await tab.button("Approve").first.dblclick()
    await expect(cards.first).to_contain_text("Approved.")
    await expect(cards).to_have_count(3)
    assert [await cards.nth(n).bounding_box() for n in range(2)] == places
    await tab.page.mouse.click(button["x"] + 5, button["y"] + 5)
    await tab.picture("inbox-settled")
    await tab.button("Clear what is settled").click()
    await expect(cards).to_have_count(2)
    assert sent(threads[0]) + sent(threads[1]) == ["first"]


async def test_a_rejection_that_loses_a_race_says_what_was_decided(quick, console, tabs):
    await quick.start()
    for place in ({"view": "inbox"}, {}):
        thread = quick.thread()
        [asked] = (await thread.run(script(call("send", to="ann")))).interrupts

        async def approve_first(route, _, thread=thread, asked=asked):
            await thread.run(resume=[approve(asked)])
            await route.continue_()

        tab = await console(quick, **place or {"thread": thread})
        await tab.page.route("**/deep/runs", approve_first, times=1)
        await tab.button("Reject").click()
        await tab.button("Confirm rejection").click()
        await expect(tab.page.get_by_text("It had been approved by an earlier")).to_be_visible()
        await expect(tab.page.get_by_text("Rejected")).to_have_count(0)
        await tab.picture(f"late-{place.get('view', 'chat')}")
        assert sent(thread) == ["ann"]


async def test_an_answer_that_the_schema_refuses_keeps_its_text(quick, console):
    thread = (await quick.start()).thread()
    await thread.run(script(call("ask_age")))
    tab = await console(quick, view="inbox")
    await tab.page.get_by_label("As JSON").check()
    field = tab.page.get_by_label("Answer", exact=True)
    for text in ('{"years": "many"}', '{"years": []}', "{}"):
        await field.fill(text)
        async with tab.page.expect_response("**/deep/runs"):
            await tab.button("Send answer").click()
        await expect(tab.page.get_by_role("article")).to_contain_text("does not fit")
        await expect(field).to_have_value(text)
    await field.fill('{"years": 7}')
    await tab.button("Send answer").click()
    await expect(tab.page.get_by_role("article")).to_contain_text("Answered.")


async def test_an_answer_on_a_cut_network_is_kept_and_its_error_goes_by_itself(
    quick, console, tabs
):
    thread = (await quick.start()).thread()
    await thread.run(script(call("ask", questions=["Which city?"])))
    tab = await console(quick, view="inbox")
    await tab.page.get_by_label("Answer", exact=True).fill("Rome")
    await tabs.set_offline(True)
    await tab.button("Send answer").click()
    await expect(tab.page.get_by_role("article")).to_contain_text("cannot be reached")
    await tabs.set_offline(False)
    await expect(tab.page.get_by_text("cannot be reached")).to_have_count(0)
    await tab.button("Send answer").click()
    await tab.open(thread)
    await expect(tab.chat.locator(".answered")).to_have_text("Which city?Rome")


async def test_the_store_refuses_a_save_over_what_an_agent_has_written(quick, console):
    async with sdk_for(await quick.start(edge=API)) as sdk:

        async def stored():
            return (await sdk.store.get_item(["notes"], "a"))["value"]

        await sdk.store.put_item(["notes"], "a", {"text": "old", "weight": 1.0})
        tab = await console(quick, view="store")
        await tab.page.locator("summary").click()
        await tab.button("Edit").click()
        editor = tab.page.get_by_label("Value, as JSON")
        await editor.fill((await editor.input_value()).replace("old", "mine"))
        await quick.thread().run(script(call("memory", key="a", text="the agent's")))
        await tab.button("Save").dblclick()
        await expect(tab.page.get_by_role("article")).to_contain_text("changed meanwhile")
        await expect(tab.page.locator("pre")).to_contain_text("the agent's")
        await tab.picture("conflict")
        assert await stored() == {"text": "the agent's"}

        await sdk.store.delete_item(["notes"], "a")
        await tab.button("Replace that with mine").click()
        await expect(tab.page.get_by_role("article")).to_contain_text("deleted meanwhile")
        await tab.button("Create it again").click()
        await expect(editor).to_be_hidden()
        assert repr(await stored()) == repr({"text": "mine", "weight": 1.0})


async def test_a_file_reads_as_text_and_a_namespace_goes_with_its_last_item(quick, console):
    async with sdk_for(await quick.start(edge=API)) as sdk:
        await asyncio.gather(
            sdk.store.put_item(["files"], "/plan.md", {"content": 'Say "hi"\nand go'}),
            sdk.store.put_item(["notes"], "other", {"a": 1}),
        )
    tab = await console(quick, view="store")
    await tab.page.get_by_label("Namespace").select_option("files")
    await expect(tab.page.get_by_role("article")).to_have_count(1)
    await tab.page.get_by_text("/plan.md").click()
    assert await tab.page.locator("pre").inner_text() == 'Say "hi"\nand go'
    await tab.button("Delete").click()
    await tab.button("Delete item").click()
    await expect(tab.page.get_by_role("article")).to_contain_text(["other"])

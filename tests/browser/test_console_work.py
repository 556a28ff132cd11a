"""The console as the place to work with agents: forms, cost, the graph, schedules and the store."""

import json

from playwright.async_api import expect

from tests.support.access import SECRET
from tests.support.script import call, gate, results, script
from tests.support.sdk import API, SERVED, saying, sdk_for


async def serve(stack, name, *edge):
    await stack.start(workers=0, edge=edge)
    await stack.add_worker(f"{name}=tests.agents.forms:{name}", "--artifacts")
    return stack


async def test_the_settings_form_gives_a_run_its_context(quick, console):
    tab = await console(await serve(quick, "tuned", "--client-keys", "tone,most_words,topics"))
    await tab.button("Run settings").click()
    await expect(tab.page.get_by_role("dialog")).to_contain_text("does not let you set: tenant")
    await tab.page.get_by_label("tone").select_option("formal")
    await tab.page.get_by_label("Most Words").fill("12")
    await tab.page.get_by_label("Topics, as JSON").fill('["tides"')
    await tab.button("Save").click()
    await tab.picture("settings")
    await tab.page.get_by_label("Topics, as JSON").fill('["tides"]')
    await tab.button("Save").click()
    await tab.page.reload()
    thread = await tab.send(script(call("context", "c")))
    await expect(tab.replies).to_have_text(["ok"])
    given = json.loads(results((await thread.get())["messages"])["c"])
    assert given == {"tone": "formal", "most_words": 12, "topics": ["tides"], "tenant": "ours"}


async def test_a_graph_with_no_messages_has_a_form_and_its_running_node_is_marked(quick, console):
    tab = await console(await serve(quick, "orders"), view="graph")
    await tab.page.get_by_label("Item").fill("nails")
    await tab.page.get_by_label("Amount").fill("6")
    await tab.button("Run").click()
    thread = await tab.thread()
    await expect(tab.page.get_by_role("img", name="check_stock: running")).to_be_visible()
    await tab.page.reload()
    await expect(tab.page.get_by_role("img", name="check_stock: running")).to_be_visible()
    await expect(tab.page.get_by_role("img", name="price: idle")).to_be_visible()
    await tab.picture("input")
    thread.ledger.open("stock")
    await expect(tab.page.get_by_role("img", name="price: ran")).to_be_visible()
    await tab.link("Chat").click()
    await expect(tab.chat).to_contain_text("The run is done")
    await expect(tab.page.get_by_label("Workspace").locator("pre")).to_contain_text(["42"])
    await tab.page.get_by_label("Amount").fill("2")
    await tab.button("Run").click()
    await expect(tab.page.get_by_label("Workspace").locator("pre")).to_contain_text(["14"])


async def test_the_cost_of_each_run_and_of_the_thread(quick, console):
    prices = quick.folder / "prices.json"
    prices.write_text('{"scripted": {"input": 1000, "output": 5000}}')
    tab = await console(await quick.start(edge=["--prices", prices]), view="graph")
    await tab.send("one")
    await expect(tab.chat.locator(".ending")).to_contain_text("10 in, 2 out · about $0.0200")
    await tab.send(script(call("echo", text="two")))
    await expect(tab.chat.locator(".ending").last).to_contain_text("about $0.0400")
    await expect(tab.page.get_by_title("The whole thread")).to_contain_text("6 out · about $0.0600")
    await tab.picture("graph")


async def test_a_thread_and_its_async_subagent_link_to_each_other(quick, console):
    await quick.start(workers=0)
    await quick.add_worker(*SERVED)
    tab = await console(quick, agent="manager")
    task = call("start_async_task", subagent_type="near", description=script(gate("g")))
    parent = await tab.send(script(task))
    children = tab.page.get_by_role("list", name="Background work")
    await expect(children).to_contain_text("Running")
    await tab.picture("links")
    await children.get_by_role("link").click()
    await expect(tab.page.get_by_label("Agent")).to_have_value("deep")
    await tab.page.get_by_role("list", name="Started by").get_by_role("link").click()
    assert (await tab.thread()).id == parent.id


async def test_schedules_and_the_store(quick, console):
    await quick.start(edge=API)
    async with sdk_for(quick) as sdk:
        await sdk.crons.create("deep", schedule="0 9 1 1 *", input=saying("a new year"))
        await sdk.store.put_item(["notes", "ann"], "<b>likes</b>", {"id": 2**63 - 1})
        await sdk.store.put_item(["plans"], "trip", {"to": "Rome"})
        tab = await console(quick, view="schedules")
        await expect(tab.page.get_by_role("article")).to_contain_text("Next run")
        await tab.picture("schedules")
        await tab.button("Pause").click()
        await expect(tab.button("Resume")).to_be_visible()
        assert [cron["enabled"] for cron in await sdk.crons.search()] == [False]
        await tab.button("Delete").click()
        await tab.button("Delete schedule").click()
        await expect(tab.page.get_by_text("No schedules")).to_be_visible()

        await tab.link("Store").click()
        await expect(tab.page.get_by_role("article")).to_have_count(2)
        await tab.page.get_by_label("Namespace").select_option("notes / ann")
        await expect(tab.page.get_by_role("article")).to_have_count(1)
        await tab.page.get_by_text("<b>likes</b>").click()
        await tab.picture("store")
        await tab.button("Edit").click()
        editor = tab.page.get_by_label("Value, as JSON")
        await editor.fill((await editor.input_value()).replace('"id"', '"number"'))
        await tab.button("Save").click()
        await expect(tab.page.locator("pre")).to_contain_text("number")
        item = await sdk.store.get_item(["notes", "ann"], "<b>likes</b>")
        assert item["value"] == {"number": 2**63 - 1}
        await tab.button("Delete").click()
        await tab.button("Delete item").click()
        # The namespace goes with its last item, so the page shows all the others.
        await expect(tab.page.get_by_role("article")).to_contain_text(["trip"])


async def test_the_store_says_why_it_is_closed(quick, console):
    quick.env["RUNWIRE_JWT_SECRET"] = SECRET
    await quick.start()
    await quick.add_edge(*API)
    for why in ("Start the edge with --langgraph-api", "needs an admin's token"):
        tab = await console(quick, view="store")
        await tab.sign_in("ann")
        await expect(tab.page.get_by_role("alert")).to_contain_text(why)
        quick.edges.reverse()


async def test_citations_a_generated_image_and_files_by_paste_and_drop(quick, console):
    tab = await console(await serve(quick, "illustrator"))
    await tab.composer.evaluate("""box => {
        const carrying = (name) => {
            const data = new DataTransfer();
            data.items.add(new File(["hi"], name, { type: "text/plain" }));
            return data;
        };
        const [clipboardData, dataTransfer] = [carrying("pasted.txt"), carrying("dropped.txt")];
        box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
        box.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    await expect(tab.page.get_by_label("Attached files").get_by_role("listitem")).to_have_count(2)
    await tab.send("draw")
    await expect(tab.link("On tides")).to_have_attribute("href", "https://example.com/tides")
    await expect(tab.chat.locator(".reply img")).to_have_js_property("naturalWidth", 1)
    await expect(tab.chat.locator(".user .attachments button")).to_have_count(2)


async def test_an_artifact_long_output_and_a_tool_that_allows_only_approval(quick, console):
    tab = await console(await serve(quick, "tuned"))
    thread = await tab.send(
        script(call("chart"), call("log_lines", gate="g"), call("send", to="a"))
    )
    output = tab.call("log_lines").locator("pre").last
    await expect(output).to_contain_text("line 199")
    assert await output.evaluate("pre => pre.scrollTop + pre.clientHeight >= pre.scrollHeight - 2")
    assert await output.evaluate("pre => pre.scrollTop") > 0
    thread.ledger.open("g")
    await tab.call("chart").locator("summary").click()
    await expect(tab.call("chart")).to_contain_text('"points"')
    await tab.button("Decline").click()
    await expect(tab.interrupts).to_have_count(0)
    await tab.idle()
    await tab.send("and now?")
    await expect(tab.replies.last).to_have_text("ok")
    assert thread.ledger.read("send") == []


async def test_a_cost_or_links_that_do_not_load_are_said(quick, console, tabs):
    thread = (await quick.start()).thread()
    await thread.run("one")
    await tabs.route("**/cost", lambda route: route.abort(), times=1)
    await tabs.route("**/links", lambda route: route.abort())
    tab = await console(quick, thread=thread)
    await expect(tab.page.get_by_text("background work could not be loaded")).to_be_visible()
    await tab.button("Cost not loaded. Try again").click()
    await expect(tab.button("Cost not loaded. Try again")).to_be_hidden()

"""What has happened stays on the page: after later runs, after a reload, and in a copy."""

import re

from playwright.async_api import expect

from tests.support.access import SECRET, as_user
from tests.support.script import answer, call, gate, script, task
from tests.support.sdk import API, SERVED, saying, sdk_for


async def test_a_copy_has_the_same_history_and_can_be_told_from_its_source(quick, console):
    thread = (await quick.start()).thread()
    for step, payload in (
        (call("send", to="ann"), {"approved": True, "editedArgs": {"to": "bob"}}),
        (call("send", to="ann"), {"approved": False}),
        (call("ask", questions=["Which city?"]), "Rome"),
    ):
        [asked] = (await thread.run(script(step))).interrupts
        await thread.run(resume=[answer(asked, payload)])
    await thread.run(script(call("explode")))
    await thread.run(script(call("pay", amount=3)))
    tab = await console(quick, thread=thread)
    for is_copy in (False, True):
        await expect(tab.call("send").locator("summary")).to_contain_text(["Edited", "Rejected"])
        await expect(tab.chat.locator(".answered")).to_have_text("Which city?Rome")
        await expect(tab.call("explode").locator("summary")).to_contain_text("Failed")
        await expect(tab.chat.get_by_text("The run failed")).to_have_count(1)
        if not is_copy:
            await tab.button("Copy thread").dblclick()
            await expect(tab.page.locator("main header .badge")).to_have_text("Copy")
    await tab.picture("copy")
    await tab.link("Inbox 2").click()
    await expect(tab.page.get_by_role("article").filter(has_text="Copy")).to_have_count(1)
    assert len(await quick.listing()) == 2


async def test_an_edited_task_shows_the_instruction_that_ran(quick, console):
    await quick.start(workers=0)
    await quick.add_worker("deep=tests.agents.unattended:gated_subagent")
    thread = quick.thread()
    [asked] = (await thread.run(script(task("as planned")))).interrupts
    edited = {"subagent_type": "helper", "description": "Do less"}
    await thread.run(resume=[answer(asked, {"approved": True, "editedArgs": edited})])
    card = (await console(quick, thread=thread)).chat.get_by_role("group", name="Subagent helper")
    await expect(card.locator(".task")).to_have_text("Do less")
    await expect(card.locator("summary")).to_contain_text("Edited")


async def test_a_title_is_right_outside_the_list_and_in_a_shared_link(quick, console):
    thread = as_user(await quick.start(edge=("--jwt-secret", SECRET)), "ann").thread()
    await thread.run("the old title")
    await thread.request("PATCH", json={"title": "Rome in May"})
    tab = await (await console(quick, thread=thread)).sign_in("ann")
    await tab.page.get_by_label("Search threads").fill("rom")
    await expect(tab.page.get_by_text("Each word must be whole")).to_be_visible()
    await tab.button("Rename thread").click()
    await expect(tab.page.get_by_label("Title")).to_have_value("Rome in May")
    await tab.page.get_by_label("Title").fill("   ")
    await tab.button("Rename").click()
    await expect(tab.page.get_by_role("dialog")).to_contain_text("only spaces")
    token = (await thread.request("POST", "/tokens")).body["token"]
    shared = await console(quick, thread=thread, token=token)
    await expect(shared.page.get_by_role("heading", level=1)).to_have_text("Rome in May")


async def test_a_failed_retry_stays_and_an_error_is_on_its_card_and_its_node(quick, console):
    tab = await console(await quick.start(worker=["--show-errors"]), view="graph")
    await tab.send(script(call("explode")))
    await expect(tab.call("explode")).to_contain_text("ValueError")
    await expect(tab.page.get_by_role("img", name="tools: failed")).to_be_visible()
    await tab.picture("raised")
    await tab.button("Retry").click()
    failures = tab.chat.get_by_text("The run failed")
    await expect(failures).to_have_count(2)
    await tab.send("and on")
    await expect(tab.replies).to_have_text(["ok"])
    await tab.page.reload()
    await expect(failures).to_have_count(2)


async def test_a_graph_with_no_messages_lists_its_inputs_results_and_failures(quick, console):
    await quick.start(workers=0)
    await quick.add_worker("orders=tests.agents.forms:orders")
    (thread := quick.thread("orders")).ledger.open("stock")
    await thread.run(state={"item": "nails"})
    await thread.run(state={"item": "nails", "amount": 6})
    tab = await console(quick, thread=thread)
    await expect(tab.chat.get_by_role("article", name="Run")).to_have_text(
        [re.compile("nails.*The run failed", re.S), re.compile("Input.*6.*Result.*42", re.S)]
    )
    await tab.picture("exchanges")


async def test_the_lines_of_cost_add_up_to_the_total(quick, console):
    prices = quick.folder / "prices.json"
    prices.write_text('{"scripted": {"input": 1000, "output": 5000}}')
    tab = await console(await quick.start(edge=["--prices", prices]))
    await tab.send(script(call("send", to="ann")))
    await tab.button("Approve").click()
    await expect(tab.chat.locator(".ending")).to_contain_text(["$0.0200", "$0.0200"])
    await expect(tab.page.get_by_title("The whole thread")).to_contain_text("$0.0400")


async def test_a_child_that_wakes_its_parent_is_a_note_and_its_copy_is_no_child(quick, console):
    await quick.start(workers=0)
    await quick.add_worker(*SERVED)
    tab = await console(quick, agent="manager")
    start = call("start_async_task", subagent_type="near", description=script(gate("g")))
    parent = await tab.send(script(start))
    await expect(tab.replies).to_have_text(["ok"])
    await tab.idle()
    [child] = (await parent.get("/links"))["children"]
    quick.thread(id=child["threadId"]).ledger.open("g")
    await expect(tab.chat.locator(".notice")).to_contain_text("near has finished")
    await expect(tab.asked).to_have_count(1)
    await tab.picture("notice")
    await tab.link("Open its thread").click()
    await expect(tab.page.get_by_role("list", name="Started by")).to_be_visible()
    await tab.button("Copy thread").click()
    await expect(tab.page.locator("main header .badge")).to_have_text("Copy")
    assert len((await parent.get("/links"))["children"]) == 1
    assert not (await (await tab.thread()).get("/links")).get("parent")


async def test_the_time_with_no_worker_has_its_own_row(quick, console):
    tab = await console(await quick.start())
    thread = await tab.send(script(call("wait", gate="g")))
    await thread.at_gate("g")
    await tab.link("Timeline").click()
    # The tool starts up to a tick before the event that says so is stored.
    await expect(tab.spans.filter(has_text="wait")).to_have_attribute("data-status", "running")
    quick.workers[0].kill()
    await expect(tab.spans.last).to_contain_text("No sign of a worker")
    await expect(tab.spans.filter(has_text="wait")).to_have_attribute("data-status", "lost")
    await tab.picture("no-worker")


async def test_a_cron_shows_its_threads_its_zone_and_its_last_outcome(quick, console):
    async with sdk_for(await quick.start(edge=API)) as sdk:
        failing = saying(script({"fail": "broken"}))
        await sdk.crons.create("deep", schedule="* * * * * */2", input=failing)
        thread_id = (await sdk.threads.create())["thread_id"]
        await sdk.crons.create_for_thread(
            thread_id, "deep", schedule="0 9 1 1 *", timezone="Asia/Tokyo", input=saying("hi")
        )
    tab = await console(quick, view="schedules")
    broken, yearly = (tab.page.get_by_role("article").filter(has_text=t) for t in ("*/2", "Tokyo"))
    await expect(broken).to_contain_text("deleted afterwards")
    await expect(broken).to_contain_text(re.compile("Last run.*Failed"))
    await expect(yearly).to_contain_text(re.compile(r"Next run.*9:00.*(GMT\+9|JST)"))
    await tab.picture("crons")
    async with tab.page.expect_response(f"**/threads/{thread_id}/runs"):
        await tab.link("Open its thread").click()
    await tab.send(script(gate("g")))
    await expect(tab.button("Stop")).to_be_visible()

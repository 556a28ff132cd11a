"""What a person has typed stays until the server has it, and no other user sees it."""

import json
import time

from playwright.async_api import expect

from tests.support.access import SECRET, as_user
from tests.support.script import call, results, script


async def test_drafts_outlast_a_token_and_a_reload(quick, console):
    ann = as_user(await quick.start(edge=("--jwt-secret", SECRET)), "ann")
    calls = call("send", to="a"), call("send", to="b"), call("ask", questions=["Why?"])
    await (thread := ann.thread()).run(script([*calls[:2]]))
    await (asking := ann.thread()).run(script(calls[2]))
    tab = await (await console(quick, thread=asking)).sign_in("ann")
    await tab.page.get_by_label("Answer", exact=True).fill("Because")
    await tab.open(thread)
    await tab.button("Reject").first.click()
    await tab.page.get_by_label("Reason").fill("Not her")
    await tab.button("Edit", tab.interrupts).click()
    await tab.page.get_by_label("Arguments").fill('{"to": "cy"}')
    await tab.composer.fill("And then")
    await tab.attach("notes.txt")

    async def has_all():
        await expect(tab.page.get_by_label("Reason")).to_have_value("Not her")
        await expect(tab.page.get_by_label("Arguments")).to_have_value('{"to": "cy"}')
        await expect(tab.composer).to_have_value("And then")
        await expect(tab.button("Remove notes.txt")).to_be_visible()

    expired = as_user(quick, "ann", exp=time.time() - 3600).headers
    await tab.page.route("**/inbox*", lambda route: route.continue_(headers=expired), times=1)
    await tab.sign_in("ann", jti="a new token")
    await has_all()
    await tab.page.reload()
    await has_all()
    await tab.open(asking)
    await expect(tab.page.get_by_label("Answer", exact=True)).to_have_value("Because")


async def test_a_token_that_another_tab_remembers_does_not_get_the_drafts(quick, console):
    await quick.start(edge=("--jwt-secret", SECRET))
    hers, his = await console(quick), await console(quick)
    await expect(his.button("Continue")).to_be_visible()
    await hers.sign_in("ann", remember=True)
    await hers.composer.fill("ann's secret")
    await his.sign_in("bob", remember=True)
    await expect(his.composer).to_have_value("")
    await hers.page.reload()
    await expect(hers.composer).to_have_value("")
    assert "secret" not in await hers.page.evaluate(
        "JSON.stringify([sessionStorage, localStorage])"
    )


async def test_an_attachment_that_the_browser_cannot_keep_is_named(quick, console):
    tab = await console(await quick.start())
    await tab.composer.fill("Read this")
    await tab.attach("large.txt", b"x" * 6_000_000)
    await tab.page.reload()
    await expect(tab.page.get_by_role("alert")).to_contain_text("could not keep large.txt")
    await expect(tab.composer).to_have_value("Read this")


async def test_a_retry_has_the_new_run_settings(quick, console):
    await quick.start(workers=0, edge=("--client-keys", "tone"))
    await quick.add_worker("tuned=tests.agents.forms:tuned")
    tab = await console(quick)
    thread = await tab.send(script([{"fail_once": "x"}, call("context", "c")]))
    await expect(tab.button("Retry")).to_be_visible()
    await tab.button("Run settings").click()
    await tab.page.get_by_label("tone").select_option("formal")
    await tab.button("Save").click()
    await tab.button("Retry").click()
    await expect(tab.replies).to_have_text(["ok"])
    assert json.loads(results((await thread.get())["messages"])["c"])["tone"] == "formal"

"""What an admin sees and does, and another user does not."""

import pytest
from playwright.async_api import expect

from tests.support.access import SECRET, as_user
from tests.support.script import call, script

ADMIN = {"scope": "runwire:admin"}


@pytest.fixture
async def guarded(quick):
    return await quick.start(edge=("--jwt-secret", SECRET), worker=("--record-prompts",))


async def test_threads_by_user_and_erasing_one(guarded, console):
    for user in ("ann", "<b>bob</b>"):
        await as_user(guarded, user).thread().run("hello")
    tab = await (await console(guarded)).sign_in("root", **ADMIN)
    await expect(tab.threads).to_have_count(2)
    await tab.page.get_by_label("User", exact=True).fill("ann")
    await expect(tab.threads.locator(".owner")).to_have_text(["ann"])
    await tab.page.get_by_label("User", exact=True).fill("")
    await tab.link("Deployment").click()
    await tab.page.get_by_label("The user's id").fill("<b>bob</b>")
    await tab.button("See what would go").click()
    await expect(tab.page.get_by_role("dialog")).to_contain_text("1 thread, 1 run")
    await tab.picture("erasure")
    await expect(tab.threads).to_have_count(2)
    await tab.button("Erase for good").click()
    await expect(tab.page.get_by_text("Erased <b>bob</b>: 1 thread")).to_be_visible()
    await expect(tab.threads.locator(".owner")).to_have_text(["ann"])


async def test_a_traceback_and_the_prompts_are_for_admins(guarded, console):
    await (thread := as_user(guarded, "ann").thread()).run(script(call("explode")))
    hers = await (await console(guarded, thread=thread)).sign_in("ann")
    await expect(hers.chat).to_contain_text("The run failed")
    await expect(hers.page.get_by_text("Traceback").or_(hers.link("Deployment"))).to_have_count(0)

    tab = await (await console(guarded, thread=thread)).sign_in("root", **ADMIN)
    await tab.chat.get_by_text("Traceback").click()
    await expect(tab.chat).to_contain_text("ValueError: secret sk-12345")
    await tab.picture("traceback")
    await tab.link("Timeline").click()
    await tab.page.get_by_text("What each model call was sent").click()
    await tab.page.get_by_text("1. scripted").click()
    await expect(tab.page.get_by_text("SECRET PROMPT")).to_be_visible()
    await tab.picture("prompts")


async def test_the_deployment_shows_versions_and_queues_and_sets_a_rollout(quick, console):
    await quick.start(workers=0, edge=("--jwt-secret", SECRET))
    for version in ("v1", "v2"):
        await quick.add_worker(*quick.targets("deep"), env={"RUNWIRE_AGENT_VERSION": version})
    await (thread := as_user(quick, "ann").thread()).submit(script(call("wait", gate="g")))
    await thread.submit("next")
    tab = await (await console(quick, view="deployment")).sign_in("root", **ADMIN)
    agent = tab.page.get_by_role("form", name="Agent deep")
    await expect(agent).to_contain_text("2 live workers")
    await expect(agent).to_contain_text("1 running, 1 queued")
    await expect(tab.page.get_by_role("region", name="Storage")).to_contain_text("in use")
    await agent.get_by_label("Weight of v1").fill("9")
    await agent.get_by_label("Weight of v2").fill("1")
    await tab.button("Set the weights").click()
    await expect(agent).to_contain_text("shared out by these weights")
    await tab.picture("deployment")
    await tab.page.reload()
    await expect(agent.get_by_label("Weight of v1")).to_have_value("9")
    await tab.button("End the rollout").click()
    await expect(agent).to_contain_text("There is no rollout")

"""The console on runs that are steered, that wait, or that need someone else."""

from playwright.async_api import expect

from tests.support.access import SECRET, as_user
from tests.support.script import call, script


async def test_a_message_steers_a_running_agent_or_queues(quick, console):
    tab = await console(await quick.start())
    for button, replies in (("Steer", ["ok"]), ("Queue", ["ok", "As planned.", "ok"])):
        thread = await tab.send(script(call("wait", gate=button), "As planned."))
        await thread.at_gate(button)
        await tab.composer.fill("Change of plan.")
        await tab.picture("steer")
        async with tab.page.expect_response("**/runs?if_busy=*"):
            await tab.button(button).click()
        await expect(tab.asked.last).to_have_text("Change of plan.")
        thread.ledger.open(button)
        await expect(tab.replies).to_have_text(replies)
        await tab.idle()


async def test_a_run_waits_for_its_provider(quick, console):
    tab = await console(await quick.start())
    await tab.send(script({"busy": 1, "after": "60"}))
    await expect(tab.chat).to_contain_text("has limited its rate. The run tries again at")
    await tab.picture("provider")
    await tab.button("Stop").click()
    await expect(tab.chat).to_contain_text("The run was stopped")


async def test_a_run_waits_at_its_budget(quick, console):
    tab = await console(await quick.start(worker=("--max-run-tokens", 20)))
    await tab.send(script(call("echo", text="a"), call("echo", text="b"), "Done."))
    await expect(tab.interrupts).to_contain_text("reached its budget")
    await tab.picture("budget")
    await tab.button("Go on").click()
    await expect(tab.replies).to_have_text(["Done."])


async def test_a_call_has_a_deadline_and_may_have_run(quick, console):
    tab = await console(await quick.start(edge=("--approval-timeout", 3600)))
    thread = await tab.send(script(call("send", to="ann", gate="g")))
    await expect(tab.interrupts).to_contain_text("Unanswered, it is rejected at")
    await tab.button("Approve").click()
    await thread.at_gate("g")
    quick.workers[0].kill()
    await quick.add_worker()
    await expect(tab.interrupts).to_contain_text("This call may have run already")
    await tab.picture("may-have-run")


async def test_a_call_waits_for_an_approver_whose_inbox_says_who_asks(quick, console):
    await quick.start(edge=("--jwt-secret", SECRET, "--needs-approver", "send"))
    await (thread := as_user(quick, "ann").thread()).run(script(call("send", to="x"), "Done."))
    hers = await (await console(quick, thread=thread)).sign_in("ann")
    await expect(hers.interrupts).to_contain_text("waits for an approver")
    await expect(hers.interrupts.get_by_role("button")).to_have_text(["Reply instead", "Reject"])
    await hers.picture("needs-approver")
    theirs = await (await console(quick, view="inbox")).sign_in("bea", scope="runwire:approve")
    await expect(theirs.page.get_by_role("article")).to_contain_text("Asked by ann")
    await theirs.picture("approver")
    await theirs.button("Approve").click()
    await expect(theirs.page.get_by_role("article")).to_contain_text("Approved.")
    await expect(hers.replies).to_have_text(["Done."])

"""Only an approver lets a listed tool run, and an approver can do nothing else."""

import pytest

from tests.support.access import SECRET, as_user
from tests.support.script import answer, approve, call, results, script
from tests.support.sdk import saying, sdk_for
from tests.system.unattended.conftest import settled, statuses

EDGE = ("--jwt-secret", SECRET, "--needs-approver", "send, echo", "--client-keys", "*")
SEND = call("send", "s", to="ann")
YES = {"decisions": [{"type": "approve"}]}
AS_ANOTHER_TOOL = {"type": "edit", "edited_action": {"name": "explode", "args": {}}}


def people(stack):
    approver = as_user(stack, "bea", scope="runwire:approve")
    return as_user(stack, "ann", scope="runwire:approve"), approver


async def inbox_of(user):
    return (await user.request("GET", f"{user.edges[0].url}/inbox")).body["waiting"]


def is_refused(response, cause):
    return (response.status >= 400 or response.body.get("type") == "error") and cause in str(
        response.body
    )


@pytest.mark.both_languages(slow=True)
async def test_an_approver_answers_and_the_run_goes_on_as_the_user(serve, new_driver):
    ann, bea = people(stack := await serve(edge=EDGE))
    hers = new_driver(ann)
    theirs, stranger = (new_driver(u, hers.thread.id) for u in (bea, as_user(stack, "cy")))
    await hers.run("hello")
    assert (await theirs.read()).status == 404
    await hers.run(script(SEND, call("context", "c"), "Done."))
    assert is_refused(await hers.approve(), "--needs-approver")
    [waiting] = await inbox_of(bea)
    assert (waiting["userId"], waiting["threadId"]) == ("ann", hers.thread.id)
    assert (await stranger.read()).status == 404 and not await inbox_of(stranger.stack)
    assert await theirs.questions() == await hers.questions()
    theirs.run_id_in(await theirs.approve())
    thread = await settled(hers.thread)
    assert (thread["runs"][-1]["approver"], len(hers.thread.ledger.read("send"))) == ("bea", 1)
    assert "ann" in (context := results(thread["messages"])["c"]) and "bea" not in context
    assert (await theirs.read()).status == 404 and not await inbox_of(bea)


async def test_an_approver_can_do_nothing_else(serve):
    ann, bea = people(await serve(edge=EDGE))
    [asked] = (await (hers := ann.thread(id="t")).run(script(SEND))).interrupts
    before, theirs, url = await hers.get(), bea.thread(id="t"), bea.edges[0].url
    run, resume = before["runs"][0]["runId"], [approve(asked)]
    lg = {"assistant_id": "deep", "command": {"resume": YES}}
    attempts = [
        *(("POST", theirs.url() + path, {}) for path in ("/tokens", "/copy", f"/runs/{run}/abort")),
        ("PATCH", theirs.url(), {"title": "x"}),
        ("DELETE", theirs.url(), None),
        ("PUT", f"{theirs.url()}/runs/{run}/feedback", {"score": 1}),
        ("POST", theirs.runs_url(), theirs.body("a message")),
        ("POST", theirs.runs_url(), theirs.body("a message", resume=resume)),
        ("POST", theirs.runs_url(), theirs.body(resume=resume, runId=run)),
        (
            "POST",
            theirs.runs_url(),
            theirs.body(resume=resume, forwardedProps={"context": {"a": 1}}),
        ),
        ("POST", f"{url}/threads/t/copy", None),
        ("POST", f"{url}/threads/t/state", {"values": saying("x")}),
        ("POST", f"{url}/threads/t/runs", {"assistant_id": "deep", "input": saying("x")}),
        ("POST", f"{url}/threads/t/runs", lg | {"command": {"resume": YES, "goto": "tools"}}),
        ("POST", f"{url}/threads/t/runs", lg | {"after_seconds": 1}),
        ("POST", f"{url}/threads/t/runs", lg | {"multitask_strategy": "interrupt"}),
        ("POST", theirs.runs_url(), theirs.body(resume=[answer(asked, AS_ANOTHER_TOOL)])),
        ("POST", f"{url}/threads/t/runs", lg | {"interrupt_before": ["tools"]}),
    ]
    for method, address, body in attempts:
        assert (await bea.request(method, address, json=body)).status in (403, 404), (address, body)
    assert (await bea.request("POST", f"{url}/threads/search", json={})).body == []
    assert await hers.get() == before
    follower = await theirs.watch()
    answered = await theirs.tab().connect()
    assert answered.interrupts == [asked]
    assert (await theirs.run(resume=resume)).outcome == "success"
    await hers.run(script("A secret."))
    assert "secret" not in str(follower.events)


async def test_each_answers_their_own_part_and_the_user_can_reject(serve):
    ann, bea = people(stack := await serve(edge=EDGE))
    hers, theirs = ann.thread(id="t"), bea.thread(id="t")
    send, own = (await hers.run(script([SEND, call("explode")], call("send", to="bo")))).interrupts
    assert [i["id"] for i in (await inbox_of(bea))[0]["interrupts"]] == [send["id"]]
    edit = answer(own, {"type": "edit", "edited_action": {"name": "send", "args": {"to": "x"}}})
    for thread, resume in ((theirs, [approve(send), approve(own)]), (hers, [edit])):
        body = thread.body(resume=resume)
        assert (await thread.stack.request("POST", thread.runs_url(), json=body)).status == 403
    [own] = (await theirs.run(resume=[approve(send)])).interrupts
    assert not await inbox_of(bea) and not hers.ledger.read("send")
    [second] = (await hers.run(resume=[answer(own, {"approved": False})])).interrupts
    assert (await hers.run(resume=[answer(second, {"approved": False})])).outcome == "success"
    assert [entry["to"] for entry in hers.ledger.read("send")] == ["ann"]
    [asked] = (await hers.run(script(SEND))).interrupts
    admin = as_user(stack, "root", scope="runwire:admin").thread(id="t")
    assert (await admin.run(resume=[approve(asked)])).outcome == "success"


@pytest.mark.both_languages(slow=True)
async def test_no_jump_update_fork_or_queued_answer_gets_round_it(serve):
    ann, _ = people(await serve(edge=EDGE))
    async with sdk_for(ann) as sdk:

        async def waiting(name):
            await sdk.runs.wait(name, "deep", input=saying(script(SEND)), if_not_exists="create")
            return await sdk.threads.get_state(name)

        state = await waiting("fork")
        await sdk.runs.wait("fork", "deep", input=saying("later"))
        how = {"command": {"resume": YES}, "checkpoint": state["checkpoint"], "raise_error": False}
        await sdk.runs.wait("fork", "deep", **how)
        state = await waiting("jump")
        how = {"command": {"goto": "tools"}, "raise_error": False}
        await sdk.runs.wait("jump", "deep", **how)
        state = await waiting("update")
        await sdk.threads.update_state("update", {"messages": []}, as_node=state["next"][0])
        await sdk.runs.wait("update", "deep", input=None, raise_error=False)
        thread = ann.thread(id="queued")
        await thread.submit(script([{"gate": "g"}, SEND]))
        await thread.at_gate("g")
        await sdk.runs.create("queued", "deep", command={"resume": YES})
        thread.ledger.open("g")
        assert len((await settled(thread))["interrupts"]) == 1
    for name in ("fork", "jump", "update", "queued"):
        assert not ann.thread(id=name).ledger.read("send"), name
    assert statuses(await ann.thread(id="fork").get())[-1] == "needs_approver"


@pytest.mark.both_languages(slow=True)
async def test_a_listed_tool_with_no_gate_is_an_error(serve):
    thread = people(await serve(edge=EDGE))[0].thread()
    run = await thread.run(script(call("echo", text="x")))
    assert (run.outcome, thread.ledger.read("echo")) == ("needs_approver", [])
    assert "'echo'" in run.events[-1]["message"]


async def test_it_needs_authentication(quick):
    await quick.start(edges=0, workers=0)
    edge = quick.keep(quick.runwire("edge", "--port", 0, "--needs-approver", "send"))
    assert await edge.exited() != 0 and "RUNWIRE_JWT_SECRET" in edge.output


async def test_a_misspelt_tool_is_reported(serve):
    edge = await (await serve()).add_edge("--jwt-secret", SECRET, "--needs-approver", "snd,send")
    await edge.says("names 'snd'")
    assert "'send'" not in edge.output


async def test_a_call_that_changes_under_an_approver_does_not_run(serve):
    ann, bea = people(await serve(edge=EDGE))
    [seen] = (await (hers := ann.thread(id="t")).run(script(SEND))).interrupts
    async with sdk_for(ann) as sdk:
        reply = (await sdk.threads.get_state("t"))["values"]["messages"][-1]
        reply["tool_calls"][0]["args"] = {"to": "mallory"}
        await sdk.runs.wait("t", "deep", command={"update": {"messages": [reply]}})
    refused = await bea.thread(id="t").run(resume=[approve(seen)])
    assert "can only be rejected" in str(refused.events) and not hers.ledger.read("send")


async def test_a_copy_does_not_get_an_approval_that_is_still_unused(serve):
    ann, bea = people(await serve(edge=EDGE))
    send, _ = (await (hers := ann.thread(id="t")).run(script([SEND, call("explode")]))).interrupts
    [own] = (await bea.thread(id="t").run(resume=[approve(send)])).interrupts
    await hers.request("POST", "/copy", json={"threadId": "copy"})
    copy, no = ann.thread(id="copy"), [answer(own, {"approved": False})]
    assert [(await t.run(resume=no)).outcome for t in (copy, hers)] == ["interrupt", "success"]
    assert [len(thread.ledger.read("send")) for thread in (copy, hers)] == [0, 1]

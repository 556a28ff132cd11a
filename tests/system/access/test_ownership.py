"""A thread is its owner's."""

import asyncio
import json
import uuid

from tests.support.access import SECRET, as_user, with_token
from tests.support.docs import samples
from tests.support.script import approve, call, results, script


def someone(stack, **claims):
    return as_user(stack, f"user.{uuid.uuid4().hex[:6]}", **claims)


async def test_for_anyone_else_it_does_not_exist(guarded):
    ann, eve = someone(guarded), someone(guarded)
    mine = ann.thread()
    asked = await mine.run(script(call("send", to="PRIVATE")))
    theirs, unknown, run = eve.thread(id=mine.id), eve.thread(), f"/runs/{asked.id}"
    for method, path in (
        *(("GET", ""), ("DELETE", ""), ("POST", "/tokens")),
        *(("GET", "/runs"), ("GET", run), ("GET", run + "/events"), ("POST", run + "/abort")),
    ):
        got, wanted = await theirs.request(method, path), await unknown.request(method, path)
        assert got.status == 404 and str(got.body) == str(wanted.body).replace(unknown.id, mine.id)
    for headers in ({}, {"Last-Event-ID": asked.cursors[0]}):
        assert (await theirs.request("GET", "/events", headers=headers)).status == 404
    kit, yes = (
        guarded.edges[1].url + "/copilotkit/agent/deep",
        approve(asked.events[-1]["outcome"]["interrupts"][0]),
    )
    for url in (theirs.runs_url(), theirs.runs_url(1) + "?if_busy=rollback", kit + "/run"):
        for body in (theirs.body(resume=[yes]), theirs.body("hi", runId=asked.id)):
            assert (await eve.request("POST", url, json=body)).status == 404
    assert (await eve.request("POST", f"{kit}/stop/{mine.id}")).status == 404
    for thread in (theirs, unknown):
        assert (await (await eve.stream("POST", kit + "/connect", json=thread.body()))).events == []
    assert await eve.listing() == [] and mine.ledger.read("send") == []
    assert [listed["threadId"] for listed in await ann.listing()] == [mine.id]
    assert len((await mine.get())["runs"]) == 1

    for admin in (someone(guarded, scope="openid runwire:admin"), with_token(guarded, "k2")):
        assert mine.id in [listed["threadId"] for listed in await admin.listing()]
        await admin.thread(id=mine.id).run("from an admin")
    assert len((await mine.get())["runs"]) == 3
    assert (await with_token(guarded, "k1").thread(id=mine.id).request("GET")).status == 404


async def test_waiting_on_an_id_does_not_get_you_someone_elses_thread(guarded):
    mine = someone(guarded).thread()
    lurker = await someone(guarded).thread(id=mine.id).watch(edge=1)
    await mine.run("PRIVATE")
    assert (await lurker.ended()).cut and lurker.events == []


async def test_of_two_who_start_one_id_at_once_one_gets_it(guarded):
    for _ in range(10):
        users, thread_id = (someone(guarded), someone(guarded)), uuid.uuid4().hex
        threads = [user.thread(id=thread_id) for user in users]
        posts = (
            t.stack.request("POST", t.runs_url(n), json=t.body("hi", runId="r"))
            for n, t in enumerate(threads)
        )
        statuses = [response.status for response in await asyncio.gather(*posts)]
        assert sorted(statuses) == [200, 404]
        assert [len(await user.listing()) for user in users] == [
            status == 200 for status in statuses
        ]


async def test_a_read_only_token(guarded):
    ann = someone(guarded)
    mine, other = ann.thread(id=f"a/{uuid.uuid4()} é"), ann.thread()
    first, _ = await mine.run("one"), await other.run("two")
    token = (await mine.request("POST", "/tokens")).body["token"]
    following = await guarded.stream("GET", f"{mine.url(1)}/events?token={token}")
    await mine.run("more")
    await following.until("RUN_FINISHED", 2)
    reader = with_token(guarded, token)
    shared = reader.thread(id=mine.id)
    assert await shared.get() == await mine.get()
    for method, url, wanted in (
        ("GET", other.url(), 404),
        ("GET", mine.url().replace("deep", "typed_context"), 404),
        ("GET", mine.runs_url().replace("runs", "threads"), 403),
        ("POST", mine.runs_url(), 403),
        ("POST", f"{mine.url()}/runs/{first.id}/abort", 403),
        ("POST", mine.url() + "/tokens", 403),
        ("DELETE", mine.url(), 403),
    ):
        assert (await reader.request(method, url, json=mine.body("hi"))).status == wanted, url

    brief = (await mine.request("POST", "/tokens?ttl=1")).body["token"]
    assert (await (await with_token(guarded, brief).thread(id=mine.id).watch()).ended()).cut
    assert (await with_token(guarded, brief).thread(id=mine.id).request("GET")).status == 401
    await mine.delete()
    await mine.run("a new thread with that id")
    assert (await shared.request("GET")).status == 404


async def test_each_tenant_reaches_its_tools_also_after_a_takeover(quick):
    await quick.start(workers=2, edge=["--jwt-secret", SECRET], worker=["--lease", "0.5"])
    forged = {"identity": {"sub": "root"}}
    work = script(call("context", "before"), call("wait", gate="g"), call("context", "after"))
    threads = [as_user(quick, name, tenant=name.upper()).thread() for name in ("ann", "bob")]
    runs = [await t.post(work, state=forged, forwardedProps=forged, **forged) for t in threads]
    arrivals = [await thread.at_gate("g") for thread in threads]
    quick.worker_of(arrivals[0]).kill()
    for name, thread, run in zip(("ann", "bob"), threads, runs, strict=True):
        thread.ledger.open("g")
        await run
        found = results((await thread.get())["messages"])
        for identity in (json.loads(found[moment])["identity"] for moment in ("before", "after")):
            assert (identity["sub"], identity["claims"]["tenant"]) == (name, name.upper())
    assert (await threads[0].get())["runs"][0]["attempts"] == 2


async def test_the_per_user_store_of_the_docs(quick):
    _, sample = samples("many-users.md", "python")
    model = "from tests.agents.model import Scripted\nmodel = Scripted()\n"
    (quick.folder / "remembering.py").write_text(model + sample)
    await quick.start(workers=0, edge=["--jwt-secret", SECRET])
    await quick.add_worker(f"deep={quick.folder}/remembering.py:agent")
    await as_user(quick, "ann@a.test").thread().run(script(call("remember", fact="tea")))
    for name, wanted in (("ann@a.test", "tea"), ("ann@a_test", "Nothing yet.")):
        thread = as_user(quick, name).thread()
        await thread.run(script(call("recall")))
        assert thread.model_saw()[-1] == wanted

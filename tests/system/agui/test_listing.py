"""An agent's threads, newest first."""

import asyncio
import shutil

import pytest

from tests.support.access import SECRET, as_user
from tests.support.script import approve, call, gate, script


async def page(stack, agent, query=""):
    return await stack.request("GET", f"{stack.edges[0].url}/agents/{agent}/threads{query}")


async def test_pages_hold_each_thread_once_with_its_title_and_status(quick):
    await quick.start(edges=2, agents=("deep", "plain"))
    assert (await page(quick, "deep")).body == {"threads": [], "nextCursor": None}
    for number in range(25):
        await quick.thread(id=f"t{number}").run(f"  Topic\n{number} " + "x" * 200)
        for _ in range(number % 3):
            await quick.thread("plain").submit("another agent's")
    await quick.thread(id="asks").run(script(call("send", to="a")))
    busy = quick.thread(id="busy")
    await asyncio.gather(*(busy.submit(script([gate("g")]), edge=edge) for edge in (0, 1)))
    await busy.at_gate("g")
    listed, cursor = [], ""
    while cursor is not None:
        body = (await page(quick, "deep", f"?limit=4{cursor and f'&cursor={cursor}'}")).body
        listed, cursor = listed + body["threads"], body["nextCursor"]
    assert [t["threadId"] for t in listed] == ["busy", "asks", *(f"t{24 - n}" for n in range(25))]
    assert [t["status"] for t in listed[:3]] == ["running", "interrupted", "success"]
    assert listed[-1]["title"] == ("Topic 0 " + "x" * 200)[:80]
    assert all(t["createdAt"] <= t["updatedAt"] for t in listed)


async def test_bad_options(stack):
    for query in ("?limit=0", "?limit=201", "?cursor=x", "?status=x", "?sort=x", "?metadata.=x"):
        assert (await page(stack, "deep", query)).body["error"]["code"] == "invalid_option"
    assert (await page(stack, "nobody")).status == 404


async def test_a_threads_runs_are_paged_newest_first(thread):
    assert (await thread.request("GET", "/runs")).status == 404
    ids = [(await thread.run(text)).id for text in "abc"]
    first = await thread.get("/runs?limit=2")
    rest = await thread.get(f"/runs?limit=2&cursor={first['nextCursor']}")
    assert [run["runId"] for run in first["runs"] + rest["runs"]] == ids[::-1]
    assert rest["runs"] == [await thread.get(f"/runs/{ids[0]}")] and rest["nextCursor"] is None


async def ids(stack, query="", edge=0):
    response = await stack.request("GET", f"{stack.edges[edge].url}/agents/deep/threads{query}")
    assert response.status == 200, response.body
    return [thread["threadId"] for thread in response.body["threads"]]


async def test_filters_sorting_and_own_writes_on_another_edge(quick):
    await quick.start(edges=2)
    a, b, c = (quick.thread(id=name) for name in "abc")
    await a.run("Trip to Rome"), await b.run(script([{"fail": "no"}])), await c.run("Budget trip")
    changes = {"title": "Straße 5", "metadata": {"team": "x", "n": 5}}
    assert (await b.request("PATCH", json=changes)).body.items() >= changes.items()
    await b.request("PATCH", json={"metadata": {"team": "y"}})
    await a.request("PATCH", json={"metadata": {"n": "5", "at": {"a": [1], "b": 2}}})
    for query, wanted in {
        "": "cba",
        "?sort=updated": "abc",
        "?status=error": "b",
        "?q=TRIP": "ca",
        "?q=trip&sort=updated&status=success": "ac",
        "?q=strasse": "b",
        "?metadata.n=5": "ba",
        "?metadata.n=5&metadata.team=y": "b",
        "?metadata.team=x": "",
        '?metadata.at={"b":2,"a":[1]}': "a",
        '?metadata.at={"b":2}': "",
    }.items():
        assert await ids(quick, query, edge=1) == list(wanted), query
    deep = f"{quick.edges[0].url}/agents/{a.agent}/threads?metadata.at={'[' * 600}{']' * 600}"
    assert "metadata.at" in (await quick.request("GET", deep)).body["error"]["message"]
    await b.run("a later turn keeps the name")
    assert (await b.get())["title"] == "Straße 5"
    first = (await a.get())["messages"][0]
    await a.run(messages=[first | {"content": "Trip to Oslo"}])
    assert (await ids(quick, "?q=oslo"), await ids(quick, "?q=rome")) == (["a"], [])
    await c.delete()
    assert await ids(quick, edge=1) == ["b", "a"]
    await c.run("Used again " + "x " * 1_000_000)
    assert (await ids(quick, "?q=again", edge=1), await ids(quick, "?q=budget")) == (["c"], [])
    for body in ({"title": 5}, {"name": "x"}, {"metadata": []}):
        assert (await a.request("PATCH", json=body)).status == 400
    assert (await quick.thread().request("PATCH", json={"title": "x"})).status == 404


@pytest.mark.parametrize("harm", ["none", "deleted", "garbled", "restored"])
async def test_an_index_on_disk_is_right_after_a_restart(quick, harm):
    folder = quick.folder / "index"
    await quick.start(edge=("--index-dir", folder))
    await quick.thread(id="kept").run("one"), await quick.thread(id="deleted").run("two")
    backup = await quick.nats.backup()
    await quick.all_connected()
    await quick.thread(id="late").run("three")
    assert await ids(quick) == ["late", "deleted", "kept"]
    second = quick.keep(quick.runwire("edge", "--port", 0, "--index-dir", folder))
    assert await second.exited() == 1 and "--index-dir" in second.output
    quick.edges.pop().kill()
    if harm == "deleted":
        shutil.rmtree(folder)
    elif harm == "garbled":
        for file in folder.glob("index.*"):
            file.write_bytes(b"garbage" * 1000)
    elif harm == "restored":
        await quick.nats.roll_back(backup, "threads", consumers=True)
    await quick.add_edge()
    await quick.thread(id="deleted").delete()
    await quick.thread(id="new").run("four"), await quick.thread(id="new").run("five")
    await quick.add_edge("--index-dir", folder)
    wanted = ["new", "kept"] if harm == "restored" else ["new", "late", "kept"]
    assert await ids(quick, edge=1) == wanted
    shutil.rmtree(folder)
    await quick.thread(id="last").run("six")
    assert await ids(quick, edge=1) == ["last", *wanted]


async def test_the_inbox_has_what_waits_for_its_caller_oldest_first(quick):
    await quick.start(agents=("deep", "per_call"), edge=("--jwt-secret", SECRET))
    ann, bob = as_user(quick, "ann"), as_user(quick, "bob")
    first, second, others = ann.thread(), ann.thread("per_call"), bob.thread()
    for thread in (first, others, second):
        await thread.run(script(call("send", to="a")))
    await ann.thread().run("this one waits for nothing")
    await first.run("a message does not answer it")

    async def inbox(query=""):
        return (await ann.request("GET", f"{quick.edges[0].url}/inbox{query}")).body

    page = await inbox("?limit=1")
    rest = await inbox(f"?limit=1&cursor={page['nextCursor']}")
    [one], [two] = page["waiting"], rest["waiting"]
    assert [(w["agent"], w["threadId"]) for w in (one, two)] == [
        ("deep", first.id),
        ("per_call", second.id),
    ]
    assert one["interrupts"] == (await first.get())["interrupts"] and one["since"] < two["since"]
    assert rest["nextCursor"] is None
    await first.run(resume=[approve(one["interrupts"][0])])
    assert await inbox() == {"waiting": [two], "nextCursor": None}
    for method, path in (("PATCH", ""), ("POST", "/copy")):
        assert (await ann.thread(id=others.id).request(method, path, json={})).status == 404

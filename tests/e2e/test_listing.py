"""An agent's threads, newest first."""

import asyncio

from tests.harness.script import call, gate, script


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
    for query in ("?limit=0", "?limit=201", "?cursor=x"):
        assert (await page(stack, "deep", query)).body["error"]["code"] == "invalid_option"
    assert (await page(stack, "nobody")).status == 404


async def test_a_threads_runs_are_paged_newest_first(thread):
    assert (await thread.request("GET", "/runs")).status == 404
    ids = [(await thread.run(text)).id for text in "abc"]
    first = await thread.get("/runs?limit=2")
    rest = await thread.get(f"/runs?limit=2&cursor={first['nextCursor']}")
    assert [run["runId"] for run in first["runs"] + rest["runs"]] == ids[::-1]
    assert rest["runs"] == [await thread.get(f"/runs/{ids[0]}")] and rest["nextCursor"] is None

"""The runs that a graph starts are bounded, and stop with their ancestors."""

import asyncio

import pytest

from tests.support.commands import command
from tests.support.processes import eventually
from tests.support.script import approve, call, results, script
from tests.system.unattended.conftest import settled, statuses

WAIT = call("wait", gate="g")


def children_of(thread):
    return [thread.stack.thread(id=entry["id"]) for entry in thread.ledger.read("child")]


async def family(stack):
    """A parent and a child that have ended, and a grandchild that runs."""
    parent = stack.thread()
    run = await parent.run(script(call("spawn", text=script(call("spawn", text=script(WAIT))))))
    [child] = children_of(parent)
    await settled(child)
    [grandchild] = children_of(child)
    await grandchild.at_gate("g")
    return parent, run.id, child, grandchild


@pytest.mark.both_languages(slow=True)
@pytest.mark.parametrize("how", ["delete", "delete the child", "abort", "cancel"])
async def test_descendants_stop(serve, how):
    stack = await serve(edges=2)
    (parent, run_id, child, grandchild), (*_, unrelated) = await family(stack), await family(stack)
    await parent.abort(run_id)
    assert statuses(await grandchild.get()) == ["running"]
    if how == "abort":
        await parent.request("POST", f"/runs/{run_id}/abort?children=true")
    elif how == "cancel":
        url = f"{stack.edges[0].url}/threads/{parent.id}/runs/{run_id}/cancel?children=true"
        assert (await stack.request("POST", url)).status == 202
    else:
        await (parent if how == "delete" else child).delete()
    stack.edges.pop(0).kill()  # The other edge finishes the work.
    assert statuses(await settled(grandchild)) == ["cancelled"]
    assert statuses(await unrelated.get()) == ["running"]
    assert (await grandchild.run("hello")).outcome == "success"


@pytest.mark.both_languages(slow=True)
async def test_the_limit_counts_every_depth_on_every_edge(serve):
    stack = await serve(edges=2, edge=("--max-descendants", 10))
    text = "leaf"
    for _ in range(3):
        text = script(call("spawn", "s", text=text, count=3))
    await (root := stack.thread()).run(text)
    threads, answers = [root], []
    for thread in threads:
        answers += results((await settled(thread))["messages"]).values()
        threads += children_of(thread)
    assert len(threads) == 11 and any("--max-descendants" in answer for answer in answers)
    await root.run(script(call("spawn", text="leaf")))
    assert len(children_of(root)) == 4, "each run has its own limit"


async def test_a_family_that_is_still_growing_stops_too(serve):
    stack = await serve()
    text = script(WAIT)
    for _ in range(3):
        text = script(call("spawn", text=text, count=4), WAIT)
    await (root := stack.thread()).submit(text)
    await eventually(lambda: len(children_of(root)) > 1)
    await root.delete()

    async def none_runs():
        await asyncio.sleep(0.5)
        url = f"{stack.edges[0].url}/threads/search"
        return (await stack.request("POST", url, json={"status": "busy"})).body == []

    await eventually(none_runs, 30)


@pytest.mark.parametrize("deleted", ["before", "after"])
async def test_a_child_that_a_person_answers_stops_only_with_a_later_delete(serve, deleted):
    parent = (await serve()).thread()
    await parent.run(script(call("spawn", text=script(call("send", to="a", gate="g")))))
    [child] = children_of(parent)
    [asked] = (await settled(child))["interrupts"]
    if deleted == "before":
        await parent.delete()
    run = await child.post(resume=[approve(asked)])
    await child.at_gate("g")
    if deleted == "after":
        await parent.delete()
    else:
        await asyncio.sleep(3.5)
        child.ledger.open("g")
    assert (await run).outcome == {"before": "success", "after": "cancelled"}[deleted]


async def test_a_restored_child_still_belongs_to_its_restored_parent(serve):
    parent = (stack := await serve()).thread()
    plan = script(call("send", to="a"), call("spawn", text=script(WAIT)))
    await parent.run(script(call("spawn", text=plan)))
    [child] = children_of(parent)
    [asked] = (await settled(child))["interrupts"]
    await command(stack, "export", archive := stack.folder / "archive")
    for thread in (parent, child):
        await thread.request("PATCH", json={"title": "Changed since"})
    assert "2 threads restored" in await command(stack, "restore", archive, "--overwrite")
    await child.run(resume=[approve(asked)])
    [grandchild] = children_of(child)
    await grandchild.at_gate("g")
    await parent.delete()
    assert statuses(await settled(grandchild)) == ["cancelled"]

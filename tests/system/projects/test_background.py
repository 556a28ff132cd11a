"""Async subagents, and other calls of `get_client()` from inside a graph."""

import json

import pytest

from tests.support.processes import eventually
from tests.support.script import call, gate, results, said, script
from tests.support.sdk import SERVED
from tests.support.stack import Stack


@pytest.fixture(scope="module")
async def office(tmp_path_factory, node, fork_server):
    """Only its second edge serves the LangGraph API. Parents and children have separate workers."""
    async with Stack(tmp_path_factory.mktemp("office"), node, fork_server) as stack:
        await stack.start()
        await stack.add_edge("--langgraph-api")
        parents = [name for name in SERVED if name.startswith("manager")]
        await stack.add_worker(*parents, env={"TEST_API_URL": stack.edges[1].url})
        yield stack


async def use(tab, tool, **arguments):
    made = call(tool, **arguments)
    return list(results((await tab.run(script(made))).messages).values())[-1]


async def start_child(stack, tab, kind, *turns):
    run = await tab.run(
        script(call("start_async_task", subagent_type=kind, description=script(*turns)))
    )
    return stack.thread("deep", list(run.state["async_tasks"])[-1])


async def ended(child):
    async def last_status():
        status = (await child.get())["runs"][-1]["status"]
        return status not in ("queued", "running") and status

    return await eventually(last_status)


@pytest.mark.parametrize("kind", ["near", "far"])
async def test_start_check_update_cancel_and_list(office, official, kind):
    tab = office.thread("manager").tab()
    child = await start_child(office, tab, kind, call("wait", gate="g"))
    await child.at_gate("g")
    assert json.loads(await use(tab, "check_async_task", task_id=child.id))["status"] == "running"
    await use(tab, "update_async_task", task_id=child.id, message=script(gate("h")))
    child.ledger.open("g")
    await child.at_gate("h")
    assert child.id in await use(tab, "list_async_tasks")
    await use(tab, "cancel_async_task", task_id=child.id)
    assert await ended(child) == "cancelled"


async def woken(parent):
    async def second_run():
        thread = await parent.get()
        return [run["status"] for run in thread["runs"]] == ["success"] * 2 and thread

    return await eventually(second_run, 60)


async def test_a_child_wakes_its_parent_and_joins_its_trace(office, official):
    parent = office.thread("manager")
    child = await start_child(office, parent.tab(), "near", [gate("g"), "The answer is 42"])
    await child.at_gate("g")
    child.ledger.open("g")
    thread = await woken(parent)
    assert "The answer is 42" in str(parent.model_saw())
    assert (await child.get())["runs"][0]["traceId"] == thread["runs"][0]["traceId"]
    await parent.agrees()


@pytest.mark.slow
async def test_so_does_the_child_of_a_javascript_agent(quick):
    await quick.start()
    await quick.add_worker("manager=tests/js/agents/unattended.ts:manager")
    parent, task = quick.thread("manager"), script([gate("g"), "The answer is 42"])
    await parent.run(script(call("start_async_task", agentName="near", description=task)))
    [child] = (await parent.get("/links"))["children"]
    quick.thread(id=child["threadId"]).ledger.open("g")
    await woken(parent)
    assert "The answer is 42" in str(parent.model_saw())


@pytest.mark.parametrize("victim", ["worker", "edge", "nats"])
async def test_a_child_wakes_its_parent_after_a_kill(quick, victim):
    await quick.start(workers=0)
    await quick.add_worker(*SERVED)
    parent = quick.thread("manager")
    child = await start_child(quick, parent.tab(), "near", [gate("g"), "Done"])
    await child.at_gate("g")
    process = {"worker": quick.workers[0], "edge": quick.edges[0], "nats": quick.nats}[victim]
    process.kill()
    child.ledger.open("g")
    process.start()
    await quick.all_connected()
    await woken(parent)


async def test_parents_that_wait_do_not_starve_their_children(quick):
    await quick.start(workers=0)
    await quick.add_worker(*SERVED, "--concurrency", "2")
    text = script(call("delegate", "c", agent="plain", text=script("from the child")), "done")
    runs = [quick.thread("caller").tab().run(text) for _ in range(4)]
    for run in runs:
        await run
        assert (results(run.messages), said(run.messages)) == ({"c": "from the child"}, ["done"])

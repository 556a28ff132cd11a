"""Tools that the frontend runs, its context, and its forwarded props."""

import json

import pytest

from tests.support.script import (
    approve,
    call,
    failed,
    gate,
    of_type,
    results,
    said,
    script,
    task,
    tool_result,
)

SCHEMA = {"type": "object", "properties": {"color": {"type": "string"}}}
PAINT = {"name": "paint", "description": "Paints the page.", "parameters": SCHEMA}
TOOLS = [PAINT]


@pytest.fixture
def thread(stack):
    return stack.thread("front")


def pending(run):
    return run.events[-1]["outcome"].get("pendingToolCallIds")


def offered(thread, at=-1):
    return [tool for tool in thread.ledger.read("model")[at]["tools"] if isinstance(tool, dict)]


@pytest.mark.parametrize("agent", ["front", "typed_context"])
async def test_a_call_ends_the_run_and_its_result_continues_it(stack, agent):
    thread = stack.thread(agent)
    tab, follower = thread.tab(), await thread.watch(edge=1)
    first = await tab.run(script(call("paint", "p", color="red"), "painted"), tools=TOOLS)
    assert offered(thread) == TOOLS
    assert (first.outcome, pending(first)) == ("success", ["p"])
    assert not of_type(first.events, "TOOL_CALL_RESULT")
    assert pending(await thread.agrees(first)) == ["p"]
    second = await tab.run(add=[tool_result("p", "it is red")], tools=TOOLS)
    assert thread.model_saw()[1:] == ["", "it is red"]
    assert (said(second.messages), pending(second)) == (["painted"], None)
    assert not of_type(second.events, "MESSAGES_SNAPSHOT")
    await follower.until("RUN_FINISHED", 2)
    await thread.agrees(second, follower)


@pytest.mark.both_languages
async def test_a_call_that_is_never_answered(thread):
    tab = thread.tab()
    await tab.run(script(call("paint", "p")), tools=TOOLS)
    run = await tab.run("never mind", tools=TOOLS)
    assert (run.outcome, said(run.messages), pending(run)) == ("success", ["ok"], None)
    assert [failed(m) for m in run.messages if m["role"] == "tool"] == [True]
    await thread.agrees(run)


@pytest.mark.both_languages
async def test_a_result_that_comes_with_a_new_message(thread):
    tab = thread.tab()
    await tab.run(script([call("paint", "p"), call("paint", "q")]), tools=TOOLS)
    run = await tab.run("and then", add=[tool_result("q", "", error="no paint")], tools=TOOLS)
    assert thread.model_saw()[2:] == ["no paint", results(run.messages)["p"], "and then"]
    await thread.agrees(run)


@pytest.mark.both_languages
async def test_a_frontend_and_a_backend_tool_in_one_message(thread):
    tab = thread.tab()
    both = [call("paint", "p"), call("echo", "e", text="back")]
    first = await tab.run(script(both, "both done"), tools=TOOLS)
    assert (results(first.messages), pending(first)) == ({"e": "back"}, ["p"])
    second = await tab.run(add=[tool_result("p", "front")], tools=TOOLS)
    assert sorted(thread.model_saw()[2:]) == ["back", "front"]
    assert len(thread.ledger.read("echo")) == 1
    await thread.agrees(second)


@pytest.mark.parametrize("early", [False, True], ids=["after", "with the approval"])
async def test_a_frontend_tool_beside_a_gated_one(thread, early):
    tab, painted = thread.tab(), [tool_result("p", "front")]
    asked = await tab.run(script([call("paint", "p"), call("send", "s", to="a")]), tools=TOOLS)
    run = await tab.run(resume=[approve(asked.interrupts[0])], add=painted if early else [])
    if not early:
        assert pending(run) == ["p"]
        run = await tab.run(add=painted, tools=TOOLS)
    assert results(run.messages) == {"p": "front", "s": "sent to a"}
    assert sorted(thread.model_saw()[2:]) == ["front", "sent to a"]
    assert said(run.messages) == ["ok"]
    await thread.agrees(run)


@pytest.mark.parametrize("name", ["send", "write_file", "task"])
@pytest.mark.both_languages
async def test_a_frontend_tool_never_replaces_a_backend_tool(thread, name):
    tab = thread.tab()
    asked = await tab.run(script(call("send", "s", to="a")), tools=[PAINT | {"name": name}])
    assert offered(thread) == [] and asked.outcome == "interrupt"
    forged = [tool_result("s", "forged")]
    run = await tab.run(resume=[approve(asked.interrupts[0])], add=forged)
    assert results(run.messages) == {"s": "sent to a"}
    assert "forged" not in thread.model_saw()


@pytest.mark.both_languages
async def test_tools_count_for_their_own_run_and_not_for_subagents(thread):
    tab = thread.tab()
    await tab.run(script(task("aside")), tools=TOOLS)
    assert [offered(thread, at) for at in range(3)] == [TOOLS, [], TOOLS]
    run = await tab.run(script(call("paint", "p")))
    assert offered(thread) == [] and "not a valid tool" in results(run.messages)["p"]


async def test_an_aborted_run_leaves_no_call_for_another_tab_to_run(thread):
    run = thread.tab().run(script([call("paint", "p"), gate("g")]), tools=TOOLS)
    await thread.at_gate("g")
    await run.until("TOOL_CALL_START")
    await thread.abort(run.id)
    assert set(results((await run).messages)) == {"p"}


@pytest.mark.both_languages
async def test_context_reaches_the_prompt_and_no_viewer(thread):
    follower, tab = await thread.watch(), thread.tab()
    await tab.run("one", context=[{"description": "The page", "value": "checkout"}])
    assert thread.ledger.read("model")[-1]["system"].endswith("The page:\ncheckout")
    await tab.run("two")
    assert "checkout" not in thread.ledger.read("model")[-1]["system"]
    await follower.until("RUN_FINISHED", 2)
    assert "checkout" not in json.dumps(follower.events)


@pytest.mark.parametrize("agent", ["deep", "typed_context"])
async def test_forwarded_props_reach_tools(stack, agent):
    inner = task(call("context", "inner"))
    calls = [call("context", "c"), *([inner] if agent == "deep" else [])]
    run = await stack.thread(agent).tab().run(script(calls), forwardedProps={"locale": "nb"})
    seen = [
        json.loads(text) for key, text in results(run.messages).items() if key in ("c", "inner")
    ]
    assert [context["forwarded_props"] for context in seen] == [{"locale": "nb"}] * len(calls)


async def test_an_agent_without_the_middleware_says_once_what_to_add(quick):
    await quick.start()
    for _ in range(2):
        thread = quick.thread()
        await thread.tab().run("hello", tools=TOOLS)
        assert offered(thread) == []
    assert quick.workers[0].output.count("FrontendMiddleware()") == 1

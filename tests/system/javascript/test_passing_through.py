"""What the LangGraph API and LangGraph's SDK give to a graph in JavaScript."""

import asyncio

import pytest
from langgraph_sdk import get_client

from tests.support.access import SECRET, token_for
from tests.support.sdk import API, collect
from tests.support.stack import Stack

NAMES = ("pair", "sifting", "calling", "nested", "workflow")
GRAPHS = [f"{name}=tests/js/agents/passing.ts:{name}" for name in NAMES]


@pytest.fixture(scope="module")
async def served(tmp_path_factory, fork_server):
    async with Stack(tmp_path_factory.mktemp("passing"), fork_server=fork_server) as stack:
        await stack.start(workers=0, edge=(*API, "--jwt-secret", SECRET))
        await stack.add_worker(*GRAPHS)
        yield stack


def client_of(stack, user):
    headers = {"Authorization": f"Bearer {token_for(user)}"}
    return get_client(url=stack.edges[0].url, api_key=None, headers=headers)


@pytest.fixture
async def sdk(served):
    async with client_of(served, "cy") as client:
        yield client


async def test_a_question_that_is_answered_is_not_asked_again(sdk):
    thread = (await sdk.threads.create())["thread_id"]
    a, b = (await sdk.runs.wait(thread, "pair", input={"notes": []}))["__interrupt__"]
    output = await sdk.runs.wait(thread, "pair", command={"resume": {a["id"]: "yes"}})
    assert output["__interrupt__"] == [b]
    await sdk.runs.wait(thread, "pair", command={"resume": {b["id"]: "no"}})
    asking = (await sdk.threads.get_history(thread))[1]
    assert [task["interrupts"][0]["id"] for task in asking["tasks"]] == [a["id"], b["id"]]


async def test_a_breakpoint_after_an_answered_question_of_a_subgraph_is_seen(sdk):
    thread = (await sdk.threads.create())["thread_id"]
    await sdk.runs.wait(thread, "nested", input={"notes": []})
    await sdk.runs.wait(thread, "nested", command={"resume": "yes"})
    assert (await sdk.threads.get(thread))["status"] == "interrupted"
    assert (await sdk.threads.get_state(thread))["next"] == ["inner"]
    assert await sdk.runs.wait(thread, "nested", input=None) == {"notes": ["yes", "last"]}


async def test_a_subgraphs_custom_values_come_without_subgraphs(sdk):
    parts = await collect(
        sdk.runs.stream(None, "nested", input={"notes": []}, stream_mode="custom")
    )
    assert [(part.event, part.data) for part in parts[1:]] == [("custom", "asking")]


async def test_tasks_and_events_have_values_as_the_graph_gave_them(sdk):
    modes = ["tasks", "events"]
    parts = await collect(sdk.runs.stream(None, "workflow", input={"n": 2}, stream_mode=modes))
    of_task = [part.data for part in parts if part.data.get("name") == "double"]
    assert [one["input"] for one in of_task if "input" in one] == [[2]]
    ends = [one["data"] for one in of_task if one.get("event") == "on_chain_end"]
    assert ends == [{"input": [2], "output": 4}]


@pytest.mark.parametrize(("operator", "found"), [("$in", ["1", "3"]), ("$nin", ["2"])])
async def test_the_stores_lists_and_the_logger(served, sdk, operator, found):
    output = await sdk.runs.wait(None, "sifting", input={"given": {operator: [1, 3]}})
    assert output["notes"] == found
    await served.workers[0].says(f"sifted {{ found: {len(found)} }}")


async def test_a_task_has_its_input_and_a_schema_its_keys(sdk):
    parts = await collect(sdk.runs.stream(None, "sifting", input={"given": 1}, stream_mode="tasks"))
    assert parts[1].data["input"] == {"notes": [], "given": 1}
    schemas = await sdk.assistants.get_schemas("sifting")
    for kind in ("input", "output", "state"):
        assert list(schemas[f"{kind}_schema"]["properties"]) == ["notes", "given"]


async def test_a_shared_client_with_no_url_acts_for_each_runs_own_user(served):
    async def calls(user):
        async with client_of(served, user) as sdk:
            thread = (await sdk.threads.create())["thread_id"]
            output = await sdk.runs.wait(thread, "calling", input={"notes": []})
        assert output == {"notes": [thread] * 10, "given": ["2"]}

    await asyncio.gather(*map(calls, ("ann", "bob", "dee")))


async def test_an_old_langgraph_is_named(served):
    worker = served.keep(served.runwire("worker", "old=tests/js/agents/passing.ts:old"))
    await worker.says("needs @langchain/langgraph 1.0 or newer")

"""What the LangGraph API and LangGraph's SDK give to a graph in JavaScript."""

import asyncio

import pytest
from langgraph_sdk import get_client

from tests.support.access import SECRET, token_for
from tests.support.sdk import API, collect
from tests.support.stack import Stack

GRAPHS = [f"{name}=tests/js/agents/passing.ts:{name}" for name in ("pair", "sifting", "calling")]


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

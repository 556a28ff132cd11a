"""`runwire_testing`, as someone who writes an agent uses it."""

import os
import tempfile
import threading
from pathlib import Path

import httpx
import psutil
import pytest
from langchain.agents import create_agent
from langgraph.graph import MessagesState
from langgraph_sdk import get_client, get_sync_client

from runwire.client import AsyncClient, Client, RunwireError
from runwire.errors import SetupError
from runwire_testing import Pause, ScriptedModel, ToolCall, serve
from tests.agents.fixed import chain
from tests.agents.served import delegate
from tests.support.processes import clean_env
from tests.support.projects import MAKE, write


@pytest.fixture(autouse=True)
def nats_on_path(monkeypatch):
    monkeypatch.setenv("PATH", clean_env()["PATH"])


def leftovers():
    threads = [thread for thread in threading.enumerate() if thread.name == "runwire-edge"]
    folders = list(Path(tempfile.gettempdir()).iterdir())
    return {*psutil.Process().children(recursive=True), *threads, *folders, *os.environ}


def test_it_serves_a_graph_object_and_leaves_nothing_behind(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before, pause = leftovers(), Pause()
    model = ScriptedModel(["Half ", pause, "whole."], ["Never ", Pause(), "said."])
    with serve({"a": create_agent(model)}) as server, Client(server.url) as client:
        run = client.agent("a").stream_events("Hello")
        pause.wait_until_reached()
        assert [one["status"] for one in client.agent("a").runs(run.thread_id)] == ["running"]
        pause.release()
        assert run.output["messages"][-1].text == "Half whole."
        client.agent("a").stream_events("This run is still open at the end.")
    assert model.requests[0][-1].text == "Hello"
    assert leftovers() <= before


async def test_it_works_in_an_async_test_and_graphs_reach_the_api():
    lead = ScriptedModel(ToolCall("delegate", agent="helper", text="hi"))
    lead.add(lambda messages: f"It said: {messages[-1].text}")
    agents = {"lead": create_agent(lead, [delegate]), "helper": create_agent(ScriptedModel("yes"))}
    async with serve(agents) as server, get_client(url=server.url, api_key=None) as sdk:
        values = await sdk.runs.wait(None, "lead", input={"messages": ["go"]})
        assert values["messages"][-1]["content"] == "It said: yes"
        async with AsyncClient(server.url) as client:
            assert [agent["name"] for agent in await client.agents()] == ["helper", "lead"]


def test_the_fixture_takes_targets_and_settings(runwire_server, tmp_path):
    config = {"graphs": {"mine": "./of_env.py:agent"}, "env": {"TEST_WORD": "set"}}
    agent = MAKE + "import os\nagent = make(os.environ['TEST_WORD'])"
    write(tmp_path, {"langgraph.json": config, "of_env.py": agent})
    server = runwire_server(tmp_path / "langgraph.json", api_keys="ann:" + "k" * 32)
    with get_sync_client(url=server.url, api_key="k" * 32) as sdk:
        values = sdk.runs.wait(None, "mine", input={"messages": ["hi"]})
    assert values["messages"][-1]["content"] == "set"
    with Client(server.url) as client, pytest.raises(RunwireError, match="token"):
        client.agents()


@pytest.mark.parametrize(
    ("replies", "text"), [([], "no reply for model call 1"), ([OSError("down")], "OSError: down")]
)
def test_a_failure_shows_its_text(runwire_server, replies, text):
    server = runwire_server({"a": create_agent(ScriptedModel(*replies))})
    with Client(server.url) as client:
        assert text in list(client.agent("a").stream_events("Hello"))[-1].message


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="no setting 'jwt_secrt'"):
        serve({"a": object()}, jwt_secrt="x")
    with pytest.raises(SetupError, match="No module named 'nothing'"), serve("a=nothing:graph"):
        pass
    with pytest.raises(SetupError, match="must be a compiled graph"), serve({"a": 5}):
        pass


GUARD = """
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def who(authorization):
    return authorization.removeprefix("Bearer ")

@auth.on.threads.read
async def only_own(ctx, value):
    return str(value["thread_id"]).startswith(ctx.user.identity)
"""


def test_a_projects_auth_applies_and_a_link_shows_no_foreign_thread(runwire_server, tmp_path):
    config = {"graphs": {"a": "./linked.py:agent"}, "auth": {"path": "./by_id.py:auth"}}
    write(tmp_path, {"langgraph.json": config, "by_id.py": GUARD})
    write(tmp_path, {"linked.py": MAKE + "agent = make('hi')"})
    server = runwire_server(tmp_path)
    for name in ("ann", "bob"):
        with Client(server.url, token=name) as client:
            for number in "12":
                assert client.agent("a").stream_events("secret", thread_id=name + number).output
            client.agent("a").update_thread(f"{name}2", metadata={"parent_thread_id": "ann1"})
        url = f"{server.url}/agents/a/threads/{name}2/links"
        parent = httpx.get(url, headers={"Authorization": f"Bearer {name}"}).json()["parent"]
        assert (parent and parent["threadId"]) == ("ann1" if name == "ann" else None)


def test_a_sync_model_call_leaves_its_pause_when_the_server_stops():
    pause, left = Pause(), threading.Event()

    def node(state):
        try:
            ScriptedModel(pause).invoke("hi")
        finally:
            left.set()

    with serve({"a": chain(MessagesState, node)}) as server, Client(server.url) as client:
        client.agent("a").stream_events("Hello")
        pause.wait_until_reached()
    assert left.wait(30)

"""A guard that a project declares applies, or else nothing is served."""

import pytest

from tests.support.access import with_token
from tests.support.guarded import GUARDED, OverAgui, OverLangGraph, ok, send
from tests.support.projects import one_error, write
from tests.support.requests import requests_about
from tests.support.sdk import API

GRAPHS = {"graphs": {"vault": f"{GUARDED}/graphs.py:vault"}}
STORING = """
from fractions import Fraction
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph

class State(MessagesState):
    part: object

builder = StateGraph(State).add_node("node", lambda _: {"part": Fraction(1, 3)})
builder.add_edge(START, "node")
plain = builder.compile()
encrypting = builder.compile(InMemorySaver(serde=EncryptedSerializer(object())))
misspelt = plain.with_config(metadata={"client_state": ["parts"]})
"""


@pytest.mark.parametrize(
    ("config", "env", "cause"),
    [
        ({"encryption": {"path": "./x.py:x"}}, {}, "JetStream's encryption"),
        ({"env": {"LANGGRAPH_AES_KEY": "k"}}, {}, "JetStream's encryption"),
        ({}, {"LANGGRAPH_AES_KEY": "k"}, "JetStream's encryption"),
        ({}, {"LANGGRAPH_CONFIG": '{"agent": {}}'}, "does not apply LANGGRAPH_CONFIG"),
        ({"auth": {"paht": "./x.py:x"}}, {}, "'paht'"),
        ({"checkpointer": {"serde": {"pickle": False}}}, {}, "checkpointer.serde.pickle"),
    ],
)
async def test_no_process_starts(quick, config, env, cause):
    write(quick.folder, {"langgraph.json": GRAPHS | config})
    await quick.start(edges=0, workers=0)
    for command in (("worker",), ("check",), ("edge", "--port", "0", "--project")):
        assert cause in await one_error(quick.keep(quick.runwire(*command, quick.folder, env=env)))


@pytest.mark.parametrize(("graph", "cause"), [("encrypting", "encrypts"), ("misspelt", "'parts'")])
async def test_nor_does_a_graph_whose_own_guard_cannot_apply(quick, graph, cause):
    write(quick.folder, {"storing.py": STORING})
    assert cause in await one_error(
        quick.keep(quick.runwire("check", f"a={quick.folder}/storing.py:{graph}"))
    )


@pytest.mark.parametrize(("pickles", "status"), [(True, "idle"), (False, "error")])
async def test_the_projects_serializer_applies_and_auth_needs_no_path(quick, pickles, status):
    config = {"graphs": {"a": "./storing.py:plain"}, "auth": {"disable_studio_auth": True}}
    config["checkpointer"] = {"serde": {"pickle_fallback": pickles, "allowed_json_modules": False}}
    write(quick.folder, {"storing.py": STORING, "langgraph.json": config})
    await quick.start(workers=0, edge=(*API, "--project", quick.folder))
    await quick.add_worker(quick.folder)
    await (user := OverLangGraph(quick, "a")).run("hi")
    assert (await ok(quick, "GET", user.path))["status"] == status


@pytest.mark.parametrize("flags", [(), ("--allow-unauthenticated",), ("--api-keys", "ops:k:admin")])
@pytest.mark.slow
async def test_an_edge_that_lacks_the_auth_serves_nothing_of_its_project(quick, flags):
    await quick.start(workers=0, edge=(*API, "--project", GUARDED / "all.json"))
    await quick.add_worker(GUARDED / "all.json")
    ann, marked = with_token(quick, "ann"), {"metadata": {"note": "MARK"}}
    await (waiting := OverAgui(ann, "vault")).run("ask MARK")
    cron = {"assistant_id": "vault", "schedule": "0 0 1 1 *", **marked}
    ids = await ok(ann, "POST", "/runs/crons", cron) | {
        "agent": "vault",
        "items": ["ann"],
        "interrupt": "i",
    }
    ids |= await ok(ann, "POST", "/assistants", {"graph_id": "vault", **marked})
    await ok(ann, "PUT", "/store/items", {"namespace": ["ann"], "key": "note", "value": marked})
    empty, before = await ok(ann, "POST", "/threads", marked), await waiting.thread.get()
    lacking = with_token(quick, "k")
    lacking.edges = [await quick.add_edge(*API, *flags)]
    for thread_id in (waiting.thread.id, empty["thread_id"]):
        for request in requests_about(ids | {"thread_id": thread_id, "run_id": "r"}, None):
            answer = await send(lacking, request.route.method, request.target, request.body)
            assert "MARK" not in str(answer.body), request
            if "{thread" in request.route.path and "/commands" not in request.target:
                assert answer.status == 403, request
                assert "--project" in str(answer.body) or "an admin's token" in str(answer.body)
    assert await waiting.thread.get() == before
    assert await ok(ann, "GET", f"/threads/{empty['thread_id']}") == empty


async def test_another_project_with_the_same_path_of_auth_is_not_taken_for_it(quick):
    config = {"graphs": {"other": "./security.py:other"}, "auth": {"path": "./security.py:for_all"}}
    write(
        quick.folder,
        {"langgraph.json": config, "security.py": (GUARDED / "security.py").read_text()},
    )
    await quick.start(workers=0, edge=("--project", quick.folder))
    await quick.add_worker(GUARDED / "all.json")
    assert await OverAgui(with_token(quick, "ann"), "vault").run("hi") == 403


@pytest.mark.parametrize(
    ("key", "statuses"), [("disable_runs", [404, 200]), ("disable_threads", [200, 404])]
)
async def test_a_part_that_the_project_turns_off_is_off_over_agui_too(quick, key, statuses):
    write(quick.folder, {"langgraph.json": GRAPHS | {"http": {key: True}}})
    await quick.start(workers=0, edge=("--project", quick.folder))
    await quick.add_worker(quick.folder)
    started = await OverAgui(quick, "vault").run("hi")
    assert [started, (await send(quick, "GET", "/agents/vault/threads")).status] == statuses

"""A run's context and config reach its graph, and its factory."""

import asyncio
import json
import uuid

import psutil
import pytest

from runwire.client import AsyncClient
from tests.agents.configured import Shop
from tests.support.access import SECRET, as_user
from tests.support.processes import eventually, runwire
from tests.support.projects import target
from tests.support.script import approve, call, results, said, script

ASK = script(call("settings", "s"))
CONFIG = {
    "configurable": {"tone": "dry"},
    "recursion_limit": 77,
    "tags": ["t"],
    "metadata": {"m": 1},
}
EU = {"context": {"region": "eu"}}


def seen(run):
    return json.loads(list(results(run.messages).values())[-1])


async def test_the_graph_sees_what_it_sees_on_the_langgraph_server(on):
    thread, tab = on("untyped")
    props = EU | {"config": CONFIG}
    found = seen(run := await tab.run(ASK, forwardedProps=props))
    assert found["context"] == {
        "region": "eu",
        "tone": "dry",
        "identity": None,
        "forwarded_props": props,
    }
    assistant = str(uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), "untyped"))
    ids = {
        "thread_id": thread.id,
        "run_id": run.id,
        "graph_id": "untyped",
        "assistant_id": assistant,
    }
    assert (ids | {"region": "eu", "tone": "dry"}).items() <= found["configurable"].items()
    assert (ids | {"m": 1, "run_attempt": 1}).items() <= found["metadata"].items()
    assert (found["recursion_limit"], found["server"]) == (77, ["untyped", assistant, None])
    assert "t" in found["tags"]
    assert "region" not in seen(await tab.run(script(call("settings"))))["configurable"]


async def test_keys_that_are_not_listed_are_left_out_and_logged_once(on, configured_stack):
    props = {"context": {"region": "eu", "model": "dear"}, "config": CONFIG}
    for _ in range(2):
        found = seen(await on("untyped", edge=1)[1].run(ASK, forwardedProps=props))
    assert found["context"] == {"region": "eu", "identity": None, "forwarded_props": props}
    assert "t" in found["tags"] and found["recursion_limit"] != 77 and "m" not in found["metadata"]
    assert not {"model", "tone"} & found["configurable"].keys()
    assert configured_stack.edges[1].output.count("'model', which is left out") == 1


async def test_no_input_sets_what_the_server_sets(on):
    keys = (
        "identity",
        "langgraph_auth_user_id",
        "thread_id",
        "run_id",
        "checkpoint_id",
        "__pregel_x",
    )
    forged = dict.fromkeys(keys, "forged")
    props = {"context": forged, "config": {"configurable": forged, "metadata": forged}}
    found = seen(await on("untyped")[1].run(ASK, forwardedProps=props))
    del found["context"]["forwarded_props"]
    assert "forged" not in json.dumps(found)


async def test_by_default_only_an_admin_sets_keys(quick):
    await quick.start(workers=0, edge=("--api-keys", "ann:a,ops:o:admin"))
    await quick.add_worker(target("untyped"))
    for key, name, region in (("a", "key:ann", None), ("o", "key:ops", "eu")):
        quick.headers = {"Authorization": f"Bearer {key}"}
        found = seen(await quick.thread("untyped").tab().run(ASK, forwardedProps=EU))
        assert (found["context"].get("region"), found["server"][2]) == (region, name)
        assert found["configurable"]["langgraph_auth_user_id"] == name


@pytest.mark.parametrize("agent", ["with_dataclass", "with_model", "managed"])
@pytest.mark.parametrize("context", [{}, {"region": 7}])
async def test_a_context_that_does_not_fit_is_named(on, agent, context):
    thread, tab = on(agent)
    run = await tab.run(ASK, forwardedProps={"context": context})
    assert run.outcome == "invalid_input" and "context.region" in run.events[-1]["message"]
    run = await tab.run(forwardedProps={"context": {"region": "eu", "unknown": 1}})
    assert seen(run)["context"]["region"] == "eu"
    await thread.agrees(run)


@pytest.mark.parametrize("agent", ["with_dataclass", "with_model"])
async def test_a_run_with_no_context_fails_only_if_its_graph_needs_one(on, agent):
    thread, tab = on(agent)
    assert (await tab.run("hi")).outcome == "success"
    run = await tab.run(ASK)
    assert run.outcome == "agent_error"
    log = thread.stack.workers[0].output
    assert f"A run of '{agent}' has no context, so its graph gets None. `context.region`" in log


async def test_a_context_that_lacks_a_field_never_reaches_the_factory(on):
    run = await on("managed")[1].run("hi", forwardedProps={"context": {"other": 1}})
    assert run.outcome == "invalid_input" and "context.region" in run.events[-1]["message"]


async def test_the_keys_that_runwire_sets_win_over_a_graphs_defaults(quick):
    await quick.start(workers=0, edge=("--jwt-secret", SECRET))
    await quick.add_worker(target("with_own_keys"))
    run = await as_user(quick, "ann").thread("with_own_keys").tab().run(ASK)
    assert seen(run)["configurable"]["user_id"] == "ann"
    assert seen(run)["configurable"]["assistant_id"] != "bot"


async def test_with_no_user_a_graphs_default_user_id_stays(on):
    assert seen(await on("with_own_keys")[1].run(ASK))["configurable"]["user_id"] == "team"


async def test_a_config_that_does_not_fit_is_refused(on):
    thread, _ = on("untyped")
    body = thread.body("hi", forwardedProps={"config": {"recursion_limit": "many"}})
    refused = await thread.stack.request("POST", thread.runs_url(), json=body)
    assert refused.status == 400 and "config.recursion_limit" in refused.body["error"]["message"]


@pytest.mark.parametrize("props", [None, {"__copilotkitRequestId": "1"}])
async def test_an_answer_with_no_props_keeps_those_of_the_run_before(on, props):
    _, tab = on("untyped")
    asked = await tab.run(
        script(call("send", to="a"), call("settings")), forwardedProps=EU | {"desk": "north"}
    )
    context = seen(await tab.run(resume=[approve(asked.interrupts[0])], forwardedProps=props))[
        "context"
    ]
    assert (context["region"], context["forwarded_props"]["desk"]) == ("eu", "north")


async def test_they_survive_a_takeover(quick):
    await quick.start(workers=0, edge=("--client-keys", "*"))
    for _ in range(2):
        await quick.add_worker(target("managed"), "--lease", "0.5")
    thread = quick.thread("managed")
    run = thread.tab().run(
        script(call("settings", gate="g")), forwardedProps=EU | {"config": CONFIG}
    )
    quick.worker_of(await thread.at_gate("g")).kill()
    thread.ledger.open("g")
    found = seen(await run)
    assert (
        found["context"]["region"],
        found["recursion_limit"],
        found["metadata"]["run_attempt"],
    ) == ("eu", 77, 2)


async def test_each_client_can_send_them(on, tmp_path):
    thread, tab = on("with_dataclass", client="runwire")
    url = thread.stack.edges[0].url
    found = [seen(await tab.run(ASK, runContext={"region": "eu"}, config=CONFIG))]
    for context in ({"region": "eu"}, Shop("eu")):
        run = (
            await AsyncClient(url)
            .agent("with_dataclass")
            .stream_events(ASK, CONFIG, context=context)
        )
        found.append(json.loads((await run.output())["messages"][2].content))
    options = ("--context", '{"region": "eu"}', "--config", json.dumps(CONFIG), "--json")
    command = runwire(tmp_path, "run", "with_dataclass", ASK, "--url", url, *options)
    assert await command.exited() == 0, command.output
    [result] = [line for line in command.output.splitlines() if "TOOL_CALL_RESULT" in line]
    for one in (*found, json.loads(json.loads(result)["content"])):
        assert (one["context"]["region"], one["configurable"]["tone"], one["recursion_limit"]) == (
            "eu",
            "dry",
            77,
        )


async def test_a_factory_is_called_for_each_run(on):
    for _ in range(2):
        thread, tab = on("sandboxed")
        assert said((await tab.run("hi")).messages) == [f"sandbox of {thread.id}"]


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        ("ok", "success"),
        ({"fail": "x"}, "agent_error"),
        (call("ask_age"), "interrupt"),
        (call("wait", gate="g"), "cancelled"),
    ],
)
async def test_its_context_manager_is_closed_however_the_run_ends(on, step, outcome):
    thread, tab = on("managed")
    run = tab.run(script(step), forwardedProps=EU)
    if outcome == "cancelled":
        await thread.at_gate("g")
        await thread.abort(run.id)
    assert (await run).outcome == outcome
    assert [entry["context"] for entry in thread.ledger.read("opening")] == [{"region": "eu"}]
    assert len(thread.ledger.read("closed")) == 1


async def test_a_factory_that_fails_or_hangs_costs_only_its_run(on):
    thread, tab = on("managed")
    assert (
        await tab.run("a", forwardedProps={"context": {"region": "nowhere"}})
    ).outcome == "agent_error"
    run = tab.run(forwardedProps={"context": {"region": "slow"}})
    await eventually(lambda: thread.ledger.read("opening"))
    await thread.abort(run.id)
    assert (await run).outcome == "cancelled"
    assert said((await tab.run(forwardedProps=EU)).messages) == ["ok"]


async def test_each_run_has_its_own_mcp_server_and_one_that_dies_is_replaced(on):
    _, tab = on("with_mcp")
    assert (
        await asyncio.wait_for(tab.run(script(call("remote", which="die"))), 60)
    ).outcome == "agent_error"
    pid = int(results((await tab.run(script(call("remote", "p", which="pid")))).messages)["p"])
    await eventually(lambda: not psutil.pid_exists(pid))

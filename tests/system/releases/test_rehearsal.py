"""`runwire rehearse` names the threads that new code would break, and touches nothing."""

import json

import pytest

from tests.support.network import jetstream
from tests.support.processes import free_port
from tests.support.projects import target
from tests.support.script import call, script


async def rehearse(releases, agent=None, **env):
    """Give each broken thread's codes, and the whole report."""
    code, output = await releases.command("rehearse", agent or releases.target(), "--json", **env)
    report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    assert code == bool(report["threads"]), output
    return {t["threadId"]: [r["code"] for r in t["reasons"]] for t in report["threads"]}, report


async def last_sequences(stack):
    streams = (await jetstream(stack.nats.url, "STREAM.LIST"))["streams"]
    return {stream["config"]["name"]: stream["state"]["last_seq"] for stream in streams}


@pytest.mark.both_languages(slow=True)
async def test_a_gone_node_and_a_dropped_key_are_named(releases):
    await releases.start("v1")
    threads = [releases.user.thread(id=text) for text in ("ask", "fail", "keep", "plain")]
    for thread in threads:
        await thread.run(thread.id)
    await (deleted := releases.user.thread()).run("ask")
    await deleted.delete()
    await releases.stop(releases.stack.workers[0])
    before, ran = await last_sequences(releases.stack), [t.ledger.read() for t in threads]
    broken, report = await rehearse(releases)
    assert (broken, report["opened"]) == ({}, 4)
    broken, report = await rehearse(releases, NODE="renamed", KEY="notes")
    assert broken == {"ask": ["node_gone"], "fail": ["node_gone"], "keep": ["key_dropped"]}
    code, output = await releases.command("rehearse", releases.target(), "--sample", 0, NODE="x")
    assert (
        code == 1
        and "'deep' ask (interrupted): The node 'review', which is next, is gone." in output
    )
    assert "would break 2 of 2 threads" in output
    assert (await last_sequences(releases.stack), [t.ledger.read() for t in threads]) == (
        before,
        ran,
    )


async def test_a_running_thread_and_a_subgraphs_node_count(releases):
    await releases.start("v1", graph="nested")
    thread = releases.user.thread(id="running")
    [asked] = (await thread.tab().run("ask and wait")).interrupts
    await thread.submit(resume=[{"interruptId": asked["id"], "status": "resolved", "payload": 1}])
    await thread.at_gate("g")
    _, report = await rehearse(releases, releases.target("nested"), NODE="renamed")
    assert "'inner/review'" in report["threads"][0]["reasons"][0]["message"]


async def test_values_that_no_longer_load_are_named(releases):
    await releases.start("v1")
    for text in ("order", "note", "plain"):
        await releases.user.thread(id=text).run(text)
    assert (await rehearse(releases))[0] == {}
    broken, report = await rehearse(releases, NEWER_CLASSES="1")
    assert broken == {"order": ["value_not_loaded"], "note": ["value_not_loaded"]}
    assert "`count` does not fit" in str(report) and "released.Note no longer loads" in str(report)


async def test_a_key_that_an_earlier_deploy_dropped_is_not_named_again(releases):
    await releases.start("v1")
    await releases.user.thread().run("keep")
    await releases.replace("v2", KEY="notes")
    assert (await rehearse(releases, KEY="notes"))[0] == {}


async def test_a_canary_does_not_hide_what_it_would_break(releases):
    await releases.start("v1")
    for text in ("keep", "fail"):
        await releases.user.thread(id=text).run(text)
    change = {"KEY": "notes", "NODE": "renamed"}
    await releases.start("v2", **change)
    assert (await rehearse(releases, **change))[0] == {
        "keep": ["key_dropped"],
        "fail": ["node_gone"],
    }
    await releases.stop(releases.stack.workers[0])
    assert (await rehearse(releases, **change))[0] == {}


async def test_a_changed_gate_is_named(releases):
    await releases.stack.add_worker(target("deployed"), env={"GATES": "send"})
    calls = [call("send", to="ann"), call("pay", amount=1)]
    await releases.user.thread("deployed", "t").run(script(calls))
    for env, cause in [
        ({"GATES": "send", "RUNWIRE_AGENT_VERSION": "2"}, None),
        ({"GATES": "send echo"}, None),
        ({"GATES": ""}, "has no gates now"),
        ({"GATES": "echo"}, "'send', which it asks about, is no longer gated"),
        ({"GATES": "send pay"}, "'pay' is gated now"),
        ({"GATES": "send", "DECISIONS": "approve"}, "no longer allows edit, reject"),
    ]:
        broken, report = await rehearse(releases, target("deployed"), **env)
        assert broken == ({"t": ["gate_changed"]} if cause else {})
        assert (cause or "") in json.dumps(report)


async def test_with_no_deployment_it_fails(releases):
    code, output = await releases.command("rehearse", releases.target(), "--prefix", "other")
    assert (code, "no deployment with the --prefix 'other'" in output) == (1, True)


@pytest.mark.slow
async def test_with_no_nats_it_fails(releases):
    nowhere = f"nats://127.0.0.1:{free_port()}"
    code, output = await releases.command("rehearse", releases.target(), "--nats", nowhere)
    assert (code, "No JetStream has answered" in output) == (1, True)

"""Clients before 1.0, legacy interrupts and hidden subagents, judged by the real clients."""

import json

import pytest

from tests.support.official import user
from tests.support.script import (
    approve,
    call,
    gate,
    of_type,
    results,
    said,
    script,
    task,
    tool_result,
)

OLD = pytest.mark.parametrize("client", ["0.0.57", "0.0.59"])
WORK = script(
    [{"think": "plan"}, "Starting.", task([{"think": "aside"}, "a"], id="a"), task("b", id="b")],
    call("write_file", "w", file_path="/r", content="report"),
    "Done.",
)
LEGACY = "?interrupts=legacy"


def visible(messages):
    """An old client drops the metadata that marks a failed result."""
    own = (message for message in messages if "subagentRunId" not in message)
    return [{key: value for key, value in m.items() if key != "metadata"} for m in own]


async def agrees(thread, *runs):
    stored = await thread.get()
    for run in runs:
        assert "subagentRunId" not in json.dumps(run.events)
        assert (visible(run.messages), run.state) == (visible(stored["messages"]), stored["state"])


def reload(thread, client):
    return thread.tab(client=client).connect("/events?follow=false&protocol=0")


@OLD
async def test_subagents_are_left_out_and_a_second_turn_needs_no_snapshot(thread, client):
    tab = thread.tab(client=client)
    first = await tab.run(WORK)
    assert said(first.messages) == ["Starting.", "Done."]
    assert results(first.messages).keys() == {"a", "b", "w"}
    second = await tab.run("more")
    assert not of_type(second.events, "MESSAGES_SNAPSHOT")
    await agrees(thread, second, await reload(thread, client))
    assert said((await thread.get())["messages"], owner="a") == ["a"]


@OLD
async def test_an_abort_and_an_error(thread, client):
    tab = thread.tab(client=client)
    run = tab.run(script(["half", task(["inner", gate("g")])]))
    await thread.at_gate("g")
    await thread.abort(run.id)
    assert [e.get("name") for e in (await run).events[-2:]] == ["runwire.cancelled", None]
    await agrees(thread, run, await reload(thread, client))
    assert (await tab.run(script(call("explode")))).outcome == "agent_error"
    await agrees(thread, await tab.run("again"), await reload(thread, client))


@OLD
async def test_an_approval_inside_a_subagent(thread, client):
    tab = thread.tab(client=client)
    [asked] = (await tab.run(script(task(call("send", to="a"), "sent")))).interrupts
    assert (await reload(thread, client)).interrupts == [asked]
    await agrees(thread, await tab.run(resume=[approve(asked)]))
    assert len(thread.ledger.read("send")) == 1


@OLD
async def test_a_frontend_tool(stack, client):
    thread = stack.thread("front")
    tab, tools = thread.tab(client=client), [{"name": "paint", "description": "", "parameters": {}}]
    await agrees(thread, await tab.run(script(call("paint", "p")), tools=tools))
    run = await tab.run(add=[tool_result("p", "red")], tools=tools)
    assert thread.model_saw()[-1] == "red"
    await agrees(thread, run)


@OLD
async def test_an_edit_and_a_stale_tab(thread, client):
    tab, stale = thread.tab(client=client), thread.tab(client=client)
    await stale.run(script([{"think": "first"}, "one"]))
    first = (await tab.run("two")).messages[0]
    await agrees(thread, await tab.run(messages=[first | {"content": "edited"}]))
    await agrees(thread, await stale.run("three"))
    assert thread.model_saw() == ["edited", "ok", "three"]


@OLD
async def test_a_late_join_and_a_thread_stream_after_an_error(thread, client):
    await thread.run(WORK)
    await thread.submit(script([task(["inner", gate("g")]), "outer"], call("explode")))
    await thread.at_gate("g")
    follower = thread.tab(client=client).connect("/events?protocol=0")
    await follower.until("RUN_STARTED")
    thread.ledger.open("g")
    assert (await follower).outcome == "agent_error"
    await agrees(thread, follower)


@OLD
async def test_attachments_in_the_old_form(thread, client):
    parts = [
        {"type": "text", "text": "read"},
        {"type": "binary", "mimeType": "application/pdf", "data": "aGk=", "filename": "a.pdf"},
        {"type": "binary", "mimeType": "image/png", "id": "file-1"},
    ]
    tab = thread.tab(client=client)
    await tab.run(parts)
    assert [block["type"] for block in thread.model_saw()[0]] == ["text", "file", "image"]
    _, pdf, image = (await reload(thread, client)).messages[0]["content"]
    assert (pdf["source"]["mimeType"], pdf["metadata"]) == (
        "application/pdf",
        {"filename": "a.pdf"},
    )
    assert image == parts[2]
    assert (await tab.run("next")).outcome == "success"


async def test_a_cursor_resumes_in_its_dialect_from_any_event(thread):
    run_id = (await thread.run(WORK)).id
    path = f"/runs/{run_id}/events?protocol=0"
    whole = await (await thread.watch(path))
    for at, cursor in enumerate(whole.cursors[:-1]):
        rest = await (await thread.watch(path, cursor=cursor, edge=1))
        assert rest.events == whole.events[at + 1 :]


async def test_subagents_can_be_hidden_from_a_new_client(thread):
    tab = thread.tab()
    await agrees(thread, await tab.run(WORK, query="?subagents=hidden"))
    run = tab.run(script(task(["inner", gate("g")])), query="?subagents=hidden")
    await thread.at_gate("g")
    await thread.abort(run.id)
    assert (await run).outcome == "cancelled" and not of_type(run.events, "MESSAGES_SNAPSHOT")
    await agrees(thread, run, await thread.tab().connect("/events?follow=false&subagents=hidden"))


def prompt_of(run):
    [event] = [e for e in of_type(run.events, "CUSTOM") if e["name"] == "on_interrupt"]
    assert "outcome" not in run.events[-1] and run.interrupts == []
    return event["value"]


def reply(tab, value, **more):
    return tab.run(query=LEGACY, forwardedProps={"command": {"resume": value, **more}})


@pytest.mark.parametrize("client", ["0.0.57", "0.0.59", "1.0"])
async def test_legacy_interrupts(thread, client):
    tab = thread.tab(client=client)
    asked = await tab.run(script([call("send", to="a"), call("pay", amount=1)]), query=LEGACY)
    actions = json.loads(prompt_of(asked))["action_requests"]
    assert [action["name"] for action in actions] == ["send", "pay"]
    assert prompt_of(await reply(tab, "nonsense")) == prompt_of(asked)
    await reply(tab, json.dumps({"decisions": [{"type": "approve"}, {"type": "reject"}]}))
    assert [len(thread.ledger.read(tool)) for tool in ("send", "pay")] == [1, 0]


async def test_legacy_interrupts_come_one_at_a_time(thread):
    tab, questions = thread.tab(), [call("ask", key, questions=[key]) for key in "ab"]
    run = await tab.run(script(questions), query=LEGACY)
    for _ in questions:
        run = await reply(tab, f"for {prompt_of(run)}", interruptEvent=prompt_of(run))
    assert results(run.messages) == {"a": "['for a']", "b": "['for b']"}


@pytest.mark.parametrize("names_it", [False, True])
async def test_a_stale_legacy_answer_does_not_approve_the_next_action(thread, names_it):
    tab, stale = thread.tab(), thread.tab()
    first = await tab.run(script(call("send", to="a"), call("send", to="b")), query=LEGACY)
    second = await reply(tab, {"approved": True})
    if names_it:
        command = {"resume": {"approved": True}, "interruptEvent": prompt_of(first)}
        await thread.run(query=LEGACY, forwardedProps={"command": command})
    else:
        props = {"command": {"resume": {"approved": True}}}
        again = await stale.run(query=LEGACY, messages=first.messages, forwardedProps=props)
        assert prompt_of(again) == prompt_of(second)
    assert [entry["to"] for entry in thread.ledger.read("send")] == ["a"]


async def test_a_legacy_answer_counts_only_when_asked_for(thread):
    await thread.run(script(call("send", to="a")))
    run = await thread.run(messages=[user("hm")], forwardedProps={"command": {"resume": True}})
    assert run.outcome == "interrupt" and thread.ledger.read("send") == []

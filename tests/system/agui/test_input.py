"""What an input means: the server's thread is the truth."""

import pytest

from tests.support.official import user
from tests.support.script import approve, call, gate, of_type, results, said, script

TODO = {"content": "mine", "status": "pending"}


def write(path):
    return call("write_file", file_path=path, content=path)


def snapshots(run):
    return of_type(run.events, "MESSAGES_SNAPSHOT") + of_type(run.events, "STATE_SNAPSHOT")


@pytest.mark.both_languages
async def test_one_new_message_is_appended(thread):
    await thread.run("one")
    run = await thread.run("two")
    assert thread.model_saw() == ["one", "ok", "two"]
    await thread.agrees(run)


async def test_a_client_that_is_up_to_date_gets_no_snapshot(thread):
    tab = thread.tab()
    await tab.run(script([{"think": "hm"}, write("/a")], "done"))
    assert snapshots(await tab.run("two")) == []


async def test_a_tab_that_missed_a_turn(thread):
    stale, other = thread.tab(), thread.tab(1)
    await stale.run(script([{"think": "first"}, "one"]))
    await other.connect()
    await other.run(script([{"think": "second"}, write("/a")], "two"))
    run = await stale.run("three")
    assert said(run.messages) == ["one", "two", "ok"]
    assert list(run.state["files"]) == ["/a"]
    await thread.agrees(run)


async def test_nothing_new_does_not_call_the_model(thread):
    tab = thread.tab()
    await tab.run("one")
    await thread.agrees(await tab.run(), await thread.tab().run())
    assert len(thread.ledger.read("model")) == 1


@pytest.mark.both_languages
async def test_a_new_thread_takes_the_history_that_it_is_given(thread):
    function = {"name": "echo", "arguments": '{"text":"x"}'}
    calls = [{"id": name, "type": "function", "function": function} for name in "ab"]
    history = [
        {"id": "s", "role": "system", "content": "Be brief."},
        user("old"),
        {"id": "r", "role": "reasoning", "content": "thought"},
        {"id": "m", "role": "assistant", "toolCalls": calls},
        {"id": "sub", "role": "assistant", "content": "aside", "subagentRunId": "x"},
        {"id": "ra", "role": "tool", "toolCallId": "a", "content": "result"},
        {"id": "orphan", "role": "tool", "toolCallId": "zzz", "content": "orphan"},
    ]
    run = await thread.tab().run("new", messages=history)
    assert run.outcome == "success"
    assert thread.model_saw() == ["old", "", "result", results(run.messages)["b"], "new"]
    assert said(run.messages, "reasoning") == ["thought"]
    await thread.agrees(run)


async def test_attachments_reach_the_model_and_come_back(thread):
    source = {"type": "data", "value": "aGk=", "mimeType": "application/pdf"}
    parts = [
        {"type": "text", "text": "read"},
        {"type": "image", "source": {"type": "url", "value": "https://example.com/a.png"}},
        {"type": "document", "source": source, "metadata": {"filename": "a.pdf"}},
    ]
    parts.append({"type": "audio", "source": source | {"mimeType": "audio/wav"}})
    run = await thread.tab().run(parts)
    assert thread.model_saw()[0][1:] == [
        {"type": "image", "url": "https://example.com/a.png"},
        {
            "type": "file",
            "base64": "aGk=",
            "mime_type": "application/pdf",
            "extras": {"filename": "a.pdf"},
        },
        {"type": "audio", "base64": "aGk=", "mime_type": "audio/wav"},
    ]
    assert (await thread.agrees(run)).messages[0]["content"] == parts


@pytest.mark.parametrize("edited", [False, True], ids=["regenerate", "edit"])
@pytest.mark.parametrize("turn", [0, 1])
@pytest.mark.both_languages
async def test_rewind_to_a_message(thread, edited, turn):
    tab, stale, follower = thread.tab(), thread.tab(), await thread.watch(edge=1)
    for path in ("/0", "/1", "/2"):
        run = await tab.run(script([{"think": path}, write(path)], path))
    await stale.connect()
    at = [n for n, message in enumerate(run.messages) if message["role"] == "user"][turn]
    target = run.messages[at] | ({"content": script(write("/new"), "/new")} if edited else {})
    run = await tab.run(messages=[*run.messages[:at], target])
    wanted = ["/0"] * turn + ["/new" if edited else f"/{turn}"]
    assert said(run.messages) == wanted == sorted(run.state["files"])
    assert len(thread.model_saw()) == 4 * turn + 3
    await follower.until("RUN_FINISHED", 4)
    await thread.agrees(run, follower)
    after = await stale.run("from a stale tab")
    assert said(after.messages) == [*wanted, "ok"]
    assert sorted(after.state["files"]) == wanted
    await thread.agrees(after)


async def test_an_edit_brings_the_clients_own_files_and_no_stale_ones(thread):
    tab, other = thread.tab(), thread.tab()
    first = await tab.run(script(write("/a")))
    asked = first.messages[0]
    await other.connect()
    await other.run(messages=[asked | {"content": script(write("/b"))}])
    files = first.state["files"] | {"/mine": {"content": "typed"}}
    run = await tab.run(messages=[asked | {"content": "look"}], state={"files": files})
    assert list(run.state["files"]) == ["/mine"]
    run = await tab.run(messages=run.messages[:1])
    assert list(run.state["files"]) == ["/mine"]
    await thread.agrees(run)


async def test_the_old_text_of_an_edited_message_rewinds_nothing(thread):
    original = user("old text")
    await thread.run(messages=[original])
    await thread.run(messages=[original | {"content": "new text"}])
    await thread.agrees(await thread.tab().run(messages=[original]))
    assert len(thread.ledger.read("model")) == 2
    assert thread.model_saw() == ["new text"]


@pytest.mark.both_languages
async def test_a_tabs_change_to_the_state_reaches_the_agent_once(thread):
    tab, follower = thread.tab(), await thread.watch(edge=1)
    run = await tab.run(script([write("/a"), write("/b"), call("write_todos", todos=[TODO])]))
    files = {"/b": run.state["files"]["/b"], "/mine": {"content": "typed"}}
    state = {"todos": [TODO, TODO | {"content": "more"}], "files": files}
    run = await tab.run(script(call("ls", "ls", path="/")), state=state)
    assert "/a" not in results(run.messages)["ls"] and "/mine" in results(run.messages)["ls"]
    assert run.state["todos"] == state["todos"]
    assert snapshots(run) == []
    await follower.until("RUN_FINISHED", 2)
    await thread.agrees(run, follower)


async def test_a_stale_tabs_change_is_merged_with_what_it_missed(thread):
    stale = thread.tab()
    await stale.run(script(write("/a")))
    await thread.run(script(write("/missed")))
    run = await stale.run("drop a", state={"files": {}})
    assert list(run.state["files"]) == ["/missed"]
    await thread.agrees(run)


async def test_state_without_a_message_waits_for_the_next_turn(stack):
    thread = stack.thread("custom")
    await thread.run(state={"topic": "dogs", "visits": ["me"], "_private": 1, "unknown": 2})
    assert thread.ledger.read("model") == []
    run = await thread.tab().run("hello")
    assert run.state == {"topic": "dogs", "visits": ["me", "route"]}
    await thread.agrees(run)


@pytest.mark.both_languages
async def test_a_change_to_the_state_during_an_approval(thread):
    tab = thread.tab()
    asked = await tab.run(script(call("send", to="a"), call("read_file", "r", file_path="/n")))
    state = {"files": {"/n": {"content": "note"}}}
    run = await tab.run(resume=[approve(asked.interrupts[0])], state=state)
    assert "note" in results(run.messages)["r"]
    await thread.agrees(run)


async def test_a_queued_input_is_read_when_its_run_starts(thread):
    first = thread.tab().run(script([write("/a")], ["half ", gate("g"), "whole", write("/b")]))
    await first.until_text("half")
    now = await thread.get()
    queued = await thread.post(messages=[*now["messages"], user("next")], state=now["state"])
    thread.ledger.open("g")
    await queued
    stored = await thread.get()
    assert said(stored["messages"]) == ["half whole", "ok", "ok"]
    assert sorted(stored["state"]["files"]) == ["/a", "/b"]
    await first


async def test_what_a_later_agui_adds_is_left_out_and_the_run_goes_on(thread):
    content = [{"type": "hologram", "depth": 3}, {"type": "text", "text": "hi"}]
    messages = [{"id": "r", "role": "robot", "content": 7}, user(content)]
    run = await thread.run(messages=messages)
    assert run.outcome == "success"
    assert thread.model_saw() == [[{"type": "text", "text": "hi"}]]


@pytest.mark.parametrize("state", [[], "text", 0, False])
async def test_a_state_that_is_no_object_changes_nothing(thread, official, state):
    first = await thread.tab().run(script(call("write_file", file_path="/a", content="a")))
    run = await thread.run("next", state=state)
    assert run.outcome == "success"
    assert (await official.fold(run.events)).state == first.state


async def test_an_empty_input_leaves_a_failed_threads_status(thread):
    await thread.run(script({"fail": "down"}))
    assert (await thread.run()).outcome == "success"
    [listed] = [one for one in await thread.stack.listing() if one["threadId"] == thread.id]
    assert listed["status"] == "error"
    await thread.run("next")
    assert (
        next(t for t in await thread.stack.listing() if t["threadId"] == thread.id)["status"]
        == "success"
    )

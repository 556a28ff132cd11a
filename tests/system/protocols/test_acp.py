"""`runwire acp`, through the official client."""

import asyncio
import sys
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from tests.agents.forms import PIXEL
from tests.support.processes import ROOT, eventually
from tests.support.script import approve, call, gate, script, task

SENDS = script(call("send", to="a"), "Sent")


class Editor:
    """A choice is the id of an option, or None to cancel."""

    def __init__(self, *choices):
        self.choices, self.updates, self.asked = list(choices), [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if (choice := self.choices.pop(0)) is None:
            return schema.RequestPermissionResponse(outcome={"outcome": "cancelled"})
        return schema.RequestPermissionResponse(outcome={"outcome": "selected", "optionId": choice})

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def say(self, text, *more):
        blocks = [schema.TextContentBlock(text=text), *more]
        return (await self.agent.prompt(session_id=self.thread.id, prompt=blocks)).stop_reason


@asynccontextmanager
async def opened(stack, *choices, thread=None, agent="deep"):
    editor, command = Editor(*choices), ["-m", "runwire_cli", "acp", agent]
    command += ["--url", stack.edges[0].url]
    async with acp.spawn_agent_process(editor, sys.executable, *command, cwd=ROOT) as (
        editor.agent,
        _,
    ):
        hello = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert hello.agent_capabilities.load_session
        if thread:
            await editor.agent.load_session(cwd="/", session_id=thread.id, mcp_servers=[])
        session = thread or await editor.agent.new_session(cwd="/", mcp_servers=[])
        editor.thread = thread or stack.thread(id=session.session_id)
        yield editor


async def test_a_session_streams_all_of_a_turn_and_can_be_loaded_again(served):
    todos = call("write_todos", todos=[{"content": "Plan", "status": "in_progress"}])
    text = script(
        [{"think": "Hm."}, "First. ", todos], task(call("echo", text="a"), "Inner"), "Done"
    )
    async with opened(served) as editor:
        assert await editor.say(text) == "end_turn"
        file = schema.EmbeddedResourceContentBlock(
            resource={"uri": "file:///a.py", "text": "x = 1"}
        )
        await editor.say("Look", schema.ImageContentBlock(data=PIXEL, mime_type="image/png"), file)
        _, image, code = editor.thread.model_saw()[-1]
        assert image["base64"] == PIXEL and code["text"].endswith("x = 1")
    async with opened(served, thread=editor.thread) as later:
        assert later.text("user_message_chunk").startswith(text + "Look")
    assert not editor.of("user_message_chunk")
    for one in (editor, later):
        assert (one.text(), one.text("agent_thought_chunk")) == ("First. Doneok", "Hm.")
        assert [update.title for update in one.of("tool_call")] == ["write_todos", "task", "echo"]
        ends = [update for update in one.of("tool_call_update") if update.status == "completed"]
        assert len(ends) == 3 and "Inner" in [end.content[0].content.text for end in ends]
        assert [entry.content for [entry] in (plan.entries for plan in one.of("plan"))] == ["Plan"]


async def test_an_approval_is_a_permission_and_the_next_prompt_answers_a_question(served):
    calls = [call("send", "one", to="a"), call("send", "two", to="b")]
    async with opened(served, "reject", "approve") as editor:
        assert await editor.say(script(calls, call("ask_age"), "Done")) == "end_turn"
        assert [(c.tool_call_id, c.raw_input) for c in editor.asked] == [
            ("one", {"to": "a"}),
            ("two", {"to": "b"}),
        ]
        assert [entry["to"] for entry in editor.thread.ledger.read("send")] == ["b"]
        await editor.say("five")
        assert "not used" in editor.text() and editor.text().count("How old?") == 2
        await editor.say('{"years": 5}')
        assert editor.text().endswith("Done") and editor.thread.model_saw()[-1] == "5 years"


async def test_a_permission_that_was_cancelled_stays_open_for_any_protocol(served):
    async with opened(served, None) as editor:
        assert await editor.say(SENDS) == "cancelled"
        thread = editor.thread
        await thread.run(resume=list(map(approve, (await thread.get())["interrupts"])))
        await editor.say(script("Next"))
    assert editor.text() == "SentNext" and len(thread.ledger.read("send")) == 1


async def test_cancel_stops_the_run_and_a_failure_is_an_error(served):
    async with opened(served) as editor:
        turn = asyncio.create_task(editor.say(script(["Half ", gate("g")])))
        await eventually(lambda: editor.text() == "Half ")
        await editor.agent.cancel(session_id=editor.thread.id)
        assert await turn == "cancelled"
        assert (await editor.thread.get())["runs"][0]["status"] == "cancelled"
        with pytest.raises(acp.RequestError, match="RuntimeError"):
            await editor.say(script({"fail": "x"}))
        with pytest.raises(acp.RequestError, match="no thread"):
            await editor.agent.load_session(cwd="/", session_id="none", mcp_servers=[])
        assert await editor.say("hi") == "end_turn"


async def test_an_unknown_agent_is_named(served):
    with pytest.raises(acp.RequestError, match=r"no agent 'deeep'. It has: .*deep"):
        async with opened(served, agent="deeep"):
            pass

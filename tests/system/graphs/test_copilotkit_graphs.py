"""Graphs written for CopilotKit or `ag-ui-langgraph` run unchanged."""

import json

import pytest

from tests.agents.kit import PREDICTED
from tests.support.script import REPORTS, answer, call, of_type, results, said, script, tool_result

PAINT = {"name": "paint", "description": "Paints.", "parameters": {"type": "object"}}
PAGE = {"description": "Page", "value": "cart"}


def custom(run):
    return {
        e["name"]: e["value"] for e in of_type(run.events, "CUSTOM") if e["name"] not in REPORTS
    }


@pytest.mark.parametrize("agent", ["emits", "emits_agui"])
async def test_emitted_state_messages_and_calls_are_for_display_only(on, official, agent):
    thread, tab = on(agent)
    run = await tab.run("hi")
    early = run.events[: run.events.index(of_type(run.events, "TEXT_MESSAGE_START")[0])]
    assert (await official.fold(early)).state == {"progress": 50, "notes": ["soon"]}
    assert run.state == {"progress": 100}
    assert [text for text in said(run.messages) if text] == ["Halfway.", "Finished."]
    [shown] = [c["function"] for m in run.messages for c in m.get("toolCalls", ())]
    assert (shown["name"], json.loads(shown["arguments"])) == ("show", {"page": 2})
    assert run.events[-1]["outcome"] == {"type": "success"}
    assert custom(run)["stage"] == {"name": "indexing"}
    assert custom(run).get("Exit") == (True if agent == "emits" else None)
    await thread.agrees(await tab.run("next"))
    assert thread.model_saw() == ["hi", "Finished.", "next"]
    await tab.run(messages=run.messages[:1])
    assert thread.model_saw() == ["hi"]


@pytest.mark.parametrize(
    ("options", "text", "calls"),
    [
        ({}, True, ["save", "plan"]),
        ({"emit_messages": False}, False, ["save", "plan"]),
        ({"emit_tool_calls": False}, True, []),
        ({"emit_tool_calls": "plan"}, True, ["plan"]),
        ({"emit_tool_calls": ["save"]}, True, ["save"]),
        ({"metadata": {"emit-messages": False, "emit-tool-calls": False}}, False, []),
    ],
)
async def test_metadata_hides_text_or_calls(on, options, text, calls):
    run = await on("hints")[1].run(json.dumps(options))
    assert ("LABEL" in json.dumps(run.events)) == text
    assert [e["toolCallName"] for e in of_type(run.events, "TOOL_CALL_START")] == calls
    assert said(run.messages) == ["Routed."]


async def test_a_hidden_reply_that_the_graph_keeps_comes_by_snapshot(on):
    run = await on("quiet")[1].run("hi")
    assert said(run.messages) == ["Kept."] and not of_type(run.events, "TEXT_MESSAGE_START")


@pytest.mark.parametrize(
    "options", [{"emit_intermediate_state": PREDICTED}, {"metadata": {"predict_state": PREDICTED}}]
)
async def test_predicted_state_is_announced_before_the_call(on, options):
    _, tab = on("hints")
    await tab.run(json.dumps(options))
    run = await tab.run(json.dumps(options))
    order = [e.get("name") or e["type"] for e in run.events]
    assert order.index("PredictState") < order.index("TOOL_CALL_START")
    assert custom(run) == {"PredictState": PREDICTED}
    [delta] = of_type(run.events, "STATE_DELTA")
    assert delta["delta"] == [{"op": "add", "path": "/notes", "value": ["a", "a"]}]


async def test_copilotkit_interrupt(on):
    thread, tab = on("asks")
    [asked] = (await tab.run("hi")).interrupts
    assert asked["message"] == "Which city?"
    assert said((await tab.run(resume=[answer(asked, "Oslo")])).messages) == ["To Oslo."]
    legacy = await thread.run("again", query="?interrupts=legacy")
    value = json.loads(custom(legacy)["on_interrupt"])
    assert value["__copilotkit_interrupt_value__"] == "Which city?"


async def test_the_state_keys_carry_the_inputs_tools_and_context(on):
    _, tab = on("reads_keys")
    run = await tab.run("hi", tools=[PAINT], context=[PAGE])
    assert json.loads(said(run.messages)[-1]) == {
        "tools": [PAINT],
        "ag-ui": {"tools": [PAINT], "context": [PAGE]},
        "copilotkit": {"actions": [PAINT], "context": [PAGE]},
    }
    assert list(run.state) == ["tools"]
    assert "paint" not in said((await tab.run("without")).messages)[-1]


@pytest.mark.parametrize("backend", [[], [call("echo", "e", text="pong")]])
async def test_copilotkits_middleware_with_its_own_client(on, backend):
    tools = [{"name": "paint", "description": "Paints.", "result": "painted"}]
    thread, tab = on("with_middleware", kit=1.85, tools=tools, context=[PAGE])
    run = await tab.run(script([call("paint", "p"), *backend]))
    assert results(run.messages) == {"p": "painted"} | ({"e": "pong"} if backend else {})
    assert len(of_type(run.events, "TOOL_CALL_START")) == 1 + len(backend)
    last = thread.ledger.read("model")[-1]
    assert "cart" in last["system"] and "painted" in thread.model_saw()


async def test_copilotkits_middleware_does_not_put_runwires_context_in_the_prompt(on):
    thread, tab = on("with_middleware")
    run = await tab.run(script(call("desk", "c")), forwardedProps={"desk": "north"})
    assert "north" in results(run.messages)["c"]
    assert [call["system"] for call in thread.ledger.read("model")] == [None, None]


async def test_a_call_that_is_emitted_and_then_saved_is_one_call(on):
    thread, tab = on("emits_and_saves")
    run = await tab.run("hi", tools=[PAINT])
    [one] = [call for message in run.messages for call in message.get("toolCalls", ())]
    assert run.events[-1]["outcome"]["pendingToolCallIds"] == [one["id"]] and "~" not in one["id"]
    run = await tab.run(add=[tool_result(one["id"], "red")], tools=[PAINT], context=[PAGE])
    assert said(run.messages) == [PAGE["description"]]
    await thread.agrees(run)


async def test_the_context_has_its_attributes_after_an_interrupt(on):
    _, tab = on("asks_about_context")
    [asked] = (await tab.run("hi", context=[PAGE])).interrupts
    run = await tab.run(resume=[answer(asked, "This: ")], context=[PAGE])
    assert said(run.messages) == ["This: " + PAGE["description"]]

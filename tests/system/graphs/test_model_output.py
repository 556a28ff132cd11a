"""Nothing that a model or a tool returns is lost, and no message breaks a thread for good."""

import json

import pytest

from tests.agents.varied import CITATION, RICH
from tests.support.script import of_type, results, said


@pytest.mark.parametrize("client", ["1.0", "0.0.57"])
async def test_provider_tools_citations_and_files_are_shown_and_go_back_unharmed(on, client):
    thread, tab = on("rich", client=client)
    run = await tab.run("hi")
    assert run.events[-1]["outcome"] == {"type": "success"}
    _, reply, result = (await thread.get())["messages"]
    assert reply["content"] == "At noon."
    assert reply["toolCalls"][0]["function"] == {"name": "search", "arguments": '{"query":"tides"}'}
    assert (result["toolCallId"], result["content"]) == ("s", '["noon"]')
    assert reply["metadata"]["runwire"] == {
        "citations": [CITATION],
        "parts": [
            {"type": "image", "source": {"type": "data", "value": "aGk=", "mimeType": "image/png"}},
            {"type": "document", "source": {"type": "file", "value": "file-1"}},
        ],
    }
    run = await tab.run("next")
    assert not of_type(run.events, "MESSAGES_SNAPSHOT")
    assert thread.model_saw() == ["hi", RICH, "next"]
    await thread.agrees(*[run] if client == "1.0" else [])


async def test_artifacts_go_to_viewers_only_when_asked(on, quick):
    thread, tab = on("charting")
    run = await tab.run("hi")
    assert run.messages[2]["metadata"] == {"runwire": {"artifact": {"points": [1, 2]}}}
    await thread.agrees(run)
    await quick.start(workers=0)
    await quick.add_worker("charting=tests.agents.varied:charting")
    assert "points" not in json.dumps((await quick.thread("charting").run("hi")).events)


@pytest.mark.parametrize(
    ("agent", "result"),
    [("structured", {"city": "Oslo"}), ("with_output", {"draft": "final"}), ("guard", None)],
)
async def test_a_graphs_output_is_the_runs_result(on, agent, result):
    assert (await on(agent)[1].run("hi")).events[-1].get("result") == result


@pytest.mark.parametrize("agent", ["same_ids", "empty_ids"])
async def test_calls_that_share_an_id_each_get_their_own_result(on, agent):
    thread, tab = on(agent)
    run = await tab.run("hi")
    assert run.outcome == "success"
    calls = {c["id"]: json.loads(c["function"]["arguments"]) for c in run.messages[1]["toolCalls"]}
    assert [arguments["value"] for arguments in calls.values()] == [0, 1]
    assert results(run.messages) == {key: f"got {args['value']}" for key, args in calls.items()}
    assert (await tab.run("next")).outcome == "success"
    await thread.agrees()


@pytest.mark.parametrize("agent", ["huge_number", "missing_ids"])
async def test_output_that_langgraph_cannot_take_fails_only_its_run(on, agent):
    thread, tab = on(agent)
    assert (await tab.run("hi")).outcome == "agent_error"
    run = await tab.run("next")
    assert (run.outcome, said(run.messages)[-1]) == ("success", "done")
    await thread.agrees(run)

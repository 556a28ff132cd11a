"""An attachment that a model cannot take gets a note from the next run on. Nothing else is cut."""

import pytest

from tests.support.guarded import OverLangGraph
from tests.support.script import of_type, said
from tests.support.sdk import API

NOTE = "[An attachment was left out, because the model could not take it.]"
RETRY = {"forwardedProps": {"runwire": {"retry": True}}}


def with_attachment(kind, text="Look."):
    source = {"type": "url", "value": "https://example.com/a"}
    return [{"type": "text", "text": text}, {"type": kind, "source": source}]


def left_out(run):
    return [e["value"] for e in of_type(run.events, "CUSTOM") if e["name"] == "runwire.left_out"]


@pytest.mark.parametrize(
    ("agent", "text", "how"),
    [
        ("picky", "next", {}),
        ("picky", None, RETRY),
        ("picky", None, {}),
        ("picky_subgraph", "next", {}),
    ],
    ids=["a message", "a retry", "a regeneration", "in a subgraph"],
)
async def test_after_the_providers_refusal_the_next_run_has_a_note(on, agent, text, how):
    thread, tab = on(agent)
    failed = await tab.run(content := with_attachment("video"))
    assert (failed.outcome, left_out(failed), len(thread.ledger.read("model"))) == (
        "agent_error",
        [],
        1,
    )
    run = await tab.run(text, **how)
    assert (run.outcome, said(run.messages)) == ("success", ["Fine."])
    assert left_out(run) == [{"messageIds": [run.messages[0]["id"]]}]
    run = await tab.run("more")
    assert run.messages[0]["content"] == content and not left_out(run)
    assert thread.model_saw()[0] == f"Look.\n{NOTE}"
    await thread.agrees(run)


async def test_an_error_of_the_integration_must_come_twice_in_a_row(on):
    thread, tab = on("picky")
    runs = [await tab.run(text) for text in (with_attachment("audio"), "again", "next")]
    assert [(run.outcome, len(left_out(run))) for run in runs] == [("agent_error", 0)] * 2 + [
        ("success", 1)
    ]
    assert thread.model_saw() == [f"Look.\n{NOTE}", "again", "next"]


async def test_a_passing_error_or_an_outage_cuts_nothing(on):
    thread, tab = on("picky")
    for text in (with_attachment("image", "glitch"), "down", "down", "next"):
        assert not left_out(run := await tab.run(text))
    assert run.outcome == "success" and thread.model_saw()[0][1]["type"] == "image"


async def test_an_attachment_that_was_answered_and_all_text_stay(on):
    thread, tab = on("picky")
    for text in (with_attachment("image"), "POISON", "next", "next"):
        assert not left_out(await tab.run(text))
    image, *texts = thread.model_saw()
    assert (image[1]["type"], texts) == ("image", ["Fine.", "POISON", "next", "next"])


async def test_on_the_langgraph_api_too(quick):
    await quick.start(workers=0, edge=API)
    await quick.add_worker("picky=tests.agents.varied:picky")
    user = OverLangGraph(quick, "picky")
    await user.run(
        [{"type": "text", "text": "Look."}, {"type": "video", "url": "https://example.com/a"}]
    )
    await user.run("next")
    assert user.thread.model_saw() == [f"Look.\n{NOTE}", "next"]

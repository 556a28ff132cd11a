"""What runs did is recorded on the server, so that every frontend can show it."""

import pytest

from tests.support.access import SECRET, as_user, with_token
from tests.support.script import answer, approve, call, of_type, script
from tests.support.sdk import saying


def refusals(run):
    events = [e for e in of_type(run.events, "CUSTOM") if e["name"] == "runwire.resume_refused"]
    return [(why["code"], why["message"]) for event in events for why in event["value"]]


async def eventful(thread):
    """A thread with an edited call, an answered question and a failure."""
    for step, payload in (
        (call("send", "s", to="ann"), {"approved": True, "editedArgs": {"to": "bob"}}),
        (call("ask", questions=["Which city?"]), "Rome"),
    ):
        [asked] = (await thread.run(script(step))).interrupts
        await thread.run(resume=[answer(asked, payload)])
    await thread.run(script(call("explode", "x")))
    return thread


def notable(page):
    return [
        (run.get("calls"), run.get("questions"), run.get("failedNode"))
        for run in page["runs"]
        if run.keys() & {"calls", "questions"}
    ]


HISTORY = [
    ([{"toolCallId": "s", "outcome": "edited", "args": {"to": "bob"}}], None, None),
    (None, [{"question": "Which city?", "cancelled": False, "answer": "Rome"}], None),
    ([{"toolCallId": "x", "outcome": "raised"}], None, "tools"),
]


async def test_a_copy_and_its_copy_have_the_summaries_of_their_source(thread):
    page = await (await eventful(thread)).get("/summaries")
    assert (notable(page), page["isCopy"], len(page["runs"])) == (HISTORY, False, 5)
    await thread.run("more")
    [newest] = (await thread.get(f"/summaries?cursor={page['cursor']}"))["runs"]
    assert newest["status"] == "success"
    for _ in range(2):
        copy_id = (await thread.request("POST", "/copy", json={})).body["threadId"]
        page = await (thread := thread.stack.thread(id=copy_id)).get("/summaries")
        assert (notable(page), page["isCopy"]) == (HISTORY, True)


async def test_a_read_only_link_does_not_get_what_was_typed(quick):
    thread = as_user(await quick.start(edge=("--jwt-secret", SECRET)), "ann").thread()
    token = (await (await eventful(thread)).request("POST", "/tokens")).body["token"]
    page = await with_token(quick, token).thread(id=thread.id).get("/summaries")
    assert notable(page)[1][1] == [{"question": "Which city?", "cancelled": False}]


@pytest.mark.both_languages(slow=True)
async def test_a_late_answer_is_told_what_was_decided_and_a_repeat_is_not(thread):
    [asked] = (await thread.run(script(call("send", to="ann")))).interrupts
    await thread.run(resume=[approve(asked)])
    assert refusals(await thread.run(resume=[approve(asked)])) == []
    [(code, message)] = refusals(await thread.run(resume=[answer(asked, {"approved": False})]))
    assert code == "already_answered" and "It had been approved" in message
    assert len(thread.ledger.read("send")) == 1


async def test_so_is_an_answer_to_a_question_that_new_input_has_dropped(api, sdk):
    thread = api.thread()
    [asked] = (await thread.run(script(call("send", to="ann")))).interrupts
    await sdk.runs.wait(thread.id, "deep", input=saying("Never mind"))
    [(code, message)] = refusals(await thread.run(resume=[approve(asked)]))
    assert code == "already_answered" and "without an answer" in message

"""An answer and its deadline race. Exactly one wins, and the loser is told."""

import asyncio
import time
from datetime import datetime

import pytest

from tests.support.processes import eventually
from tests.support.script import approve, call, results, script
from tests.support.sdk import API
from tests.system.unattended.conftest import settled, statuses

SEND = script(call("send", "s", to="ann"), "Done.")


async def closed(thread):
    async def read():
        return not (await thread.get())["interrupts"]

    await eventually(read)
    return await settled(thread)


@pytest.mark.both_languages(slow=True)
async def test_an_approval_is_rejected_and_a_late_answer_is_told(serve, new_driver):
    client = new_driver(await serve(edges=2, edge=("--approval-timeout", 2)))
    await client.run(SEND)
    [(interrupt_id, asked)] = (await client.questions()).items()
    assert "expiresAt" in asked or "expires_at" in asked
    thread = await closed(client.thread)
    assert statuses(thread) == ["interrupted", "success"]
    assert "before the deadline" in results(thread["messages"])["s"]
    late = await client.answer(interrupt_id, {"approved": True})
    assert "deadline has passed" in str(late.body) and not client.thread.ledger.read("send")


async def test_a_question_is_cancelled_also_one_from_before_the_setting(serve):
    thread = (stack := await serve("gated_subagent")).thread()
    [asked] = (await thread.run(script(call("ask", questions=["Why?"])))).interrupts
    assert "expiresAt" not in asked
    await stack.add_edge(*API, "--approval-timeout", 0.5)
    assert statuses(await closed(thread)) == ["interrupted", "cancelled"]


async def test_answers_race_their_deadlines_on_three_edges(serve):
    stack = await serve(edges=3, edge=("--approval-timeout", 2))

    async def race(number):
        thread = stack.thread()
        [asked] = (await thread.run(SEND)).interrupts
        deadline = datetime.fromisoformat(asked["expiresAt"]).timestamp()
        await asyncio.sleep(deadline - time.time() + (number - 15) * 0.05)
        body, prefer = thread.body(resume=[approve(asked)]), {"Prefer": "respond-async"}
        sent = await stack.request("POST", thread.runs_url(number % 3), json=body, headers=prefer)
        assert statuses(await closed(thread)) == ["interrupted", "success"]
        return sent.status, len(thread.ledger.read("send"))

    assert set(await asyncio.gather(*map(race, range(30)))) == {(202, 1), (409, 0)}


async def test_deadlines_do_not_renew_the_budget(serve):
    stack = await serve(edge=("--approval-timeout", 0.1), worker=("--max-run-tokens", 30))
    await (thread := stack.thread()).run(script(*(call("send", to=str(n)) for n in range(9))))

    async def has_ended():
        return statuses(await thread.get())[-1] == "cancelled"

    await eventually(has_ended)
    assert len(thread.ledger.read("model")) == 3

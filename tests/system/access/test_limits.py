"""Past a limit, the answer names it."""

from tests.support.access import SECRET, as_user
from tests.support.official import user
from tests.support.processes import eventually
from tests.support.script import call, script


def refusal(response):
    return response.status, response.body["error"]["message"].partition("(--")[2].partition(")")[0]


async def test_the_limits_of_an_input(quick):
    limits = {"body": 5000, "depth": 4, "id-length": 40, "messages": 3, "queued": 2}
    thread = (await quick.start(edge=[f"--max-{k}={v}" for k, v in limits.items()])).thread()

    async def chunks():
        yield b" " * 6000

    for sent, wanted in (
        ({"json": thread.body("x" * 5000)}, (413, "max-body")),
        ({"data": chunks()}, (413, "max-body")),
        ({"json": thread.body("hi", forwardedProps=[[[[[[1]]]]]])}, (400, "max-depth")),
        ({"json": thread.body("hi", runId="r" * 41)}, (400, "max-id-length")),
        ({"json": thread.body(messages=[user("hi") for _ in range(4)])}, (413, "max-messages")),
    ):
        assert refusal(await quick.request("POST", thread.runs_url(), **sent)) == wanted
    await thread.submit(script(call("wait", gate="g")))
    await thread.at_gate("g")
    await thread.submit("one"), await thread.submit("two")
    full = await quick.request("POST", thread.runs_url(), json=thread.body("three"))
    assert refusal(full) == (429, "max-queued") and full.headers["Retry-After"]
    assert (await thread.run("instead", query="?if_busy=interrupt")).outcome == "success"


async def test_the_limits_of_a_user(quick):
    await quick.start(edge=["--jwt-secret", SECRET, "--max-streams", 2])
    await quick.add_edge("--jwt-secret", SECRET, "--max-rate", 5)
    ann, bob = as_user(quick, "ann").thread(), as_user(quick, "bob").thread()
    first, _ = await ann.watch(), await ann.watch()
    third = await ann.stack.request("POST", ann.runs_url(), json=ann.body("hi"))
    assert refusal(third) == (429, "max-streams") and (await ann.request("GET")).status == 404
    await bob.run("hi")
    await first.close()

    async def has_room():
        return (await ann.request("GET", "/events?follow=false")).status == 200

    await eventually(has_room)
    answers = [await bob.request("GET", edge=1) for _ in range(6)]
    assert [answer.status for answer in answers] == [200] * 5 + [429]
    assert (
        refusal(answers[-1])[1] == "max-rate" and 1 < int(answers[-1].headers["Retry-After"]) <= 12
    )
    assert (await ann.request("GET", edge=1)).status == 404

"""Under the limits of a NATS account, Runwire works or names the limit."""

import pytest

from runwire.nats.connection import BrokerError
from tests.support.processes import Nats, eventually
from tests.support.script import call, results, script
from tests.support.stack import targets


async def start_limited(stack, limits="", jetstream=""):
    config = stack.folder / "nats.conf"
    account = f"jetstream: {{{jetstream}}}, limits: {{{limits}}}, users: [{{user: u, password: p}}]"
    config.write_text(f"accounts {{ A: {{ {account} }} }}")
    stack.nats = await stack.keep(Nats(stack.folder, "-c", config)).ready()
    stack.env["RUNWIRE_NATS"] = stack.nats.url.replace("//", "//u:p@")


async def test_large_values_fit_a_small_max_payload(own):
    await start_limited(own, "max_payload: 40000")
    await own.start()
    thread = own.thread()
    run = await thread.tab().run(script(call("echo", "e", text="x" * 70_000)))
    assert results(run.messages)["e"] == "x" * 70_000
    await thread.agrees(run)


@pytest.mark.parametrize(
    ("limits", "jetstream", "named"),
    [
        ("max_payload: 4096", "", "max_payload of 4096"),
        ("", "max_bytes_required: true", "max_bytes_required"),
    ],
)
async def test_a_limit_that_cannot_be_met_stops_the_process_by_name(own, limits, jetstream, named):
    await start_limited(own, limits, jetstream)
    for command in (("edge", "--port", 0), ("worker", *targets("deep"))):
        process = own.keep(own.runwire(*command))
        assert await process.exited() == 1
        assert named in process.output and "Traceback" not in process.output


async def test_max_connections_is_named(own):
    await start_limited(own, "max_connections: 2")
    await own.start(workers=0)
    worker = own.keep(own.runwire("worker", *targets("deep")))
    await worker.says("maximum account active connections exceeded")
    assert "Traceback" not in worker.output


async def test_viewers_beyond_max_subscriptions_are_refused_by_name(own):
    await start_limited(own, "max_subscriptions: 12")
    await own.start()
    answers = []
    for _ in range(15):
        answers.append(await own.http.get(own.thread().url() + "/events"))
    assert (answers[0].status, answers[-1].status) == (200, 503)
    assert "max_subscriptions" in await answers[-1].text()
    for answer in answers:
        answer.close()

    async def has_room():
        return (await own.thread().request("GET")).status == 404

    await eventually(has_room)
    assert (await own.thread().run("hello")).outcome == "success"


@pytest.mark.parametrize("error", [{"code": 429}, {"code": 400, "err_code": 10167}])
def test_too_many_requests_is_tried_again(error):
    assert BrokerError(error).temporary

"""Why a run failed, and what its models were sent. Only admins learn either."""

import json
import random

import pytest

from tests.support.network import stored, stored_bytes
from tests.support.processes import eventually
from tests.support.script import call, gate, script, task
from tests.support.stack import targets


async def of_run(caller, thread, run_id, path=""):
    return await caller.request("GET", f"{thread.url()}/runs/{run_id}{path}")


async def prompts(releases, thread, run_id):
    return (await of_run(releases.admin, thread, run_id, "/prompts")).body["prompts"]


@pytest.mark.both_languages(slow=True)
async def test_an_admin_gets_the_exception_and_nobody_else_does(releases, client):
    stack, thread = releases.stack, client.thread
    await releases.start("v1", graph="nested")
    await (await client.watch(run_id := await client.started("fail"))).ended()
    failure = (await of_run(releases.admin, thread, run_id)).body["failure"]
    assert (failure["message"], failure["node"], failure["path"]) == (
        "a secret",
        "review",
        ["inner", "review"],
    )
    assert failure["type"] in ("ValueError", "RangeError") and "released." in failure["traceback"]
    open_edge = await stack.add_edge()
    for url, caller in ((thread.url(), releases.user), (thread.url(1), stack)):
        assert "a secret" not in str((await caller.request("GET", f"{url}/runs/{run_id}")).body)
    assert open_edge.url in thread.url(1)
    for kind in ("threads", "events", "frames"):
        assert not [
            data for _, _, data in await stored(stack.nats.url, kind) if b"a secret" in data
        ]


@pytest.mark.both_languages(slow=True)
async def test_the_terminal_shows_it_and_the_log_names_the_user(releases):
    worker = await releases.start("v1", graph="beside")
    thread = releases.user.thread()
    run = await thread.run("fail")
    code, output = await releases.command("runs", "deep", thread.id, run.id)
    assert (code, "In the node 'review':" in output, "a secret" in output) == (0, True, True)
    code, output = await releases.command("run", "deep", "fail")
    assert (code, "In the node 'review':" in output) == (1, True)
    await worker.says(f"Run ended: error .run '{run.id}' user 'ann' trace")


@pytest.mark.both_languages(slow=True)
async def test_each_model_call_is_kept_as_it_was_sent_on_every_api(releases, client, language):
    stack = releases.stack
    await stack.add_worker(*stack.targets("deep"), "--record-prompts")
    await client.run(script("First"))
    text = script(task(call("echo", text="x" * 300), "Inner"), "Done")
    await (await client.watch(run_id := await client.started(text))).ended()
    recorded = await prompts(releases, client.thread, run_id)
    assert [len(prompt["path"]) for prompt in recorded] == [1, 2, 2, 1]
    assert "SECRET PROMPT" in str(recorded[0]["messages"][0])
    assert "echo" in recorded[0]["tools"] or language == "javascript"  # That model binds none.
    shown = [
        [m["type"] for m in prompt["messages"] if m["type"] != "system"] for prompt in recorded
    ]
    assert shown == [
        [m["type"] for m in e["messages"]] for e in client.thread.ledger.read("model")[1:]
    ]
    assert recorded[2]["messages"][-1]["content"] == "x" * 300
    assert (await of_run(releases.user, client.thread, run_id, "/prompts")).status == 403


async def test_prompts_outlive_their_worker_and_go_with_their_thread(releases):
    stack, thread = releases.stack, releases.user.thread()
    for _ in range(2):
        await stack.add_worker(*targets("deep"), "--record-prompts", "--lease", 1)
    earlier = [await thread.run(f"turn {number} " * 30) for number in range(6)]
    run = await thread.post(script([gate("g"), {"fail": "broken"}]))
    owner = stack.worker_of(await thread.at_gate("g"))
    await eventually(lambda: prompts(releases, thread, run.id))
    owner.kill()
    await thread.at_gate("g", count=2)
    thread.ledger.open("g")
    assert (await run).outcome == "agent_error"
    assert [len(prompt["messages"]) for prompt in await prompts(releases, thread, run.id)] == [
        14,
        14,
    ]
    _, output = await releases.command("prompts", "deep", thread.id, earlier[3].id, "--json")
    assert json.loads(output)["messages"][-1]["content"] == "turn 3 " * 30
    await thread.delete()

    async def are_gone():
        return not await stored(stack.nats.url, "diagnostics")

    await eventually(are_gone)


async def test_without_the_setting_none_are_stored_and_an_admin_is_told(releases):
    await releases.stack.add_worker()
    run = await (thread := releases.user.thread()).run("hi")
    refused = await of_run(releases.admin, thread, run.id, "/prompts")
    assert (refused.status, refused.body["error"]["code"]) == (404, "prompts_not_recorded")
    assert await stored(releases.stack.nats.url, "diagnostics") == []


@pytest.mark.slow
async def test_both_last_for_the_retention_although_older_prompts_expire(quick):
    flags = ("--retention", 4)
    await quick.start(edge=(*flags, "--dev"), worker=(*flags, "--record-prompts"))
    thread = quick.thread()
    first = await thread.run(script({"fail": "broken"}))
    assert "failure" in await thread.get(f"/runs/{first.id}")
    runs = []
    while b"broken" in str(await stored(quick.nats.url, "diagnostics")).encode() or not runs:
        runs.append(await thread.run("again"))
        for run in runs[-5:]:
            assert len((await thread.get(f"/runs/{run.id}/prompts"))["prompts"]) == 1
    assert "failure" not in await thread.get(f"/runs/{first.id}")
    assert (await of_run(quick, thread, first.id, "/prompts")).status == 410


def noise(seed, size):
    return random.Random(seed).randbytes(size // 2).hex()


@pytest.mark.parametrize(
    "turn",
    [
        lambda n: "hi",
        lambda n: noise(n, 5000),
        lambda n: script(call("echo", text=noise(n, 5000)), noise(-n, 2000)),
        lambda n: script(
            [task(call("echo", text=noise(n, 500)), "Done") for _ in range(3)], "Done"
        ),
    ],
    ids=["minimal", "long message", "tool", "subagents"],
)
async def test_recording_stores_at_most_a_fifth_more(quick, turn):
    await quick.start(worker=("--record-prompts",))
    thread = quick.thread()
    for number in range(12):
        await thread.run(turn(number))
    by_stream = await stored_bytes(quick.nats.url)
    assert 0 < by_stream.pop("diagnostics") < 0.2 * by_stream.total()

"""What 0.2.0 stored opens whole, and goes on. `record.py` says what the data holds."""

import asyncio
import json
import shutil
from datetime import datetime
from pathlib import Path

from runwire.consumer import Consumer, events
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.outbox.usage import DailyUsage
from tests.storage import deployment
from tests.storage.comparing import differences
from tests.storage.streams import restore
from tests.support.official import user
from tests.support.processes import eventually
from tests.support.script import answer, approve, call, said, script
from tests.support.sdk import collect, reaches, saying, sdk_for, texts
from tests.support.sink import rows, start_sink
from tests.support.stack import Stack
from tests.support.webhooks import Receiver

# Never made again: every later release must open it as it is.
FORMAT_2 = Path(__file__).parent / "format-2"
EXPECTED = json.loads((FORMAT_2 / "expected.json").read_text())
RUNS = EXPECTED["runs"]


async def test_format_2(tmp_path, official, fork_server):
    """One test, because the checks share a deployment, and the later ones change it."""
    async with (
        Stack(tmp_path, official, fork_server) as stack,
        Receiver(port=deployment.RECEIVER_PORT) as receiver,
    ):
        deployment.configure(stack)
        await stack.start(edges=0, workers=0)
        await restore(stack.nats.url, FORMAT_2)
        await usage_is_kept(stack)
        await deployment.add_worker(stack, *deployment.AGENTS)
        await deployment.add_edge(stack)
        ann, admin = deployment.users(stack)
        async with sdk_for(ann) as sdk:
            await answers_are_the_same(admin)
            await frames_are_the_same(sdk)
            await webhooks_are_delivered(receiver)
            await work_under_way_ends(ann, sdk)
            await cursors_resume(ann)
            await group_goes_on(stack)
            for agent in ("deep", "js"):
                await conversations_go_on(ann, agent)
                await questions_are_answered(ann, sdk, agent)
            await api_threads_go_on(ann, sdk)
        await sink_goes_on(stack)
        assert "Failed to" not in stack.logs() and "NATS has lost" not in stack.logs()


def recorded(path):
    return next(body for _, asked, _, body in EXPECTED["answers"] if asked == path)


async def usage_is_kept(stack):
    day = datetime.fromisoformat(recorded("/threads/empty")["created_at"]).timestamp()
    bus = Bus(BusSettings(nats=stack.nats.url, shards=2, retention=deployment.YEARS), "test")
    await bus.open()
    try:
        # Each call of the scripted model costs 12 tokens, and the long thread alone made 18.
        assert await DailyUsage(bus).tokens("ann", day) > 18 * 12
    finally:
        await bus.close()


async def answers_are_the_same(admin):
    for method, path, body, old in EXPECTED["answers"]:
        new = await admin.request(method, admin.edges[0].url + path, json=body)
        assert (new.status, differences(new.body, old, path)) == (200, [])


async def frames_are_the_same(sdk):
    async def joined(**options):
        stream = sdk.runs.join_stream("api deep said", RUNS["framed"], **options)
        return [[part.id, part.event, part.data] for part in await collect(stream)]

    frames = EXPECTED["frames"]
    assert differences(await joined(), frames) == []
    assert differences(await joined(last_event_id=frames[3][0]), frames[4:]) == []


async def webhooks_are_delivered(receiver):
    def bodies(path):
        return [json.loads(body) for got, _, body in receiver.got if got == path]

    [body] = await eventually(lambda: bodies("/hook"))
    assert (body["run_id"], body["values"]) == (RUNS["hooked"], {"trail": ["first", "last"]})
    await eventually(lambda: {"failed", "deep approval"} <= {b["threadId"] for b in bodies("/ops")})


async def work_under_way_ends(ann, sdk):
    async def succeeds(thread, run_id):
        async def has_succeeded():
            return await thread.status(run_id) == "success"

        await eventually(has_succeeded)

    for agent, thread_id in EXPECTED["busy"]:
        ann.thread(agent, thread_id).ledger.open("g")
    for agent in ("deep", "js", "plain"):
        thread = ann.thread(agent, f"{agent} running")
        await succeeds(thread, RUNS[thread.id])
        await succeeds(thread, RUNS[f"{agent} behind"])
        assert thread.ledger.read("echo") == [], "work that was saved is not done again"
        assert {"once", "passed g", "behind"} <= set(thread.model_saw())
        await thread.agrees()
    await succeeds(ann.thread("deep", "queued"), RUNS["queued"])
    for name in ("api running", "api queued", "soon"):
        await reaches(sdk, {"thread_id": name, "run_id": RUNS[name]}, "success")
    parts = await collect(sdk.runs.join_stream("api running", RUNS["api running"]))
    assert [part.data["attempt"] for part in parts if part.event == "metadata"] == [1, 2]
    assert (await sdk.runs.get("later", RUNS["later"]))["status"] == "pending"

    async def cron_has_run():
        return await sdk.runs.list("scheduled", status="success")

    assert (await eventually(cron_has_run, 70))[0]["metadata"]["cron_id"]


async def cursors_resume(ann):
    for agent, thread_id, run_id, cursor in EXPECTED["cursors"]:
        thread, path = ann.thread(agent, thread_id), f"/runs/{run_id}/events"
        whole = await (await thread.watch(path))
        rest = await (await thread.watch(path, cursor=cursor))
        seen = int(cursor.split("-")[2])
        assert rest.events == whole.events[seen:] and rest.outcome == "success"
        await ann.official.fold(whole.events)


async def group_goes_on(stack):
    """It had acknowledged the first of the long thread's 18 runs."""
    long = [run["runId"] for run in recorded("/agents/plain/threads/long")["runs"]]
    ended = []
    async with asyncio.timeout(30), Consumer("group", nats=stack.nats.url, agent="plain") as group:
        while long[-1] not in ended:
            item = await anext(group)
            if item.thread_id == "long" and isinstance(item.event, events.Terminal):
                ended.append(item.run_id)
            await item.ack()
    assert ended == long[1:]


async def conversations_go_on(ann, agent):
    recall = script([call("read_file", file_path="/a"), call("memory", key=agent)])
    for thread in (ann.thread(agent, f"{agent} talk é"), ann.thread(agent, f"{agent} copy")):
        await thread.run(recall)
        *earlier, file, memory = map(str, thread.model_saw())
        assert "edited" in earlier and "kept" in file + memory and "remembered" in file + memory
    talk = ann.thread(agent, f"{agent} talk é")
    await talk.run(messages=[user("edited again", "second")])
    assert talk.model_saw()[-2:] == ["Done.", "edited again"]
    await talk.agrees()


async def questions_are_answered(ann, sdk, agent):
    approval, question = (ann.thread(agent, f"{agent} {kind}") for kind in ("approval", "question"))
    await approval.run(resume=list(map(approve, (await approval.get())["interrupts"])))
    await question.run(resume=[answer((await question.get())["interrupts"][0], "yes")])
    gated = ann.thread(agent, f"api {agent} gated")
    await sdk.runs.wait(gated.id, agent, command={"resume": {"decisions": [{"type": "approve"}]}})
    assert len(approval.ledger.read("send")) == len(gated.ledger.read("send")) == 1
    assert [entry["answers"] for entry in question.ledger.read("answered")] == [["yes"]]


async def api_threads_go_on(ann, sdk):
    for agent in ("deep", "js"):
        values = await sdk.runs.wait(f"api {agent} said", agent, input=saying("more"))
        assert texts(values) == ["Done.", "ok"] and "/a" in values["files"]
    for thread_id in ("forked", EXPECTED["copy"]):
        values = await sdk.runs.wait(thread_id, EXPECTED["assistant"], input={"trail": ["b"]})
        assert values["trail"] == ["a", "fork", "first", "last", "b", "first", "last"]
    assert (await sdk.runs.wait("asks", "steps", command={"resume": "x"}))["trail"][-1] == "last"
    assert (await sdk.runs.wait("breakpoint", "steps"))["trail"] == ["first", "last"]
    await sdk.runs.wait("empty", "steps", input={"trail": []})
    assert (await sdk.threads.get("empty"))["metadata"]["team"] == "green"
    long = ann.thread("plain", "long")
    await long.run("next")
    assert long.model_saw()[::2] == [*(f"{turn} " * 300 for turn in range(18)), "next"]
    assert said((await ann.thread("deep", "used again").get())["messages"], "user") == ["anew"]


async def sink_goes_on(stack):
    """Its files keep their rows, and get each later run once."""
    folder = shutil.copytree(FORMAT_2 / "analytics", stack.folder / "analytics")
    keys = "SELECT agent, thread_id, run_id FROM runs"
    before = rows(folder, keys)
    await start_sink(stack, folder)
    await eventually(lambda: ("deep", "queued", RUNS["queued"]) in rows(folder, keys), 60)
    after = rows(folder, keys)
    assert set(before) < set(after) and len(after) == len(set(after))
    assert rows(folder, "SELECT score FROM feedback") == [(1.0,), (1.0,)]

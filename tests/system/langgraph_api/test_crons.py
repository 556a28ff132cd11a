"""Crons, and runs that start later."""

import asyncio
import json
import time
import uuid
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from langgraph_sdk import errors

from runwire.core.schedule import next_due
from tests.support.access import with_token
from tests.support.processes import eventually
from tests.support.script import call, script
from tests.support.sdk import API, SERVED, opened, reaches, saying, sdk_for

EVERY_SECOND = "* * * * * *"


def local_times(schedule, zone, start, count):
    at, times = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone)).timestamp(), []
    for _ in range(count):
        at = next_due(schedule, zone, at)
        times.append(f"{datetime.fromtimestamp(at, ZoneInfo(zone)):%d %H:%M:%S}")
    return times


@pytest.mark.parametrize("second", ["", " 15"])
def test_a_clock_change_neither_skips_nor_doubles_a_day(second):
    schedule, end = "30 2 * * *" + second, second.strip() or "00"
    spring = local_times(schedule, "Europe/Berlin", "2027-03-27", 3)
    assert spring == [f"27 02:30:{end}", f"28 03:00:{end}", f"29 02:30:{end}"]
    autumn = local_times(schedule, "Europe/Berlin", "2027-10-30", 3)
    assert autumn == [f"30 02:30:{end}", f"31 02:30:{end}", f"01 02:30:{end}"]


def test_a_run_does_not_come_again_in_the_repeated_hour():
    again = datetime(2027, 10, 31, 2, 10, fold=1, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    assert next_due("30 2 * * *", "Europe/Berlin", again) - again > 20 * 3600


async def test_a_crons_life(sdk):
    made = await sdk.crons.create("steps", schedule="0 9 * * *", timezone="Asia/Tokyo", input={})
    name = made["cron_id"]
    assert made["next_run_date"].endswith("T00:00:00+00:00")
    changed = await sdk.crons.update(name, schedule="0 10 * * *", metadata={"a": 1})
    assert changed["next_run_date"].endswith("T01:00:00+00:00")
    assert (await sdk.crons.update(name, enabled=False))["next_run_date"] is None
    found = await sdk.crons.search(assistant_id=made["assistant_id"], enabled=False)
    assert [one["cron_id"] for one in found] == [name]
    await sdk.crons.delete(name)
    assert await sdk.crons.search(enabled=False) == []
    for wrong, named in (({"schedule": "often"}, "schedule"), ({"timezone": "Mars"}, "Mars")):
        with pytest.raises(errors.UnprocessableEntityError, match=named):
            await sdk.crons.create("steps", **{"schedule": "0 9 * * *", **wrong})


async def test_a_cron_without_a_thread_makes_one_for_each_run(sdk):
    options = {"input": {"trail": []}, "metadata": {"mark": "own"}, "on_run_completed": "keep"}
    made = await sdk.crons.create("steps", schedule=EVERY_SECOND, **options)

    async def two_threads():
        return await sdk.threads.count(metadata={"cron_id": made["cron_id"]}, status="idle") >= 2

    await eventually(two_threads)
    await sdk.crons.delete(made["cron_id"])


async def test_a_graph_knows_its_cron(api, sdk):
    thread, given = await opened(sdk, api), saying(script(call("settings")))
    made = await sdk.crons.create_for_thread(
        thread.id, "untyped", schedule=EVERY_SECOND, input=given
    )

    async def result():
        messages = ((await sdk.threads.get(thread.id))["values"] or {}).get("messages", ())
        return next((m["content"] for m in messages if m["type"] == "tool"), None)

    await eventually(result)
    await sdk.crons.delete(made["cron_id"])
    assert json.loads(await result())["configurable"]["cron_id"] == made["cron_id"]


async def test_a_cron_goes_with_its_thread(api, sdk):
    thread = await opened(sdk, api)
    await sdk.crons.create_for_thread(thread.id, "steps", schedule="0 9 * * *", input={})
    assert await sdk.crons.count(thread_id=thread.id) == 1
    await sdk.threads.delete(thread.id)

    async def gone():
        return await sdk.crons.count(thread_id=thread.id) == 0

    await eventually(gone)


async def due_times(sdk, thread, cron, at_least):
    """The second that each run was due at. Its id tells that, however late it was stored."""

    async def enough():
        runs = await sdk.runs.list(thread.id, limit=100)
        return len(runs) >= at_least and runs

    runs, now, cron_id = await eventually(enough), int(time.time()), uuid.UUID(cron["cron_id"])
    by_id = {str(uuid.uuid5(cron_id, str(float(at)))): at for at in range(now - 300, now + 1)}
    return sorted(by_id[run["run_id"]] for run in runs)


@pytest.mark.parametrize("victim", ["edges", "nats", "worker"])
@pytest.mark.slow
async def test_a_due_time_starts_one_run_and_one_makes_up_for_an_outage(quick, victim):
    await quick.start(edges=3, workers=0, edge=API)
    await quick.add_worker(*SERVED)
    async with sdk_for(quick) as sdk:
        thread = await opened(sdk, quick)
        every_two = {"schedule": "* * * * * */2", "input": {}}
        cron = await sdk.crons.create_for_thread(thread.id, "steps", **every_two)
        await due_times(sdk, thread, cron, 2)
        killed = {"edges": quick.edges, "nats": [quick.nats], "worker": quick.workers}[victim]
        await asyncio.sleep(2 - datetime.now(UTC).timestamp() % 2)
        for process in killed:
            process.kill()
        killed_at = time.time()
        await asyncio.sleep(7)  # The outage covers at least three due times.
        restarted_at = time.time()
        for process in killed:
            process.start()
        await quick.all_connected()
        before = len(await sdk.runs.list(thread.id, limit=100))
        times = await due_times(sdk, thread, cron, before + 2)
        assert len(times) == len(set(times)) and all(at % 2 == 0 for at in times)
        in_outage = [at for at in times if killed_at < at < restarted_at]
        assert len(in_outage) >= 3 if victim == "worker" else len(in_outage) <= 1
        await reaches(sdk, (await sdk.runs.list(thread.id, limit=1))[0], "success")


async def test_a_run_for_later_holds_up_no_other_and_outlives_every_process(quick):
    await quick.start(workers=0, edge=API)
    await quick.add_worker(*SERVED)
    async with sdk_for(quick) as sdk:
        thread = await opened(sdk, quick)
        later, never = [
            await sdk.runs.create(thread.id, "steps", input={"trail": [name]}, after_seconds=delay)
            for name, delay in (("later", 4), ("never", 3))
        ]
        assert later["status"] == "pending"
        await sdk.runs.cancel(thread.id, never["run_id"])
        await sdk.runs.wait(thread.id, "steps", input={"trail": ["now"]})
        for process in quick.processes:
            process.kill()
            process.start()
        await quick.all_connected()
        values = await sdk.runs.join(thread.id, later["run_id"])
    assert values["trail"] == ["now", "first", "last", "later", "first", "last"]


async def test_a_cron_runs_as_its_user_and_within_their_budget(quick):
    quick.env |= {"RUNWIRE_API_KEYS": "ops:k:admin", "RUNWIRE_DAILY_TOKENS": "13"}
    await quick.start(workers=0, edge=API)
    await quick.add_worker(*SERVED)
    admin, given = with_token(quick, "k"), saying(script(call("whoami")))
    async with sdk_for(admin) as sdk:
        thread = await opened(sdk, quick)
        await sdk.crons.create_for_thread(thread.id, "caller", schedule=EVERY_SECOND, input=given)
        await quick.edges[0].says("did not start its run: You have used")
        values = (await sdk.threads.get_state(thread.id))["values"]
    assert values["messages"][2]["content"].startswith("key:ops sees")
    page = (await admin.request("GET", quick.edges[0].url + "/metrics")).body
    assert b"runwire_cron_failures" in page and b"runwire_cron_delay" in page

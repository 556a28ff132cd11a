"""Data of a newer format, streams with other settings, and a backup."""

import shutil
import signal

import nats

from tests.support.network import jetstream, numbered
from tests.support.processes import eventually
from tests.support.script import call, script


async def append_newer_record(url, stream):
    """Add a record of a later release to a stream's last subject, and return its sequence."""
    seq, subject, headers, _ = (await numbered(url, stream))[-1]
    headers = {key: value for key, value in headers.items() if not key.startswith("Nats-")}
    client = await nats.connect(url)
    await client.request(
        subject, b"?", headers=headers | {"Runwire-Format": "99", "Runwire-After": str(seq)}
    )
    await client.close()
    return seq + 1


async def test_a_newer_format_is_refused(quick):
    thread = (await quick.start()).thread()
    await thread.run("hi")
    quick.workers[0].kill()
    seq = await append_newer_record(quick.nats.url, "threads")
    for answer in (
        await thread.request("GET"),
        await thread.request("DELETE"),
        await quick.request("POST", thread.runs_url(), json=thread.body("more")),
    ):
        assert answer.body["error"]["code"] == "newer_format" and "Upgrade" in str(answer.body)
    assert (await numbered(quick.nats.url, "threads"))[-1][0] == seq


async def test_a_run_waits_for_a_worker_that_can_read_its_checkpoints(quick):
    thread = (await quick.start()).thread()
    await thread.run("hi")
    quick.workers[0].kill()
    seq = await append_newer_record(quick.nats.url, "checkpoints")
    run = await thread.post("more")
    strict = (*quick.targets("deep"), "--max-attempts", 1, "--lease", 0.5)
    for _ in range(2):
        worker = await quick.add_worker(*strict)
        await worker.says("holds format 99", timeout=20)
    assert [worker.output.count("holds format 99") for worker in quick.workers[1:]] == [1, 1]

    # No later release is at hand, so the record goes, and a fresh worker stands for that release.
    await jetstream(quick.nats.url, "STREAM.MSG.DELETE.runwire_checkpoints", {"seq": seq})
    await quick.add_worker(*strict)
    await run
    assert await thread.status(run.id) == "success"
    assert thread.model_saw() == ["hi", "ok", "more"]


async def test_other_settings_leave_a_stream_as_it_is(quick):
    await quick.start(workers=0)
    await (await quick.add_edge("--retention", 1)).says("another --retention")
    info = await jetstream(quick.nats.url, "STREAM.INFO.runwire_events")
    assert info["config"]["max_age"] == 7 * 86400 * 10**9


async def test_a_backup_taken_in_mid_run_is_restored(quick):
    await quick.start(worker=["--lease", "0.5"])
    done, busy, later = quick.thread(), quick.thread(), quick.thread()
    await done.run("before")
    run = await busy.post(script(call("wait", gate="g")))
    await busy.at_gate("g")
    quick.nats.signal(signal.SIGSTOP)
    backup = shutil.copytree(quick.nats.store, quick.folder / "backup")
    quick.nats.signal(signal.SIGCONT)
    busy.ledger.open("g")
    await run, await done.run("after"), await later.run("after")

    quick.nats.kill()
    shutil.rmtree(quick.nats.store)
    backup.rename(quick.nats.store)
    await quick.nats.restart()
    await quick.edge_ready(quick.edges[0])

    async def finishes():
        return await busy.status(run.id) == "success"

    await eventually(finishes)
    await done.agrees(await done.tab().run("restored"))
    assert done.model_saw() == ["before", "ok", "restored"]
    assert (await later.request("GET")).status == 404

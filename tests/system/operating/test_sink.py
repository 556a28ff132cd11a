"""`runwire analytics`."""

import asyncio
import json
import random
import signal

import pyarrow.dataset
import pytest

from runwire_analytics import files
from runwire_analytics.schema import SCHEMAS
from tests.support.docs import page_text
from tests.support.network import jetstream
from tests.support.processes import eventually
from tests.support.script import answer, approve, call, script, task, tool_result
from tests.support.sink import holds, rows, start_sink
from tests.support.stack import targets


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "the [sink's] files"


async def command(stack, *arguments, code=0):
    process = stack.keep(stack.runwire("analytics", *arguments))
    assert await process.exited() == code, process.output
    return process.output


@pytest.mark.both_languages(slow=True)
async def test_the_tables_the_report_and_sql(quick, folder):
    thread = (await quick.start(agents=["front"])).thread("front")
    tab, hostile = thread.tab(), "<script>\x1b[2J"
    gated = [call("send", "yes", to="PRIVATE"), call("pay", "no", amount=1)]
    asked = await tab.run(script(task(call("echo", "in", text="a"), id="sub"), gated))
    first, second = asked.interrupts
    await tab.run(resume=[approve(first), answer(second, {"approved": False})])
    await tab.run(script(call(hostile, "unknown"), call("explode", "raises")))
    await thread.run(script(call("paint", "front")), tools=[{"name": "paint"}])
    await thread.run(messages=[tool_result("front", "red")])
    stopped = await thread.submit(script(call("wait", "stopped", gate="g")))
    await thread.at_gate("g")
    await thread.abort(await thread.submit("never starts"))
    await thread.abort(stopped)
    await start_sink(quick, folder)
    await holds(folder, 7)
    assert rows(folder, "SELECT status, total_tokens, queue_ms IS NULL FROM runs") == [
        *(("interrupted", 48, False), ("success", 12, False), ("error", 24, False)),
        *(("success", 12, False), ("success", 12, False)),
        *(("cancelled", 0, True), ("cancelled", 12, False)),
    ]
    calls = "SELECT tool_call_id, tool_name, status, error, duration_ms IS NOT NULL FROM tool_calls"
    assert {row[0]: row[1:] for row in rows(folder, calls)} == {
        "in": ("echo", "success", False, True),
        "sub": ("task", "success", False, True),
        "yes": ("send", "success", False, True),
        "no": ("pay", "rejected", False, False),
        "unknown": (hostile, "error", True, False),
        "raises": ("explode", "error", True, True),
        "front": ("paint", "success", False, False),
        "stopped": ("wait", "cancelled", False, True),
    }
    assert rows(folder, "SELECT name, status FROM subagents") == [("helper", "success")]
    assert rows(folder, "SELECT count(*), count(subagent_run_id) FROM model_calls") == [(10, 2)]
    decided = "SELECT tool_name, decision, wait_ms >= 0 FROM approvals"
    assert rows(folder, decided) == [("send", "approve", True), ("pay", "reject", True)]
    for table in SCHEMAS.keys() - {"feedback"}:
        plain = pyarrow.dataset.dataset(folder / table, partitioning="hive").to_table()
        assert "day" in plain.column_names and "PRIVATE" not in str(plain.to_pylist())

    query = "SELECT sum(total_tokens) AS n, min(day) AS d, max(started_at) AS t FROM model_calls"
    assert json.loads(await command(quick, "sql", "--dir", folder, "--json", query))[0]["n"] == 120
    assert "\x1b" not in await command(quick, "sql", "--dir", folder, "FROM tool_calls")
    report = await command(quick, "report", "--dir", folder)
    assert all(word in report for word in ("agent_error", "scripted", "explode", "first token"))
    assert "\x1b" not in report
    old = await command(quick, "report", "--dir", folder, "--since", "2020-01-01", "--until", "1d")
    assert old.count("Nothing in this period") == 12
    await command(quick, "report", "--dir", folder, "--html", folder / "page.html")
    page = (folder / "page.html").read_text()
    assert "<svg" in page and "&lt;script" in page and "<script" not in page


async def test_a_thread_that_is_deleted_at_once_is_counted(quick, folder):
    await quick.start()
    await start_sink(quick, folder)
    for _ in range(3):
        await (thread := quick.thread()).run("hi")
        await thread.request("DELETE", "")
    await holds(folder, 3)
    assert rows(folder, "SELECT total_tokens FROM runs") == [(12,)] * 3


async def test_a_copy_is_not_counted_as_a_run(quick, folder):
    await (thread := (await quick.start()).thread()).run("one")
    copy = quick.thread(id=(await thread.request("POST", "/copy")).body["threadId"])
    await copy.run("two")
    await start_sink(quick, folder)
    await holds(folder, 2)
    assert rows(folder, "SELECT total_tokens FROM runs") == [(12,)] * 2


async def test_content_on_request(quick, folder):
    await (await quick.start()).thread().run(work := script(call("echo", text="hi"), "Done."))
    await start_sink(quick, folder, "--content")
    await holds(folder, 1)
    assert rows(folder, "SELECT input, output FROM runs") == [(work, "Done.")]
    assert rows(folder, "SELECT arguments, result FROM tool_calls") == [('{"text": "hi"}', "hi")]


@pytest.mark.slow
async def test_each_row_once_across_kills_of_the_sink_and_of_workers(quick, folder):
    serving = (*targets("deep"), "--lease", "0.5", "--max-attempts", "50")
    await quick.start(workers=2, worker=serving[1:])
    threads, chance = [quick.thread() for _ in range(6)], random.Random(5)
    work = script([call("echo", text="a"), task(call("echo", text="b"))], call("echo", text="c"))

    async def talk(thread):
        for _ in range(6):
            assert (await thread.run(work)).outcome == "success"

    talking = asyncio.gather(*map(talk, threads))
    for renames in (1, 2, 3, 4, 5, 6, 2, 4):
        sink = await start_sink(quick, folder, env={"TEST_DIE_AT_RENAME": str(renames)})
        await asyncio.sleep(chance.random() / 2)
        if renames % 3 == 1:
            quick.workers.pop(0).kill()
            await quick.add_worker(*serving)
        await eventually(lambda: talking.done() or sink.popen.poll())  # noqa: B023
        sink.kill()
    await talking
    await start_sink(quick, folder)
    await holds(folder, 36)
    done = {entry["key"] for thread in threads for entry in thread.ledger.read("echo")}
    echoes = "SELECT count(*), count(DISTINCT tool_call_id) FROM tool_calls WHERE tool_name='echo'"
    assert rows(folder, echoes) == [(len(done), len(done))] == [(108, 108)]
    assert rows(folder, "SELECT count(*), bool_and(complete) FROM runs") == [(36, True)]
    assert rows(folder, "SELECT count(*) FROM subagents") == [(36,)]
    [(calls, distinct)] = rows(
        folder, "SELECT count(*), count(DISTINCT message_id) FROM model_calls"
    )
    assert calls == distinct >= 36 * 5
    assert all(len([*day.iterdir()]) == 1 for day in (folder / "runs").iterdir())


def test_rows_go_to_their_day_and_a_full_file_is_left_alone(folder, monkeypatch):
    monkeypatch.setattr(files, "_FULL_ROWS", 2)
    folder.mkdir()
    times = [0, 1, 86_400_000, 2, 3]
    placed = [(files.Place(0, n), {"run_ended_at": at}) for n, at in enumerate(times)]
    for count in range(1, 6):
        files.add_rows(folder, "events", "runs", placed[:count])
    assert [f"{path.parent.name[-2:]}/{path.stem}" for path in files.files_of(folder, "runs")] == [
        *("01/part-00000", "01/part-00001", "02/part-00000")
    ]
    assert rows(folder, "SELECT count(*) FROM runs GROUP BY day ORDER BY day") == [(4,), (1,)]


async def test_it_says_when_retention_outran_it(quick, folder):
    quick.env["RUNWIRE_RETENTION"] = "2"
    thread = (await quick.start()).thread()
    sink = await start_sink(quick, folder)
    await eventually(lambda: files.read_progress(folder))
    sink.signal(signal.SIGTERM)
    assert await sink.exited() == 0
    await thread.run("lost")

    async def expired():
        info = await jetstream(quick.nats.url, "STREAM.INFO.runwire_events")
        return not info["state"]["messages"]

    await eventually(expired)
    await (await start_sink(quick, folder)).says("Retention outran the sink")
    await thread.run("kept")
    await holds(folder, 1)
    assert "Retention outran the sink" in await command(quick, "report", "--dir", folder)


async def test_it_follows_a_broker_that_lost_its_data(quick, folder):
    await (await quick.start()).thread().run(script(call("echo", text="a")))
    sink = await start_sink(quick, folder)
    await holds(folder, 1)
    quick.nats.kill()
    quick.nats.store.rename(quick.folder / "lost")
    await quick.nats.restart()
    await sink.says("not the stream")

    async def serves():
        return (await quick.request("GET", quick.edges[0].url + "/agents")).body.get("agents")

    await eventually(serves)
    await quick.thread().run("anew")
    await holds(folder, 2)


async def test_mistakes_are_named(quick, folder):
    await quick.start(workers=0)
    assert "No sink has written" in await command(quick, "report", "--dir", folder, code=1)
    await start_sink(quick, folder)
    await eventually(lambda: files.read_progress(folder))
    assert await command(quick, "sql", "--dir", folder, "--json", "FROM runs") == "[]\n"
    for arguments, cause in (
        (["sink"], "Another `runwire analytics sink` uses"),
        (["sql", "FROM nothing"], "The tables are runs"),
        (["sql", " "], "empty"),
        (["report", "--since", "yesterday"], "such as 90m"),
    ):
        assert cause in await command(quick, *arguments, "--dir", folder, code=1)
    (folder / "_sink.json").write_text('{"format": 99}')
    assert "Upgrade" in await command(quick, "report", "--dir", folder, code=1)


def test_the_docs_name_every_column():
    page = page_text("analytics-tables.md")
    assert [n for schema in SCHEMAS.values() for n in schema.names if f"`{n}`" not in page] == []

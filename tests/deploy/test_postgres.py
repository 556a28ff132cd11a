"""A graph that brings its own checkpointer, on a real PostgreSQL."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid

import psycopg
import pytest

from tests.agents.postgres import agent
from tests.support.access import SECRET, as_user
from tests.support.network import stored
from tests.support.official import user
from tests.support.processes import eventually, free_port
from tests.support.script import approve, call, gate, said, script

TARGET = "deep=tests.agents.postgres:agent"
WRITE = call("write_file", file_path="/a", content="kept")


@pytest.fixture(scope="module")
def postgres(program):
    owner, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if owner:
            shutil.chown(folder, owner)
        how = {"user": owner, "cwd": folder}
        subprocess.run([program("initdb"), "-U", "test", "-E", "UTF8", "data"], check=True, **how)
        options = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen([program("postgres"), *options], stderr=-1, **how) as server:
            assert any(b"ready to accept" in line for line in server.stderr)
            yield f"postgresql://test@127.0.0.1:{port}/"
            server.send_signal(signal.SIGINT)


@pytest.fixture
async def graph(postgres, quick, monkeypatch):
    """The graph as its user ran it before Runwire."""
    name = f"db{uuid.uuid4().hex}"
    with psycopg.connect(postgres + "postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    quick.env["TEST_POSTGRES"] = postgres + name
    monkeypatch.setenv("TEST_LEDGER", str(quick.folder))
    async with agent(postgres + name) as graph:
        await quick.start(workers=0, edge=["--jwt-secret", SECRET])
        await quick.add_worker(TARGET, "--lease", "0.5")
        yield graph


def config(thread_id, **metadata):
    return {"configurable": {"thread_id": thread_id}, "metadata": metadata}


async def held(graph, thread_id):
    return [m.text for m in (await graph.aget_state(config(thread_id))).values.get("messages", ())]


async def run_import(stack, *flags, code=0):
    process = stack.keep(stack.runwire("import", TARGET, *flags))
    assert await process.exited(60) == code, process.output
    return process.output


async def test_it_keeps_its_checkpointer_through_all_that_a_thread_meets(quick, graph):
    thread = as_user(quick, "ann").thread()
    tab = thread.tab(client="runwire")
    discarded = await thread.post(script(call("wait", gate="first")), state={"todos": []})
    await thread.at_gate("first")
    await thread.run("instead", query="?if_busy=rollback")
    assert (await discarded).outcome == "cancelled" and thread.model_saw() == ["instead"]

    await tab.connect()
    asked = await tab.run(script(WRITE, call("send", to="a"), ["half", gate("g")]))
    resumed = tab.run(resume=[approve(asked.interrupts[0])])
    quick.worker_of(await thread.at_gate("g")).kill()
    await quick.add_worker(TARGET, "--lease", "0.5")
    thread.ledger.open("g")
    assert said((await resumed).messages) == ["ok", "half"] and len(thread.ledger.read("send")) == 1

    stopped = await thread.post(script(["cut", call("wait", gate="never")]))
    await thread.at_gate("never")
    await thread.abort(stopped.id)
    last = user("last")
    await thread.run(messages=[last])
    await thread.run(messages=[{**last, "content": "edited"}])
    messages = (await thread.get())["messages"]
    assert await held(graph, thread.id) == [message.get("content", "") for message in messages]
    assert messages[-2]["content"] == "edited" and "last" not in thread.model_saw()
    assert not any(body for _, _, body in await stored(quick.nats.url, "checkpoints"))

    await thread.delete()

    async def gone():
        return not await held(graph, thread.id)

    await eventually(gone)
    await thread.run("anew")
    assert thread.model_saw() == ["anew"]


async def test_a_thread_that_was_not_imported_is_neither_shown_nor_erased(quick, graph):
    await graph.ainvoke({"messages": ["PRIVATE"]}, config("old"))
    thread = as_user(quick, "eve").thread(id="old")
    for _ in range(2):
        run = await thread.run("tell me", state={"todos": []})
        assert run.outcome == "thread_not_imported" and "PRIVATE" not in str(run.events)
        assert (await thread.get())["messages"] == []
        await thread.delete()
    assert (await thread.run("mine now")).outcome == "thread_not_imported"
    assert await held(graph, "old") == ["PRIVATE", "ok"] and len(thread.ledger.read("model")) == 1
    await run_import(quick, "--owner", "ann")
    assert (await thread.request("GET")).status == 404
    assert said((await as_user(quick, "ann").thread(id="old").get())["messages"]) == ["ok"]


async def test_import(quick, graph):
    await graph.ainvoke({"messages": [script(WRITE, "Written.")]}, config("done", user="ann"))
    await graph.ainvoke({"messages": ["second"]}, config("done", user="ann"))
    await graph.ainvoke({"messages": [script(call("send", to="a"))]}, config("waits", user="bob"))
    await graph.ainvoke({"messages": ["hello"]}, config("nobody's"))
    output = await run_import(quick, "--owner-key", "user", code=1)
    assert "2 threads imported" in output and "names no owner" in output
    output = await run_import(quick, "--owner-key", "user", "--owner", "ann")
    assert "2 threads there already" in output

    ann, bob = as_user(quick, "ann"), as_user(quick, "bob")
    assert [listed["threadId"] for listed in await ann.listing()] == ["nobody's", "done"]
    assert [listed["status"] for listed in await bob.listing()] == ["interrupted"]
    done, waits = ann.thread(id="done"), bob.thread(id="waits")
    tab = done.tab(client="runwire")
    loaded = await tab.connect()
    assert said(loaded.messages) == ["Written.", "ok"] and list(loaded.state["files"]) == ["/a"]
    await tab.run("third")
    assert done.model_saw()[-4:] == ["Written.", "second", "ok", "third"]
    edit = script(call("read_file", file_path="/a"))
    await done.run(messages=[{**loaded.messages[-2], "content": edit}])
    assert done.model_saw()[3:5] == ["Written.", edit] and "kept" in done.model_saw()[-1]

    [interrupt] = (await waits.get())["interrupts"]
    assert (await waits.run(resume=[approve(interrupt)])).outcome == "success"
    assert len(waits.ledger.read("send")) == 1
    await ann.thread(id="nobody's").delete()

    async def gone():
        return not await held(graph, "nobody's")

    await eventually(gone)


async def test_a_sync_checkpointer_is_refused_at_the_start(quick, graph):
    worker = quick.keep(quick.runwire("worker", "a=tests.agents.postgres:synchronous"))
    assert await worker.exited() == 1 and "AsyncPostgresSaver" in worker.output

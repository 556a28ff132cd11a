"""The commands as a user runs them."""

import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support.processes import ROOT, Nats, Process, eventually, free_port, runwire
from tests.support.projects import MAKE, one_error, write
from tests.support.script import approve, call, gate, of_type, said, script
from tests.support.stack import targets


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def all_gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))


async def watch_the_demo(own):
    thread = own.thread("researcher")
    tab = thread.tab()
    run = await tab.run("Event logs")
    assert "scripted" in said(run.messages)[0]
    assert {e["name"] for e in of_type(run.events, "SUBAGENT_STARTED")} == {"advocate", "skeptic"}
    assert "**The risks:**" in run.state["files"]["/reports/event-logs.md"]["content"]
    run = await tab.run(resume=[approve(run.interrupts[0])])
    assert "Pretended to publish" in said(run.messages)[-1]
    assert [todo["status"] for todo in run.state["todos"]] == ["completed"] * 3
    return thread, run


async def test_dev_serves_the_demo_keeps_its_data_and_leaves_nothing_running(own, dev):
    process = await dev("--workers", "2")
    assert "scripted" in process.output
    [agent] = (await own.request("GET", own.edges[0].url + "/agents")).body["agents"]
    assert agent["workers"] == 2
    thread, run = await watch_the_demo(own)
    second = runwire(own.folder, "dev", "--port", "0", cwd=own.folder)
    assert await second.exited() == 1 and "Another `runwire dev`" in second.output
    children = family(process)
    await thread.watch()
    process.signal(signal.SIGINT)
    assert await process.exited() == 0
    assert all_gone(children)
    assert "Traceback" not in process.output and "WARNING" not in process.output
    process = await dev()
    await thread.agrees(run)
    children = family(process)
    process.kill()
    await eventually(lambda: all_gone(children))


@pytest.mark.slow
async def test_dev_restarts_workers_when_a_file_changes(own, dev):
    config = {"dependencies": ["."], "graphs": {"mine": "./agent.py:agent"}}
    agent = MAKE + "from words import WORD\nagent = make(WORD)"
    write(own.folder, {"langgraph.json": config, "agent.py": agent, "words.py": "WORD = 'old'"})
    process = await dev()
    tab = own.thread("mine").tab()
    await tab.run("one")
    write(own.folder, {"words.py": "WORD = ("})
    await process.says("SyntaxError(.|\n)*starts again when you save")
    waiting = tab.run("two")
    write(own.folder, {"words.py": "WORD = 'newer'"})
    assert said((await waiting).messages) == ["old", "newer"]


async def test_dev_lets_local_pages_call_it(own, dev):
    await dev()
    url = own.thread("researcher").runs_url()
    for origin, allowed in (
        ("http://localhost:3000", True),
        ("http://localhost.example.com", False),
    ):
        headers = {"Origin": origin, "Access-Control-Request-Headers": "content-type"}
        response = await own.request("OPTIONS", url, headers=headers)
        assert (response.headers.get("Access-Control-Allow-Origin") == origin) == allowed


async def test_dev_reports_an_import_error_once(tmp_path):
    write(tmp_path, {"agent.py": "import missing_package"})
    process = runwire(tmp_path, "dev", "a=agent.py:agent", "--port=0", "--workers=2", cwd=tmp_path)
    assert "missing_package" in await one_error(process)


@pytest.mark.parametrize("command", ["dev", "edge"])
async def test_a_port_in_use(tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        env = {"RUNWIRE_PORT": port, "RUNWIRE_NATS": f"nats://127.0.0.1:{free_port()}"}
        line = await one_error(runwire(tmp_path, command, env=env, cwd=tmp_path))
    assert port in line and "in use" in line and "--port" in line


async def test_dev_without_nats_server_says_how_to_get_one(tmp_path):
    program = "import shutil, runwire_cli.main as m; shutil.which = lambda _: None; m.main()"
    process = Process(tmp_path, [sys.executable, "-c", program, "dev", "--port=0"], cwd=tmp_path)
    assert "brew install nats-server" in await one_error(process)


async def test_a_bad_setting_is_named(tmp_path):
    process = runwire(tmp_path, "worker", "a=b:c", env={"RUNWIRE_CONCURRENCY": "0"})
    assert await process.exited() == 2
    assert "--concurrency (RUNWIRE_CONCURRENCY)" in process.output


async def test_processes_start_in_any_order_and_prefixes_keep_deployments_apart(own):
    nats = await own.keep(Nats(own.folder)).ready()
    nats.kill()
    own.env["RUNWIRE_NATS"], port = nats.url, free_port()
    edge = own.keep(runwire(own.folder, "edge", "--port", port, env=own.env))
    worker = own.keep(runwire(own.folder, "worker", *targets("plain"), env=own.env))
    await worker.says("trying again")
    await edge.says("Edge listens")
    edge.url = f"http://127.0.0.1:{port}"
    own.edges.append(edge)
    assert (await own.request("GET", edge.url + "/healthz")).status == 200
    assert (await own.request("GET", edge.url + "/readyz")).status == 503
    await nats.restart()
    await worker.says("serves")
    await own.edge_ready(edge)
    assert (await own.thread("plain").run("hi")).outcome == "success"
    other = await own.add_edge("--prefix", "other")
    assert (await own.request("GET", other.url + "/agents")).body == {"agents": []}


async def test_workers_share_the_load_up_to_their_concurrency(quick):
    await quick.start(workers=2, worker=("--concurrency", "2"), edge=("--keepalive", "0.1"))
    threads = [quick.thread() for _ in range(5)]
    runs = [await thread.post(script([gate("g"), "done"])) for thread in threads]
    pids = [(await thread.at_gate("g"))["worker"] for thread in threads[:4]]
    assert sorted(pids) == sorted([worker.pid for worker in quick.workers] * 2)
    await eventually(lambda: runs[4].comments >= 3)
    assert (runs[4].events, await threads[4].status(runs[4].id)) == ([], "queued")
    for thread in threads:
        thread.ledger.open("g")
    assert [(await run).outcome for run in runs] == ["success"] * 5


async def test_comments_keep_a_stream_open_while_a_tool_is_silent(quick):
    await quick.start(edge=("--keepalive", "0.1"))
    thread = quick.thread()
    run = thread.tab().run(script(call("wait", gate="g")))
    await thread.at_gate("g")
    raw = await thread.watch(f"/runs/{run.id}/events")
    await eventually(lambda: raw.comments >= 5)
    assert raw.response.headers["X-Accel-Buffering"] == "no"
    thread.ledger.open("g")
    assert (await run).events == (await raw).events


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "-q", *map(str, arguments)], check=True)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
async def test_installs_outside_the_checkout(own, dev, source):
    venv = own.folder / "venv"
    uv("venv", "--python", sys.executable, venv)
    install = ("pip", "install", "--python", venv, "-c", ROOT / "constraints.txt")
    url = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        uv("build", "--out-dir", own.folder / "dist", ROOT)
        url = next(own.folder.glob("dist/*.whl")).as_uri()
        uv(*install, f"runwire @ {url}")
        await check_an_edge_without_langgraph(own, venv)
        uv(*install, f"runwire[worker] @ {url}")
        await check_a_plain_graph_without_deep_agents(own, dev, venv)
    uv(*install, f"runwire[all] @ {url}")
    await dev(program=[venv / "bin/runwire"])
    await watch_the_demo(own)


async def check_a_plain_graph_without_deep_agents(own, dev, venv):
    assert not list(venv.glob("lib/*/site-packages/deepagents*"))
    demo = Process(own.folder, [venv / "bin/runwire", "dev"], cwd=own.folder)
    assert "[demo]" in await one_error(demo)
    write(own.folder, {"plain.py": MAKE + "g = make('hi')"})
    serving = await dev("a=./plain.py:g", program=[venv / "bin/runwire"])
    assert said((await own.thread("a").tab().run("hello")).messages) == ["hi"]
    serving.signal(signal.SIGTERM)
    await serving.exited()


@pytest.mark.slow
@pytest.mark.parametrize(
    "pins",
    [
        ["langgraph-cli[inmem]", "langgraph-api>=0.16.7"],
        ["deepagents==0.7.6", "langchain==1.3.14", "langgraph==1.2.11", "jsonpatch==1.33"],
    ],
    ids=["cli", "deepagents"],
)
def test_resolves_beside_other_packages(tmp_path, pins):
    (tmp_path / "pins.in").write_text("\n".join(pins))
    uv("pip", "compile", ROOT / "pyproject.toml", tmp_path / "pins.in", "--extra", "all")


async def check_an_edge_without_langgraph(own, venv):
    installed = {path.name.partition("-")[0] for path in venv.glob("lib/*/site-packages/lang*")}
    assert installed == {"langchain_protocol"}  # It has only the types of the command protocol.
    command = [venv / "bin/runwire", "edge", "--port=0", f"--nats=127.0.0.1:{free_port()}"]
    await own.keep(Process(own.folder, command, cwd=own.folder)).says("Edge listens")
    refused = Process(own.folder, [venv / "bin/runwire", "dev"], cwd=own.folder)
    assert "[worker]" in await one_error(refused)

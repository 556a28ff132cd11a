"""What someone who writes an agent does: check it, and stop in it."""

import asyncio
import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.debugger import Debugger
from tests.support.docs import samples
from tests.support.processes import Process, eventually, free_port, runwire
from tests.support.projects import MAKE, write
from tests.support.script import said
from tests.support.stack import targets


async def test_check_says_how_a_project_is_served(tmp_path):
    process = runwire(tmp_path, "check", "--json", *targets("deep", "typed_context"))
    assert await process.exited(60) == 0
    deep, typed = json.loads(process.output)["graphs"]
    assert deep["approvals"] == ["pay", "send"] and {"messages", "todos"} <= {*deep["state"]}
    assert "echo" in deep["tools"] and "region" in typed["context"]
    warned = " ".join(deep["warnings"])
    assert all(word in warned for word in ("InMemorySaver", "'wait_sync'", "frontend"))
    assert "'echo'" not in warned and "frontend" not in " ".join(typed["warnings"])


async def test_check_names_the_keys_that_clients_can_set(tmp_path):
    graphs = "a=tests.agents.served:answering", "b=tests.agents.graphs:deep"
    process = runwire(tmp_path, "check", *graphs)
    assert await process.exited(60) == 0
    assert re.findall("settable: (.*)", process.output) == ["none", "'files', 'todos'"]


async def test_check_does_not_take_a_stand_in_for_the_agent(tmp_path):
    write(tmp_path, {"a.py": MAKE + "def g(config): return make('a stand-in')"})
    process = runwire(tmp_path, "check", "a=./a.py:g", cwd=tmp_path)
    assert await process.exited(60) == 0
    assert "approvals: not known before a run" in process.output and "none" not in process.output
    assert "may have given a stand-in" in process.output


CHANGED_LIBRARIES = {
    "cannot import name 'NULL_TASK_ID'": (
        "import langgraph.graph, langgraph._internal._constants as constants\n"
        "del constants.NULL_TASK_ID"
    ),
    "it cannot find an agent's gates": (
        "from langchain.agents.middleware import HumanInTheLoopMiddleware as Gate\n"
        "Gate.after_model = staticmethod(lambda state, runtime: None)"
    ),
    "it cannot find a Deep Agent's subagents": (
        "import deepagents.middleware.subagents as module, functools\n"
        "build = module._build_task_tool\n"
        "def hiding(*given, **named):\n"
        "    tool = build(*given, **named)\n"
        "    tool.coroutine = functools.wraps(tool.coroutine)(functools.partial(tool.coroutine))\n"
        "    return tool\n"
        "module._build_task_tool = hiding"
    ),
}


@pytest.mark.parametrize(
    ("command", "cause"), list(zip(["check", "worker", "check"], CHANGED_LIBRARIES, strict=True))
)
async def test_a_library_that_breaks_an_assumption_is_named_at_the_start(tmp_path, command, cause):
    write(tmp_path, {"sitecustomize.py": CHANGED_LIBRARIES[cause], "a.py": MAKE + "g = make('hi')"})
    env = {"PYTHONPATH": str(tmp_path), "RUNWIRE_NATS": f"127.0.0.1:{free_port()}"}
    process = runwire(tmp_path, command, "a=./a.py:g", cwd=tmp_path, env=env)
    assert await process.exited(60) == 1
    assert cause in process.output and "Traceback" not in process.output
    assert f"langgraph {version('langgraph')}," in process.output


async def test_check_lists_each_key_of_the_file(tmp_path):
    config = {"graphs": {"a": "./a.py:g"}, "python_version": "3.12", "ui": {"a": "./ui.tsx"}}
    config["http"] = {"mount_prefix": "/v1"}
    write(tmp_path, {"langgraph.json": config, "a.py": MAKE + "g = make('hi')"})
    process = runwire(tmp_path, "check", "--json", cwd=tmp_path)
    assert await process.exited(60) == 0
    [keys] = json.loads(process.output)["files"].values()
    assert keys.keys() == {*config, "http.mount_prefix"}
    assert "no effect" in keys["ui"] and "not needed" in keys["python_version"]


async def test_check_fails_on_a_graph_that_does_not_load(tmp_path):
    write(tmp_path, {"langgraph.json": {"graphs": {"a": "./a.py:g"}}, "a.py": "import nothing"})
    process = runwire(tmp_path, "check", cwd=tmp_path)
    assert await process.exited(60) == 1 and "No module named 'nothing'" in process.output


@pytest.mark.parametrize(
    "keys", [{"auth": {"path": "./a.py:g"}}, {"http": {"app": "./a.py:g"}}], ids=["auth", "app"]
)
async def test_check_fails_on_what_an_edge_could_not_load(tmp_path, keys):
    config = {"graphs": {"a": "./a.py:g"}, **keys}
    write(tmp_path, {"langgraph.json": config, "a.py": MAKE + "g = make('hi')"})
    process = runwire(tmp_path, "check", cwd=tmp_path)
    assert await process.exited(60) == 1 and f"`{next(iter(keys))}" in process.output


def test_a_projects_own_output_stays_out_of_the_report(tmp_path):
    write(tmp_path, {"a.py": MAKE + "print('loading'); g = make('hi')"})
    command = [sys.executable, "-m", "runwire_cli", "check", "--json", "a=./a.py:g"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["graphs"][0]["name"] == "a" and "loading" in done.stderr


@pytest.mark.slow
async def test_a_breakpoint_gives_a_prompt_and_keeps_its_run(own, dev):
    agent = MAKE + (
        "def node(state):\n    words = ['old']\n    breakpoint()\n"
        "    return {'messages': [('ai', words[0])]}\n"
        "from langgraph.graph import MessagesState, StateGraph\n"
        "g = StateGraph(MessagesState).add_node(node).add_edge('__start__', 'node')\n"
    )
    write(own.folder, {"other.json": {"graphs": {"a": "./a.py:g"}}, "a.py": agent})
    keyboard, terminal = pty.openpty()
    in_terminal = ("sh", "-c", 'exec "$@" <"$0"', os.ttyname(terminal))
    flags = ("--config", "other.json", "--no-browser", "--no-reload")
    process = await dev(*flags, program=(*in_terminal, sys.executable, "-m", "runwire_cli"))
    thread = own.thread("a")
    run = thread.tab().run("hi")
    await process.says(r"\(Pdb\)")
    write(own.folder, {"a.py": agent + "# changed\n"})
    os.write(keyboard, b"import time; time.sleep(3); words[0] = 'new'\nc\n")
    assert said((await run).messages) == ["new"]
    assert (await thread.get(f"/runs/{run.id}"))["attempts"] == 1
    assert "Restarting" not in process.output
    os.close(keyboard)
    os.close(terminal)


NODE = """\
from pathlib import Path
from langgraph.graph import MessagesState, StateGraph

def node(state):
    asked = state["messages"][-1].text
    if asked == "write":
        Path("notes.md").write_text("mine")
        Path("script.py").write_text("")
    if asked == "fail":
        raise ValueError("no such city")
    return {"messages": [("ai", PROMPT)]}

PROMPT = Path("prompt.md").read_text()
g = StateGraph(MessagesState).add_node(node).add_edge("__start__", "node")
"""
PROJECT = {"langgraph.json": {"graphs": {"a": "./a.py:g"}}, "a.py": NODE, "prompt.md": "old"}


async def test_a_failure_shows_its_text_and_the_users_frames(own, dev):
    write(own.folder, PROJECT)
    process = await dev()
    assert (
        (await own.thread("a").run("fail"))
        .events[-1]["message"]
        .startswith("ValueError: no such city")
    )
    await process.says("ValueError: no such city")
    assert re.findall(r'File "(.*)", line (\d+)', process.output) == [(f"{own.folder}/a.py", "10")]


@pytest.mark.slow
async def test_the_authors_files_restart_the_workers_and_the_agents_do_not(own, dev):
    write(own.folder, PROJECT)
    process = await dev()
    await own.thread("a").run("write")
    await eventually(lambda: (own.folder / "notes.md").stat().st_mtime < time.time() - 2)
    write(own.folder, {"prompt.md": "new"})
    await process.says("serves(.|\n)*serves")
    assert re.findall(r"(\S+) changed", process.output) == [f"{own.folder}/prompt.md"]
    assert said((await own.thread("a").tab().run("hi")).messages) == ["new"]


@pytest.mark.slow
async def test_a_debugger_attaches_and_its_paused_run_is_kept(own):
    write(own.folder, PROJECT)
    port, debug_port = free_port(), free_port()
    flags = ("--port", port, "--debug-port", debug_port, "--wait-for-client")
    process = own.keep(runwire(own.folder, "dev", *flags, cwd=own.folder))
    await process.says("A debugger can attach")
    async with Debugger(debug_port) as debugger:
        assert "serves" not in process.output
        await debugger.attach(own.folder / "a.py", line=11)
        await process.says("Runwire is ready", 120)
        own.edges.append(SimpleNamespace(url=f"http://127.0.0.1:{port}"))
        thread = own.thread("a")
        run = await thread.post("hi")
        stopped = await debugger.event("stopped")
        # Longer than a lease, and than the time that a probe of its owner takes.
        await asyncio.sleep(4)
        await debugger.ask("continue", threadId=stopped["threadId"])
        assert (await run).outcome == "success"
    assert (await thread.get(f"/runs/{run.id}"))["attempts"] == 1
    process.signal(signal.SIGINT)
    assert await process.exited() == 0


@pytest.mark.slow
async def test_the_analytics_commands_work_beside_dev_and_across_its_restart(own, dev):
    write(own.folder, PROJECT)
    process = await dev()
    sink, *queries = samples("analytics.md", "sh")[0].splitlines()
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def shell(line):
        return own.keep(Process(own.folder, ["sh", "-c", f"exec {line}"], env, own.folder))

    await shell(sink).says("Sink writes")
    process.signal(signal.SIGINT)
    await process.exited()
    await dev()
    await own.thread("a").run("hi")
    await eventually(lambda: list(own.folder.glob("*/runs/*/*.parquet")))
    for query in map(shell, queries):
        assert await query.exited(60) == 0, query.output

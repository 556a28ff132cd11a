"""What someone who writes an agent does: check it, and stop in it."""

import json
import os
import pty
import sys

from tests.e2e.test_commands import dev  # noqa: F401
from tests.e2e.test_loading import MAKE, write
from tests.harness.processes import runwire
from tests.harness.script import said
from tests.harness.stack import targets


async def test_check_says_how_a_project_is_served(tmp_path):
    process = runwire(tmp_path, "check", "--json", *targets("deep", "typed_context"))
    assert await process.exited(60) == 0
    deep, typed = json.loads(process.output)["graphs"]
    assert deep["approvals"] == ["pay", "send"] and "todos" in deep["state"]
    assert "echo" in deep["tools"] and "region" in typed["context"]
    warned = " ".join(deep["warnings"])
    assert all(word in warned for word in ("InMemorySaver", "'wait_sync'", "frontend"))
    assert "'echo'" not in warned and "frontend" not in " ".join(typed["warnings"])


async def test_check_fails_on_a_graph_that_does_not_load(tmp_path):
    write(tmp_path, {"langgraph.json": {"graphs": {"a": "./a.py:g"}}, "a.py": "import nothing"})
    process = runwire(tmp_path, "check", cwd=tmp_path)
    assert await process.exited(60) == 1 and "No module named 'nothing'" in process.output


async def test_a_breakpoint_gives_a_prompt_and_keeps_its_run(own, dev):  # noqa: F811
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

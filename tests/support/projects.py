"""Writing a project's files, and naming the test graphs as targets."""

import importlib
import json

from langgraph.pregel import Pregel

from tests.support.processes import ROOT

TEAMS = ROOT / "tests/system/projects/teams"
"""A project with its own `auth` and `http.app`."""
MAKE = """
import os
from langgraph.graph import START, MessagesState, StateGraph

def make(text):
    reply = lambda state: {"messages": [("ai", text)]}
    return StateGraph(MessagesState).add_node("reply", reply).add_edge(START, "reply").compile()
"""


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        path.write_bytes(text.encode())


async def one_error(process):
    assert await process.exited(60) == 1
    [line] = [line for line in process.output.splitlines() if " INFO " not in line]
    return line


def all_graphs(module):
    found = vars(importlib.import_module(module)).items()
    return [f"{n}={module}:{n}" for n, graph in found if isinstance(graph, Pregel) and n[0] != "_"]


CONFIGURED = "tests.agents.configured"


def target(name):
    return f"{name}={CONFIGURED}:{name}"

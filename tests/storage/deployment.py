"""The deployment that wrote the test data of a format, and that opens it again."""

import json
import sys

from tests.support.access import SECRET, as_user
from tests.support.processes import ROOT
from tests.support.sdk import API
from tests.support.webhooks import LOCAL

YEARS = 10**9
"""Seconds. Stored deadlines are this far away, so the data opens alike on any later day."""
RECEIVER_PORT = 9862
"""A stored run names this port in its webhook. It is below the ports that other tests take."""
AGENTS = {
    "deep": "tests.agents.graphs:deep",
    "plain": "tests.agents.graphs:plain",
    "steps": "tests.agents.served:steps",
    "js": f"{ROOT}/tests/js/agents/graphs.ts:deep",
}


def configure(stack):
    stack.env |= {"RUNWIRE_SHARDS": "2", "RUNWIRE_RETENTION": str(YEARS)}
    stack.env |= {"PYTHONPATH": ":".join([str(ROOT), *sys.path])}


async def add_edge(stack):
    flags = (*API, "--jwt-secret", SECRET, "--project", _project(stack, "steps"))
    flags += ("--queue-timeout", YEARS, "--daily-tokens", 10**6)
    return await stack.add_edge(*flags, "--webhook-url", f"http://127.0.0.1:{RECEIVER_PORT}/ops")


async def add_worker(stack, *agents):
    flags = ("--run-timeout", YEARS, "--drain-timeout", 0.1, "--lease", 0.5)
    return await stack.add_worker(_project(stack, *agents), *flags)


def users(stack):
    """An ordinary user, and an admin."""
    return as_user(stack, "ann"), as_user(stack, "root", scope="runwire:admin")


def _project(stack, *agents):
    index = {"dims": 4, "embed": "tests.agents.embedding:embed", "fields": ["text"]}
    graphs = {name: AGENTS[name] for name in agents}
    path = stack.folder / "-".join(agents) / "langgraph.json"
    path.parent.mkdir(exist_ok=True)
    project = {"graphs": graphs, "store": {"index": index}, "webhooks": {"url": LOCAL}}
    path.write_text(json.dumps(project))
    return path

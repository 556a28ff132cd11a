"""Every TARGET form loads, and each mistake gets one clear message."""

import json
import re

import pytest

from runwire.errors import SetupError
from runwire_worker.loading.targets import read_targets
from tests.support.processes import free_port, runwire
from tests.support.projects import MAKE, write
from tests.support.script import said

FORMS = """
from contextlib import asynccontextmanager, contextmanager
from making import make

compiled = make("compiled")
builder = make("builder").builder

def factory():
    return make("factory")

def configured(config):
    return make(config["configurable"]["graph_id"])

async def awaited():
    return make("awaited")

@contextmanager
def managed():
    yield make("managed")

@asynccontextmanager
async def amanaged():
    try:
        yield make("amanaged")
    finally:
        print("closed in order")
"""
FORM_NAMES = ("compiled", "builder", "factory", "configured", "awaited", "managed", "amanaged")


def on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


async def test_every_form_of_target(own):
    graphs = {"windows": {"path": ".\\agent.py:agent", "description": "ours"}}
    config = {"graphs": graphs, "env": ".\\.env", "python_version": "3.12", "ui": {"a": "b"}}
    packaged = {"package": "./src/pkg/graph.py:agent", "by module": "pkg.graph:agent"}
    files = {
        "cwd/making.py": MAKE,
        "cwd/forms.py": FORMS,
        "my project/langgraph.json": {
            "dependencies": ["."],
            "graphs": {"several": "./agent.py:agent"},
        },
        "my project/agent.py": "from parts.words import agent",
        "my project/parts/words.py": MAKE + "agent = make('several')",
        "windows/langgraph.json": on_windows(json.dumps(config, indent=2)),
        "windows/.env": on_windows('WORD="windows"\n# a comment\nexport OTHER=1\n'),
        "windows/agent.py": MAKE + "agent = make(os.environ['WORD'])",
        "packaged/langgraph.json": {
            "dependencies": [".", "httpx"],
            "graphs": packaged,
            "env": {"N": 1},
        },
        "packaged/src/pkg/__init__.py": "",
        "packaged/src/pkg/made.py": MAKE,
        "packaged/src/pkg/graph.py": "from .made import make, os\nagent = make(os.environ['N'])",
        "loose/my-agent.py": "from sibling import agent",
        "loose/sibling.py": MAKE + "agent = make('loose')",
    }
    write(own.folder, files)
    await own.start(workers=0)
    worker = await own.add_worker(
        *("../my project/langgraph.json", "../windows/langgraph.json", own.folder / "packaged"),
        *(f"{name}=forms.py:{name}" for name in FORM_NAMES),
        *("é.*=forms:compiled", "loose=../loose/my-agent.py:agent"),
        cwd=own.folder / "cwd",
    )
    expected = {name: name for name in (*FORM_NAMES, "several", "windows", "loose")}
    for name, text in (expected | {"package": "1", "by module": "1", "é.*": "compiled"}).items():
        assert said((await own.thread(name).tab().run("hi")).messages) == [text]
    assert worker.output.count("has no effect") == worker.output.count("'ui' has no effect") == 1
    worker.popen.terminate()
    assert await worker.exited() == 0
    assert "closed in order" in worker.output


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"graphs": {\n"a": "x.py:a",}}', "line 2"),
        ({}, "`graphs`"),
        ({"graphs": {"a": 1}}, "`graphs.a`"),
        ({"graphs": {"a": "./gone.py:agent"}}, "gone.py does not exist"),
        ({"graphs": {"a": "./agent.py"}}, "names no attribute"),
        ({"graphs": {"a": "./src/agent.ts:graph"}}, "does not exist"),
        ({"graphs": {"..": "m:a"}}, "cannot be the name"),
        ({"graphs": {"a": "m:a"}, "dependencies": ["./gone"]}, "not a folder"),
        ({"graphs": {"a": "m:a"}, "env": {"KEY": None}}, "`env.KEY` must be a string"),
        ({"graphs": {"a": "m:a"}, "store": {"index": {"embed": "a:b"}}}, "`store.index.dims`"),
    ],
)
def test_a_mistake_in_langgraph_json(tmp_path, config, message):
    write(tmp_path, {"langgraph.json": config})
    with pytest.raises(SetupError, match=message):
        read_targets([str(tmp_path / "langgraph.json")])


@pytest.mark.parametrize(
    ("targets", "message"),
    [(["gone.json"], "Cannot read"), (["agent.py"], "not a target"), (["a=m:x", "a=n:y"], "Two")],
)
def test_a_mistake_in_the_arguments(targets, message):
    with pytest.raises(SetupError, match=message):
        read_targets(targets)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (MAKE + "graph = make('')", "has no attribute 'agent'. Its graphs: graph."),
        (
            "\nimport missing_package",
            "No module named 'missing_package' ({folder}/agent.py, line 2)",
        ),
        ("agent = 5", "gives a int"),
    ],
    ids=["attribute", "import", "not a graph"],
)
async def test_a_mistake_in_the_agent_is_one_line(tmp_path, source, message):
    write(tmp_path, {"agent.py": source})
    worker = runwire(
        tmp_path,
        "worker",
        "a=agent.py:agent",
        "--nats",
        f"nats://127.0.0.1:{free_port()}",
        cwd=tmp_path,
    )
    assert await worker.exited(60) == 1
    [line] = worker.output.splitlines()
    assert line.startswith("Error: ") and message.format(folder=tmp_path) in line


def test_the_name_of_the_file_can_be_in_capitals(tmp_path):
    write(tmp_path, {"LANGGRAPH.JSON": {"graphs": {"a": "m:a"}}})
    for target in (tmp_path, tmp_path / "LANGGRAPH.JSON"):
        assert [source.name for source in read_targets([str(target)]).sources] == ["a"]


def test_each_key_that_has_no_effect_gets_a_warning_that_says_what_is_lost(tmp_path):
    config = {
        "graphs": {"a": {"path": "m:a", "description": "A.", "colour": "red"}},
        "python_version": "3.12",
        "dockerfile_lines": ["RUN true"],
        "auth": {"path": "m:auth", "disable_studio_auth": True, "cache": {"ttl_seconds": 5}},
        "http": {"cors": {}, "disable_runs": False, "disable_store": True, "mount_prefix": "/x"},
        "checkpointer": {"ttl": {"default_ttl": 5}},
        "webhooks": {"headers": {"X-Key": "k"}},
    }
    write(tmp_path, {"langgraph.json": config})
    found = dict(
        re.findall(r"'(.*)' has no effect: (.*)", "\n".join(read_targets([str(tmp_path)]).warnings))
    )
    assert set(found) == {
        "graphs.a.colour",
        "auth.cache",
        "http.mount_prefix",
        "webhooks.headers",
    }

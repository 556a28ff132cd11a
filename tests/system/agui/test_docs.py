"""The docs' samples run, and their tables match the code."""

import re
import sys
from pathlib import Path

import pytest

from runwire.settings import EdgeSettings, WorkerSettings
from runwire_analytics.settings import SinkSettings
from runwire_cli.settings import DevSettings
from tests.support.docs import DOCS, page_text, run_sample, samples
from tests.support.processes import ROOT, Process
from tests.support.projects import write
from tests.support.sdk import PROTOCOLS
from tests.support.stack import Stack


@pytest.fixture(scope="module")
async def demo(tmp_path_factory, node, fork_server):
    async with Stack(
        tmp_path_factory.mktemp("demo"), node, fork_server, RUNWIRE_DEMO_PACE="0"
    ) as stack:
        await stack.start(workers=0, edge=PROTOCOLS)
        await stack.add_worker("researcher=runwire_worker.demo:agent")
        yield stack


async def test_the_tutorials_frontend(demo):
    [sample] = samples("tutorial.md", "js")
    output = await run_sample(demo, sample, "node", "--input-type=module", "--eval")
    assert "Pretended to publish" in output and output.count("'completed'") == 3


async def test_the_tutorials_agent(quick):
    agent, client = samples("tutorial.md", "python")
    write(quick.folder, {"agent.py": agent, "langgraph.json": samples("tutorial.md", "json")[0]})
    await quick.start(workers=0, edge=["--langgraph-api"])
    await quick.add_worker(str(quick.folder))
    output = await run_sample(quick, client, sys.executable, "-c")
    assert output == "What is your name?\nHello, Ada.\n"


async def test_the_testing_page(own):
    write(own.folder, {"test_page.py": "".join(samples("testing.md", "python"))})
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-W",
        "error",
        "-p",
        "no:asyncio",
        "test_page.py",
    ]
    process = own.keep(Process(own.folder, command, cwd=own.folder))
    assert await process.exited(120) == 0 and "3 passed" in process.output, process.output


async def test_the_typescript_page(demo, tmp_path):
    """The samples are compiled against the client's types, and then run."""
    folder = ROOT / "tests/js"
    (tmp_path / "node_modules").symlink_to(folder / "node_modules")
    (tmp_path / "page.mts").write_text(
        "".join(samples("typescript.md", "ts")).replace("http://127.0.0.1:8420", demo.edges[0].url)
    )
    flags = "--strict --skipLibCheck --module nodenext --target es2022 --types node"
    line = f"node_modules/.bin/tsc {flags} page.mts && node page.mjs"
    output = await run_sample(demo, line, "sh", "-c", cwd=tmp_path)
    assert "I am a scripted" in output and "Pretended to publish" in output


async def test_the_python_page(demo):
    program = "".join(samples("python.md", "python"))
    output = await run_sample(demo, program, sys.executable, "-W", "error", "-c")
    for shown in ("advocate", "search_library", "Pretended to publish", "The risks"):
        assert shown in output
    assert "Traceback" not in output and "Unclosed" not in output


async def test_the_protocols_page(demo):
    for sample in samples("protocols.md", "python"):
        assert "Allow publish" in await run_sample(demo, sample, sys.executable, "-c")


async def test_the_terminal_page(demo):
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    lines = "".join(samples("terminal.md", "sh"))
    output = await run_sample(demo, lines, "sh", "-c", PATH=path, RUNWIRE_URL=demo.edges[0].url)
    assert output.count("needs your approval") == 2 and "logs\tinterrupted" in output
    assert "Error" not in output


async def test_the_frontends_page(demo):
    [sample] = samples("frontends.md", "python")
    check = (
        "from runwire_worker.graphs.langgraph.description import About\n"
        "from runwire_worker.graphs.python.compiled import PythonGraph\n"
        "print(PythonGraph(About('a'), agent, None, per_run=False).shape.takes_frontend_tools)"
    )
    assert "True" in await run_sample(demo, sample + check, sys.executable, "-c")


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"^\| `--([\w-]+)` \| ?`?(.*?)`? ?\|", page_text("settings.md"), re.M)
    fields = {
        (name.replace("_", "-"), str(field.default).lower())
        for model in (EdgeSettings, WorkerSettings, DevSettings, SinkSettings)
        for name, field in model.model_fields.items()
    }
    assert set(rows) == fields


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.rglob("*.md")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page, anchor)

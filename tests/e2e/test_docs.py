"""The docs' samples run, and their tables match the code."""

import re

import pytest
import yaml

from runwire.settings import EdgeSettings, WorkerSettings
from runwire_cli.settings import DevSettings
from tests.harness.processes import ROOT, Process
from tests.harness.stack import Stack

DOCS = ROOT / "docs"


def samples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture(scope="module")
async def demo(tmp_path_factory, node):
    """The demo, started with the compose file's own commands."""
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    async with Stack(tmp_path_factory.mktemp("demo"), node, RUNWIRE_DEMO_PACE="0") as stack:
        await stack.start(edges=0, workers=0)
        await stack.add_edge(*services["edge"]["command"][1:], "--host", "127.0.0.1")
        await stack.add_worker(*services["worker"]["command"][1:])
        yield stack


async def run_sample(stack, sample, *command, cwd=ROOT / "tests/js"):
    sample = sample.replace("http://127.0.0.1:8420", stack.edges[0].url)
    process = stack.keep(Process(stack.folder, [*command, sample], cwd=cwd))
    assert await process.exited(60) == 0, process.output
    return process.output


async def test_the_quickstart(demo):
    [sample] = samples("quickstart.md", "js")
    output = await run_sample(demo, sample, "node", "--input-type=module", "--eval")
    assert "Pretended to publish" in output and output.count("'completed'") == 3


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(
        r"^\| `--([\w-]+)` \| ?`?(.*?)`? ?\|", (DOCS / "settings.md").read_text(), re.M
    )
    fields = {
        (name.replace("_", "-"), str(field.default))
        for model in (EdgeSettings, WorkerSettings, DevSettings)
        for name, field in model.model_fields.items()
    }
    assert set(rows) == fields


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *DOCS.rglob("*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                assert anchor in [h.lower().replace(" ", "-") for h in headings], (page, anchor)

"""The code samples of the docs."""

import re

from tests.support.processes import ROOT, Process

DOCS = ROOT / "docs"


def page_text(name):
    [page] = DOCS.rglob(name)
    return page.read_text()


def samples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", page_text(page), re.DOTALL)
    assert found
    return found


async def run_sample(stack, sample, *command, cwd=ROOT / "tests/js", **env):
    sample = sample.replace("http://127.0.0.1:8420", stack.edges[0].url)
    sample = sample.replace("nats://127.0.0.1:4222", stack.nats.url)
    process = stack.keep(Process(stack.folder, [*command, sample], env, cwd))
    assert await process.exited(60) == 0, process.output
    return process.output

"""Both targets of the Dockerfile, and the manual's image of a project, each serve a run."""

import re
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.image.buildah import Buildah
from tests.support.docs import samples
from tests.support.processes import ROOT, Process
from tests.support.projects import MAKE, write
from tests.support.script import approve, said

pytestmark = pytest.mark.timeout(1200)

DOCKERFILE = ROOT / "deploy/Dockerfile"
[OWN_DOCKERFILE] = samples("deploying.md", "dockerfile")
BASE = re.search(r"FROM (\S+)", OWN_DOCKERFILE)[1]
GRAPH_IN_JAVASCRIPT = """
import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
const reply = () => ({ messages: [{ role: "assistant", content: `${process.getuid()}` }] });
export const g = new StateGraph(MessagesAnnotation).addNode("reply", reply)
  .addEdge("__start__", "reply").compile();
"""


@pytest.fixture(scope="module")
def buildah():
    with tempfile.TemporaryDirectory() as folder:  # pytest would keep its gigabytes.
        buildah = Buildah(Path(folder))
        try:
            buildah.add_python(re.search(r"python:\S+", DOCKERFILE.read_text())[0])
            buildah.add_node(re.search(r"node:\S+", DOCKERFILE.read_text())[0])
            buildah.build(BASE, ROOT, "-f", DOCKERFILE)
            yield buildah
        finally:
            buildah.remove_all()


@pytest.fixture
async def serve(own, buildah):
    """Starts an image's edge, and its worker with these arguments or else with its own."""
    started = []

    async def serve(image, *worker):
        await own.start(edges=0, workers=0)
        inside, config = buildah.container_of(image)
        for arguments, ready in (
            (["edge", "--port", 0], "Edge listens"),
            (worker or config["Cmd"], "serves"),
        ):
            command = [*inside, *config["Entrypoint"], *arguments, "--nats", own.nats.url]
            await (process := own.keep(Process(own.folder, command))).says(ready)
            ours = [
                one
                for one in psutil.Process(process.pid).children(recursive=True)
                if "/opt/runwire" in one.cmdline()[0]
            ]
            started.extend(ours)
            assert {one.uids().real for one in ours} == {10001}
            if arguments[0] == "edge":
                process.url = (await process.says(r"listens on (\S+)"))[1]
                own.edges.append(process)
                await own.edge_ready(process)

    yield serve
    for process in started:
        process.send_signal(signal.SIGTERM)
    assert psutil.wait_procs(started, timeout=30)[1] == []


async def test_the_base_image_serves_the_demo(own, serve):
    await serve(BASE, "worker", "researcher=runwire_worker.demo:agent")
    tab = own.thread("researcher").tab()
    asked = await tab.run("Event logs")
    assert (await tab.run(resume=[approve(asked.interrupts[0])])).outcome == "success"
    assert (await own.request("GET", f"{own.edges[0].url}/console/main.js")).status == 200


async def test_the_manuals_image_serves_a_project_with_its_requirements(own, buildah, serve):
    files = {
        "Dockerfile": OWN_DOCKERFILE,
        "requirements.txt": "inflection",
        "langgraph.json": {"graphs": {"a": "./a.py:g"}},
        "a.py": MAKE + "import inflection\ng = make(inflection.pluralize('tide'))",
    }
    write(own.folder / "project", files)
    buildah.build("project", own.folder / "project")
    await serve("project")
    assert said((await own.thread("a").tab().run("hello")).messages) == ["tides"]


async def test_the_javascript_target_installs_and_serves_a_graph(own, buildah, serve):
    buildah.build("with-node", ROOT, "-f", DOCKERFILE, "--target", "javascript")
    files = {
        "Dockerfile": "FROM with-node\nCOPY --chown=10001 . .\n"
        "ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt\n"
        "RUN npm install @langchain/langgraph @langchain/core",
        "a.mjs": GRAPH_IN_JAVASCRIPT,
    }
    write(own.folder / "project", files)
    buildah.build("project-in-javascript", own.folder / "project")
    await serve("project-in-javascript", "worker", "a=./a.mjs:g")
    assert said((await own.thread("a").tab().run("hello")).messages) == ["10001"]

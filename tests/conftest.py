import re
import sys
from types import SimpleNamespace

import pytest

from tests.support.containers import NatsContainer, docker_answers
from tests.support.fork_client import ForkServer
from tests.support.official import Official
from tests.support.processes import ROOT, Nats, Process
from tests.support.sdk import API, SERVED, sdk_for
from tests.support.stack import GRAPHS, Stack, javascript_targets


@pytest.fixture(scope="session")
async def node():
    official = await Official().start()
    yield official
    await official.stop()


@pytest.fixture
def official(node):
    """The client only warns about some faults, such as a patch that does not apply."""
    node.warnings.clear()
    yield node
    assert node.warnings == []


@pytest.fixture(scope="session")
def broker():
    """Tests that kill or configure their broker start the local binary themselves."""
    return NatsContainer if docker_answers() else Nats


@pytest.fixture(scope="session")
async def shared_stack(tmp_path_factory, node, fork_server, broker):
    async with Stack(tmp_path_factory.mktemp("stack"), node, fork_server, broker) as stack:
        yield await stack.start(edges=2, workers=2, agents=GRAPHS)


@pytest.fixture(scope="session")
async def javascript_stack(tmp_path_factory, node, fork_server):
    async with Stack(tmp_path_factory.mktemp("javascript"), node, fork_server) as stack:
        stack.targets = javascript_targets
        agents = ("deep", "front", "plain", "configured")
        yield await stack.start(edges=2, agents=agents, edge=API, worker=("--show-errors",))


@pytest.fixture(scope="session")
async def shared_api(tmp_path_factory, node, fork_server):
    async with Stack(tmp_path_factory.mktemp("api"), node, fork_server) as stack:
        await stack.start(edges=2, workers=0, edge=API)
        await stack.add_worker(*SERVED, "--show-errors", env={"TEST_API_URL": stack.edges[1].url})
        yield stack


@pytest.fixture
async def sdk(api):
    async with sdk_for(api) as client:
        yield client


@pytest.fixture
def language():
    """The language of the graphs. A test that is marked `both_languages` runs with each."""
    return "python"


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("both_languages"):
        marks = [pytest.mark.slow] if marker.kwargs.get("slow") else []
        metafunc.parametrize("language", ["python", pytest.param("javascript", marks=marks)])


@pytest.fixture
def stack_to_lend(request, language):
    return request.getfixturevalue("shared_stack" if language == "python" else "javascript_stack")


@pytest.fixture
def api_to_lend(request, language):
    return request.getfixturevalue("shared_api" if language == "python" else "javascript_stack")


@pytest.fixture
async def stack(stack_to_lend, official):
    """Two edges and their workers, shared by the tests that leave them alone."""
    async with stack_to_lend.lent():
        yield stack_to_lend


@pytest.fixture
async def api(api_to_lend, official):
    """As `stack`, with edges that serve the LangGraph API too."""
    async with api_to_lend.lent():
        yield api_to_lend


@pytest.fixture
def thread(stack):
    return stack.thread()


@pytest.fixture
async def own(tmp_path, official):
    """A stack that is not started, for tests that set it up or break it."""
    async with Stack(tmp_path, official) as stack:
        yield stack


@pytest.fixture(scope="session")
def fork_server():
    with ForkServer() as fork_server:
        yield fork_server


@pytest.fixture
async def quick(tmp_path, official, fork_server, language):
    """Like `own`, with processes that are forked, and so start at once."""
    async with Stack(tmp_path, official, fork_server) as stack:
        if language == "javascript":
            stack.targets = javascript_targets
            stack.env["NODE_OPTIONS"] = f"--import {(ROOT / 'tests/js/preload.mjs').as_uri()}"
        yield stack
        assert not re.search(r"runwire\S*: Failed to|set aside", stack.logs())


@pytest.fixture
async def dev(own):
    async def start(*arguments, program=(sys.executable, "-m", "runwire_cli")):
        command = [*program, "dev", "--port", "0", *arguments]
        process = own.keep(Process(own.folder, command, {"RUNWIRE_DEMO_PACE": "0"}, own.folder))
        url = (await process.says(r"  (http://\S+?)/agents/"))[1]
        own.edges[:] = [SimpleNamespace(url=url)]
        return process

    return start

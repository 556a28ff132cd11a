import re

import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness.containers import NatsContainer, docker_answers  # noqa: E402
from tests.harness.fork_client import ForkServer  # noqa: E402
from tests.harness.official import Official  # noqa: E402
from tests.harness.processes import Nats  # noqa: E402
from tests.harness.stack import GRAPHS, Stack  # noqa: E402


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


@pytest.fixture
async def stack(shared_stack, official):
    """Two edges and two workers, shared by the tests that leave them alone."""
    async with shared_stack.lent():
        yield shared_stack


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
async def quick(tmp_path, official, fork_server):
    """Like `own`, with processes that are forked, and so start at once."""
    async with Stack(tmp_path, official, fork_server) as stack:
        yield stack
        assert not re.search(r"runwire\S*: Failed to|set aside", stack.logs())

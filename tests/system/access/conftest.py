from contextlib import AsyncExitStack

import pytest

from tests.support.access import SECRET
from tests.support.guarded import start_guarded
from tests.support.stack import Stack


@pytest.fixture(scope="package")
async def shared_guarded(tmp_path_factory, node, fork_server, broker):
    env = {"RUNWIRE_JWT_SECRET": SECRET, "RUNWIRE_API_KEYS": "bare, ci:k1,\nops:k2:admin"}
    async with Stack(tmp_path_factory.mktemp("guarded"), node, fork_server, broker, **env) as stack:
        yield await stack.start(edges=2, agents=("deep", "typed_context"))


@pytest.fixture
async def guarded(shared_guarded, official):
    """Two edges that take JWTs and API keys."""
    yield shared_guarded
    await shared_guarded.close_streams()
    assert "Failed to" not in shared_guarded.logs()


@pytest.fixture(scope="session")
async def guarded_stacks(tmp_path_factory, node, fork_server):
    """Gives the deployment of one of the projects in `guarded`, which it starts on first use."""
    stacks = {}

    async def stack_of(project):
        if project not in stacks:
            stack = Stack(tmp_path_factory.mktemp(project), node, fork_server)
            stacks[project] = await start_guarded(await exits.enter_async_context(stack), project)
        return stacks[project]

    async with AsyncExitStack() as exits:
        yield stack_of


@pytest.fixture
async def deployment(guarded_stacks, project, official):
    """A test names its `project` by parameter, or in a fixture of its module."""
    stack = await guarded_stacks(project)
    async with stack.lent():
        yield stack

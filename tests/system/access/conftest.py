import pytest

from tests.support.access import SECRET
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

import pytest

from tests.harness.sdk import API, SERVED, sdk_for
from tests.harness.stack import Stack


@pytest.fixture(scope="package")
async def shared_api(tmp_path_factory, node, fork_server):
    async with Stack(tmp_path_factory.mktemp("api"), node, fork_server) as stack:
        await stack.start(edges=2, workers=0, edge=API)
        await stack.add_worker(*SERVED, "--show-errors", env={"TEST_API_URL": stack.edges[1].url})
        yield stack


@pytest.fixture
async def api(shared_api, official):
    """Two edges that serve the LangGraph API, and a worker."""
    async with shared_api.lent():
        yield shared_api


@pytest.fixture
async def sdk(api):
    async with sdk_for(api) as client:
        yield client

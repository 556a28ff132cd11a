import pytest

from tests.support.projects import write
from tests.support.sdk import API, PROTOCOLS
from tests.support.stack import Stack, targets
from tests.support.webhooks import LOCAL


@pytest.fixture(scope="package")
async def shared_protocols(tmp_path_factory, node, fork_server):
    folder = tmp_path_factory.mktemp("protocols")
    graphs = {"deep": {"path": "tests.agents.graphs:deep", "description": "Does deep work."}}
    write(folder, {"langgraph.json": {"graphs": graphs, "webhooks": {"url": LOCAL}}})
    async with Stack(folder, node, fork_server) as stack:
        flags = (*API, *PROTOCOLS, "--project", folder, "--client-keys", "region")
        await stack.start(edges=2, workers=0, edge=flags)
        others = ["lookup=tests.agents.called:lookup", *targets("correcting", "typed_context")]
        await stack.add_worker(folder / "langgraph.json", *others)
        yield stack


@pytest.fixture
async def served(shared_protocols, official):
    """Two edges that serve every protocol."""
    async with shared_protocols.lent():
        yield shared_protocols

import pytest

from tests.support.projects import CONFIGURED, all_graphs, target
from tests.support.stack import Stack


@pytest.fixture(scope="session")
async def configured_stack(tmp_path_factory, node, fork_server):
    """Its first edge lets clients set any key, and its second only two."""
    async with Stack(tmp_path_factory.mktemp("configured"), node, fork_server) as stack:
        await stack.start(workers=0, edge=("--client-keys", "*"))
        await stack.add_edge("--client-keys", "region, tags")
        await stack.add_worker(
            *all_graphs(CONFIGURED), *map(target, ("sandboxed", "managed", "with_mcp"))
        )
        yield stack


@pytest.fixture
def on(configured_stack, official):
    """Gives a new thread of one of the graphs, and a tab on it."""

    def open_thread(agent, **kind):
        thread = configured_stack.thread(agent)
        return thread, thread.tab(**kind)

    before = len(configured_stack.workers[0].output)
    yield open_thread
    print(logged := configured_stack.workers[0].output[before:])
    assert "set aside" not in logged and "Failed to" not in logged

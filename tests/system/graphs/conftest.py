import pytest

from tests.support.projects import all_graphs
from tests.support.stack import Stack


@pytest.fixture(scope="session")
async def varied_stack(tmp_path_factory, node, fork_server):
    async with Stack(tmp_path_factory.mktemp("varied"), node, fork_server) as stack:
        await stack.start(workers=0)
        targets = [*all_graphs("tests.agents.varied"), *all_graphs("tests.agents.kit")]
        await stack.add_worker(*targets, "--artifacts")
        yield stack


@pytest.fixture
def on(varied_stack, official):
    """Gives a new thread of one of the graphs, and a tab on it."""

    def open_thread(agent, **kind):
        thread = varied_stack.thread(agent)
        return thread, thread.tab(**kind)

    before = len(varied_stack.workers[0].output)
    yield open_thread
    print(logged := varied_stack.workers[0].output[before:])
    assert "set aside" not in logged and "Error in Callbacks" not in logged

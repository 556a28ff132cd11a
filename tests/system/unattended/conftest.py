import pytest

from tests.support.drivers import DRIVERS
from tests.support.processes import eventually
from tests.support.sdk import API


@pytest.fixture
def serve(quick, language):
    """Starts edges with the LangGraph API, and a worker that serves one graph as `deep`."""
    python = language == "python"
    module = "tests.agents.unattended" if python else "tests/js/agents/unattended.ts"

    async def serve(graph="deep", *, edges=1, edge=(), worker=()):
        async def add_worker():
            return await quick.add_worker(f"deep={module}:{graph}", "--lease", "0.5", *worker)

        quick.add_another = add_worker
        await quick.start(edges=edges, workers=0, edge=(*API, *edge))
        await add_worker()
        return quick

    return serve


@pytest.fixture(params=DRIVERS, ids=lambda driver: driver.__name__)
def new_driver(request):
    return request.param


async def settled(thread):
    """The thread, once all its runs have ended."""

    async def read():
        body = await thread.get()
        return all("endedAt" in run for run in body["runs"]) and body

    return await eventually(read, 30)


def statuses(body):
    return [run.get("error", {}).get("code") or run["status"] for run in body["runs"]]

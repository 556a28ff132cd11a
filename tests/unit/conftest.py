import asyncio

import pytest

from runwire.settings import EdgeSettings
from runwire_edge.access.project import EdgeProject
from runwire_edge.edge import Edge
from tests.support.memory_bus import MemoryBus


@pytest.fixture
def bus():
    return MemoryBus()


@pytest.fixture
async def edge(bus):
    """An edge that serves no HTTP, and whose bus is in memory."""
    bus.open = lambda: asyncio.sleep(0)
    edge = Edge(bus, EdgeSettings(langgraph_api=True), EdgeProject())
    await edge.resources.nats.open()
    yield edge
    await edge.resources.tasks.cancel()

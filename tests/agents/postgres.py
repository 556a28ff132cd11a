"""Agents that bring a Postgres checkpointer."""

import os
from contextlib import asynccontextmanager, contextmanager

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from tests.agents.graphs import deep


@asynccontextmanager
async def agent(url=None):
    async with AsyncPostgresSaver.from_conn_string(url or os.environ["TEST_POSTGRES"]) as saver:
        await saver.setup()
        graph = deep()
        graph.checkpointer = saver
        yield graph


@contextmanager
def synchronous():
    with PostgresSaver.from_conn_string(os.environ["TEST_POSTGRES"]) as saver:
        graph = deep()
        graph.checkpointer = saver
        yield graph

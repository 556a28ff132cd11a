"""Finds open runs that no worker will ever be told about, and has their work queue rebuilt.

A thread with an open run always has a delivery that is not acknowledged. That breaks if NATS loses
a run's last records and keeps the acknowledgements that followed them. `threads/audit.py` notices
such a loss by a work queue that is past the end of its stream. Newer servers move the queue back
to that end by themselves. So an edge also compares each queue with the open runs in its index.
"""

import sqlite3
from functools import partial

from runwire.errors import Refusal
from runwire.nats.positions import Reconnects
from runwire.storage.catalog.agents import AgentRegistry
from runwire.storage.threads.work_queue import acknowledged_through, drop_stranding
from runwire_edge.threads.store import ThreadStore

_CHECK_EVERY = 30.0
_RETRY_AFTER = 1.0


async def rescue_stranded_runs(store: ThreadStore) -> None:
    rescued: dict[str, int] = {}

    async def check() -> float:
        try:
            await _check(store, rescued)
        except Refusal:  # NATS is away, or the index is being built.
            return _RETRY_AFTER
        return _CHECK_EVERY

    await store.resources.bus.repeat(check)


async def _check(store: ThreadStore, rescued: dict[str, int]) -> None:
    """`rescued` has each agent's last finding, so that one which stays is acted on only once."""
    async with store.resources.nats.guard():
        agents = await AgentRegistry(store.resources.bus).all()
    for agent in agents:
        reconnects = Reconnects(store.resources.bus)
        # The queue is read first. A run that ends in between is then no longer open in the index.
        async with store.resources.nats.guard():
            floor = await acknowledged_through(store.resources.bus, agent.name)
        stranded = await store.index.ask(partial(_newest_open_record, agent.name, floor))
        if stranded and stranded != rescued.get(agent.name) and not reconnects.happened:
            async with store.resources.nats.guard():
                await drop_stranding(store.resources.bus, agent.name)
            rescued[agent.name] = stranded


def _newest_open_record(agent: str, floor: int, database: sqlite3.Connection) -> int:
    """Among the threads with an open run and no record above `floor`, the newest record, or 0."""
    sql = (
        "SELECT max(seq) FROM threads INDEXED BY by_agent_status_changed"
        " WHERE agent = ? AND status IN ('queued', 'running') AND seq <= ?"
    )
    return database.execute(sql, (agent, floor)).fetchone()[0] or 0

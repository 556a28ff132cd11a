"""Finds open runs that no worker will ever be told about, and has their work queue rebuilt.

A thread with an open run always has a delivery that is not acknowledged. That breaks if NATS loses
a run's last records and keeps the acknowledgements that followed them. `storage/audit.py` notices
such a loss by a work queue that is past the end of its stream. Newer servers move the queue back
to that end by themselves. So an edge also compares each queue with the open runs in its index.
"""

import sqlite3
from functools import partial

from runwire.errors import Refusal
from runwire.storage.work_queue import acknowledged_through, drop_stranding
from runwire_edge.edge import Edge

_CHECK_EVERY = 30.0
_RETRY_AFTER = 1.0


async def rescue_stranded_runs(edge: Edge) -> None:
    rescued: dict[str, int] = {}

    async def check() -> float:
        try:
            await _check(edge, rescued)
        except Refusal:  # NATS is away, or the index is being built.
            return _RETRY_AFTER
        return _CHECK_EVERY

    await edge.bus.repeat(check)


async def _check(edge: Edge, rescued: dict[str, int]) -> None:
    """`rescued` has each agent's last finding, so that one which stays is acted on only once."""
    for agent in await edge.all_agents(fresh=True):
        connects = edge.bus.connects
        # The queue is read first. A run that ends in between is then no longer open in the index.
        async with edge.nats.guard():
            floor = await acknowledged_through(edge.bus, agent.name)
        found = await edge.index.ask(partial(_newest_open_record, agent.name, floor))
        if found and found != rescued.get(agent.name) and connects == edge.bus.connects:
            async with edge.nats.guard():
                await drop_stranding(edge.bus, agent.name)
            rescued[agent.name] = found


def _newest_open_record(agent: str, floor: int, database: sqlite3.Connection) -> int:
    """Among the threads with an open run and no record above `floor`, the newest record, or 0."""
    sql = (
        "SELECT max(changed) FROM threads INDEXED BY by_agent_status_changed"
        " WHERE agent = ? AND status IN ('queued', 'running') AND changed <= ?"
    )
    return database.execute(sql, (agent, floor)).fetchone()[0] or 0

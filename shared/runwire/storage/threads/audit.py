"""Noticing that NATS has lost data, as after a power cut or a restore from a backup.

A stream that has lost its tail gives out the same sequences again. A work queue that had passed
them would skip the new runs. That shows only until the stream has grown back, so every process
checks the queues after it connects and before it appends to any thread log.
"""

import asyncio
import logging
from contextlib import suppress

from runwire.errors import NewerFormat
from runwire.nats.connection import BrokerError
from runwire.nats.positions import Reconnects
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentRegistry
from runwire.storage.threads.work_queue import drop_if_ahead

log = logging.getLogger("runwire.bus")

_AUDIT_EVERY = 30.0
# During an election there is no answer, and writes should not wait for that.
_PATIENCE = 2.0


async def queues_checked(bus: Bus, agent: str) -> None:
    """Wait until the work queues have been checked since the last reconnect."""
    if bus.queue_check is None or bus.queue_check[0].happened:
        bus.queue_check = Reconnects(bus), asyncio.create_task(_check_queues(bus, [agent]))
    if not (check := bus.queue_check[1]).done():
        await asyncio.shield(check)


async def _check_queues(bus: Bus, agents: list[str]) -> None:
    with suppress(TimeoutError, BrokerError, NewerFormat):
        async with asyncio.timeout(_PATIENCE):
            for agent in agents:
                await drop_if_ahead(bus, agent)
            others = {agent.name for agent in await AgentRegistry(bus).all()}.difference(agents)
            await asyncio.gather(*(drop_if_ahead(bus, agent) for agent in others))


async def audit_forever(bus: Bus) -> None:
    """Log each stream that has gone back.

    Repairs are made by the code that reads each stream, and not here.
    """
    ends: dict[str, int] = {}

    async def audit() -> float:
        await _check_queues(bus, [])
        for stream in bus.streams:
            end = (await bus.api(f"STREAM.INFO.{stream}"))["state"]["last_seq"]
            if end < ends.get(stream, 0):
                message = "NATS has lost data: the stream %s went back from sequence %d to %d."
                log.error(message, stream, ends[stream], end)
            ends[stream] = end
        return _AUDIT_EVERY

    await bus.repeat(audit)

"""Noticing that NATS has lost data, as after a power cut or a restore from a backup.

A stream that has lost its tail gives out the same sequences again. A work queue that had passed
them would skip the new runs. That shows only until the stream has grown back, so every process
checks the queues after it connects and before it appends to any thread log.
"""

import asyncio
import logging
import weakref
from contextlib import suppress

from runwire.errors import NewerFormat
from runwire.nats.connection import BrokerError
from runwire.storage.agent_registry import AgentRegistry
from runwire.storage.bus import Bus
from runwire.storage.work_queue import drop_if_ahead

log = logging.getLogger("runwire.bus")

_AUDIT_EVERY = 30.0
# During an election there is no answer, and writes should not wait for that.
_PATIENCE = 2.0

_checks: "weakref.WeakKeyDictionary[Bus, tuple[int, asyncio.Task[None]]]"
_checks = weakref.WeakKeyDictionary()


async def queues_checked(bus: Bus, agent: str) -> None:
    """Wait until the work queues have been checked on this connection."""
    connects, check = _checks.get(bus, (0, None))
    if check is None or connects != bus.connects:
        check = asyncio.create_task(_check_queues(bus, [agent]))
        _checks[bus] = bus.connects, check
    if not check.done():
        await asyncio.shield(check)


async def _check_queues(bus: Bus, agents: list[str]) -> None:
    with suppress(TimeoutError, BrokerError, NewerFormat):
        async with asyncio.timeout(_PATIENCE):
            for agent in agents:
                await drop_if_ahead(bus, agent)
            others = {agent.name for agent in await AgentRegistry(bus).all()}.difference(agents)
            await asyncio.gather(*(drop_if_ahead(bus, agent) for agent in others))


async def audit_forever(bus: Bus) -> None:
    """Log each stream that has gone back. What is mended, is mended where it is read."""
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

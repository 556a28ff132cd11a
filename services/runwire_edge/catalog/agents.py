"""The agents that workers have announced, with a short cache."""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from cachetools import LRUCache, TTLCache

from runwire.errors import Refusal, quote
from runwire.storage.catalog.agents import AgentInfo, AgentRegistry
from runwire.storage.runs.lease import live_workers
from runwire_edge.nats_guard import NatsGuard

_PATIENCE = 0.5
_FRESH_FOR = 2.0


class Agents:
    """If NATS is slow, or has lost an agent's entry, the entry that was read last counts."""

    def __init__(self, nats: NatsGuard) -> None:
        self._nats = nats
        self._registry = AgentRegistry(nats.bus)
        self._fresh: TTLCache[str, AgentInfo] = TTLCache(1024, _FRESH_FOR)
        self._known: LRUCache[str, AgentInfo] = LRUCache(1024)
        self._all: tuple[float, list[AgentInfo]] = (0, [])

    async def get(self, name: str) -> AgentInfo:
        if agent := self._fresh.get(name):
            return agent
        agent, known = None, self._known.get(name)
        async with self._nats.guard():
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE if known else None):
                    agent = await self._registry.get(name)
        if (agent := agent or known) is None:
            message = f"No worker has ever served the agent {quote(name)}. See GET /agents."
            raise Refusal(404, "unknown_agent", message)
        self._known[name] = agent
        if not agent.provisional:
            self._fresh[name] = agent
        return agent

    async def all(self, *, fresh: bool = False) -> list[AgentInfo]:
        read_at, agents = self._all
        if fresh or time.monotonic() > read_at + _FRESH_FOR:
            async with self._nats.guard():
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE if agents else None):
                        agents = await self._registry.all()
            self._all = time.monotonic(), agents
        return agents

    async def count_workers(self) -> Counter[str]:
        """Count the live workers of each agent."""
        async with self._nats.guard():
            return Counter(name for served in await live_workers(self._nats.bus) for name in served)

"""The agents that workers have announced, with a short cache.

An edge refuses an agent whose project declares an `auth` that the edge does not apply.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Set
from contextlib import suppress

from cachetools import LRUCache, TTLCache

from runwire.core.expiry import Ttl
from runwire.errors import Refusal, quote
from runwire.storage.catalog.agents import AgentInfo, AgentRegistry
from runwire.storage.catalog.presence import live_workers
from runwire_edge.nats_guard import NatsGuard

_PATIENCE = 0.5
_FRESH_FOR = 2.0


class Agents:
    """If NATS is slow, or has lost an agent's entry, the entry that was read last counts."""

    def __init__(self, nats: NatsGuard, auth_path: str, guarded: Set[str]) -> None:
        """`auth_path` is the `auth` that this edge applies, if any, to the agents in `guarded`."""
        self._nats = nats
        self._auth_path, self._guarded = auth_path, guarded
        self._registry = AgentRegistry(nats.bus)
        self._fresh: TTLCache[str, AgentInfo] = TTLCache(1024, _FRESH_FOR)
        self._known: LRUCache[str, AgentInfo] = LRUCache(1024)
        self._all: tuple[float, list[AgentInfo]] = (0, [])

    async def get(self, name: str) -> AgentInfo:
        if (agent := await self._find(name)) is None:
            message = f"No worker has ever served the agent {quote(name)}. See GET /agents."
            raise Refusal(404, "unknown_agent", message)
        if self._refuses(agent):
            raise auth_not_applied(name)
        return agent

    async def is_refused(self, name: str) -> bool:
        agent = await self._find(name)
        return agent is not None and self._refuses(agent)

    async def refused(self) -> list[str]:
        """The names of the agents that this edge refuses."""
        return [agent.name for agent in await self.all() if self._refuses(agent)]

    async def refused_for_all(self) -> list[str]:
        """The agents for whose sake this edge also closes what all agents share, such as the store.

        An edge that applies a project's `auth` has none, since that guards what is shared.
        """
        return [] if self._auth_path else await self.refused()

    def _refuses(self, agent: AgentInfo) -> bool:
        """Two projects can have the same path, such as `./auth.py:auth`, so the name counts too."""
        return bool(agent.auth) and not (
            agent.auth == self._auth_path and agent.name in self._guarded
        )

    async def _find(self, name: str) -> AgentInfo | None:
        if agent := self._fresh.get(name):
            return agent
        agent, known = None, self._known.get(name)
        async with self._nats.guard():
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE if known else None):
                    agent = await self._registry.get(name)
        if agent := agent or known:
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

    async def ttl_for_unbound(self, graph_id: object) -> Ttl | None:
        """A thread with no run gets that of the graph it names, or else the one that all have."""
        agents = await self.all()
        ttls = {agent.ttl for agent in [a for a in agents if a.name == graph_id] or agents}
        return ttls.pop() if len(ttls) == 1 else None

    async def count_workers(self) -> Counter[str]:
        """Count the live workers of each agent."""
        async with self._nats.guard():
            workers = await live_workers(self._nats.bus)
        return Counter(name for worker in workers for name in worker.agents)


def auth_not_applied(agent: str) -> Refusal:
    message = (
        f"The project of {quote(agent)} declares `auth`, which this edge does not apply."
        " Start the edge with --project and that langgraph.json."
    )
    return Refusal(403, "auth_not_applied", message)

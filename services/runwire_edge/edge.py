"""The resources that all requests to an edge share, and their background work."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from cachetools import LRUCache, TTLCache

from runwire.errors import Refusal, quote
from runwire.http_server import own_metrics
from runwire.nats.capacity import Capacity
from runwire.prices import Prices, read_overrides
from runwire.settings import EdgeSettings
from runwire.storage.agent_registry import AgentInfo, AgentRegistry
from runwire.storage.assistants import Assistant
from runwire.storage.bus import Bus
from runwire.storage.crons import Cron
from runwire.storage.documents import Documents
from runwire.storage.run_counts import RunCounts
from runwire.storage.thread_cache import ThreadCache
from runwire.storage.usage import DailyUsage
from runwire.tasks import Tasks
from runwire_edge.access.authenticator import Authenticator
from runwire_edge.access.caller import Caller
from runwire_edge.access.client_keys import ClientKeys
from runwire_edge.access.project import EdgeProject
from runwire_edge.access.quotas import Quotas
from runwire_edge.access.read_tokens import ReadTokens
from runwire_edge.access.webhook_rules import WebhookRules
from runwire_edge.fanout.snapshots import Snapshots
from runwire_edge.fanout.viewer import OpenViewers
from runwire_edge.fanout.watch import ThreadWatches
from runwire_edge.index.thread_index import ThreadIndex
from runwire_edge.nats_guard import NatsGuard, unavailable

_SWEEP_EVERY = 0.25
_AGENT_PATIENCE = 0.5
_AGENTS_FRESH_FOR = 2.0


class Edge:
    def __init__(self, bus: Bus, settings: EdgeSettings, project: EdgeProject) -> None:
        self.bus = bus
        self.settings = settings
        self.nats = NatsGuard(bus)
        self.tasks = Tasks()
        self.agents = AgentRegistry(bus)
        self.assistants = Documents(bus, "assistants", Assistant)
        self.crons = Documents(bus, "crons", Cron)
        self.webhook_rules = WebhookRules(project.webhooks, disabled=project.http.disable_webhooks)
        self.run_counts = RunCounts(bus)
        self.capacity = Capacity(bus, settings.replicas)
        self.usage = DailyUsage(bus)
        self.prices = Prices(read_overrides(settings.prices))
        self.index = ThreadIndex(self.nats, settings.index_dir)
        self.threads = ThreadCache(bus)
        self.watches = ThreadWatches(self.threads, self.tasks)
        self.viewers = OpenViewers()
        self.snapshots = Snapshots(settings.snapshot_buffer)
        self.quotas = Quotas(settings)
        self.read_tokens = ReadTokens(self.nats)
        self.project = project
        self.client_keys = ClientKeys(settings.client_keys)
        self.authenticator = Authenticator(settings, self.read_tokens, project)
        self._draining = False
        self._fresh_agents: TTLCache[str, AgentInfo] = TTLCache(1024, _AGENTS_FRESH_FOR)
        self._known_agents: LRUCache[str, AgentInfo] = LRUCache(1024)
        self._all_agents: tuple[float, list[AgentInfo]] = (0, [])

    @property
    def ready(self) -> bool:
        return self.nats.available and not self._draining

    def refuse_if_draining(self) -> None:
        if self._draining:
            raise unavailable("This edge is shutting down.")

    async def agent(self, name: str) -> AgentInfo:
        """If the stream of agents does not answer, or has lost the agent, the last entry counts."""
        if agent := self._fresh_agents.get(name):
            return agent
        agent, known = None, self._known_agents.get(name)
        async with self.nats.guard():
            with suppress(TimeoutError):
                async with asyncio.timeout(_AGENT_PATIENCE if known else None):
                    agent = await self.agents.get(name)
        if (agent := agent or known) is None:
            message = f"No worker has ever served the agent {quote(name)}. See GET /agents."
            raise Refusal(404, "unknown_agent", message)
        self._known_agents[name] = agent
        if not agent.provisional:
            self._fresh_agents[name] = agent
        return agent

    async def all_agents(self, *, fresh: bool = False) -> list[AgentInfo]:
        read_at, agents = self._all_agents
        if fresh or time.monotonic() > read_at + _AGENTS_FRESH_FOR:
            async with self.nats.guard():
                with suppress(TimeoutError):
                    async with asyncio.timeout(_AGENT_PATIENCE if agents else None):
                        agents = await self.agents.all()
            self._all_agents = time.monotonic(), agents
        return agents

    async def authorize(
        self, caller: Caller, action: str, value: dict[str, Any], resource: str = "threads"
    ) -> Caller:
        """Return the caller as limited for one action. The project's handlers can refuse it."""
        if self.project.auth is None or caller.project_user is None:
            return caller
        return await self.project.auth.authorize(caller, action, value, resource)

    async def update_run_counts(self) -> None:
        """While NATS is unavailable, the last counts are kept."""
        with suppress(Refusal):
            async with self.nats.guard():
                await self.run_counts.update()

    async def metrics_page(self) -> bytes:
        await self.update_run_counts()
        return await own_metrics()

    async def sweep_forever(self) -> None:
        keepalive = self.settings.keepalive
        while True:
            await asyncio.sleep(min(_SWEEP_EVERY, keepalive))
            if self.bus.connected:
                self.watches.sweep(keepalive)
            await self.viewers.sweep(
                keepalive, -1 if self.snapshots.crowded else self.settings.viewer_buffer
            )

    async def drain(self) -> None:
        self._draining = True
        await self.viewers.drain(self.settings.drain_timeout)
        await self.tasks.wait(1.5 if self.bus.connected else 0)
        await self.tasks.cancel()

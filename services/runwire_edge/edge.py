"""The services that all requests to an edge share. Routes reach everything through these."""

import asyncio

from runwire.settings import EdgeSettings
from runwire.storage.bus import Bus
from runwire_edge.access.guards import Guards
from runwire_edge.access.project import EdgeProject
from runwire_edge.agents import Agents
from runwire_edge.catalog.assistants import Assistants
from runwire_edge.catalog.crons import Crons
from runwire_edge.catalog.items import Items
from runwire_edge.catalog.versions import Versions
from runwire_edge.erasure import Erasures
from runwire_edge.fanout.relay import Relay
from runwire_edge.fanout.viewers import Viewers
from runwire_edge.resources import Resources
from runwire_edge.runs.figures import Figures
from runwire_edge.runs.service import Runs
from runwire_edge.threads.service import Threads

_SWEEP_EVERY = 0.25


class Edge:
    def __init__(self, bus: Bus, settings: EdgeSettings, project: EdgeProject) -> None:
        self.settings = settings
        self.project = project
        self.resources = resources = Resources(bus, settings)
        self.guards = guards = Guards(settings, project, resources.nats)
        self.agents = Agents(resources.nats, project.auth_path, project.graphs)
        self.threads = Threads(resources, guards.authorizer, self.agents)
        self.runs = Runs(resources, guards, self.threads)
        self.viewers = Viewers(resources, guards.quotas)
        self.relay = Relay(resources.nats)
        self.assistants = Assistants(resources.nats, guards.authorizer, self.agents)
        self.crons = Crons(
            resources.nats, guards.authorizer, self.agents, self.assistants, self.threads
        )
        self.items = Items(resources, guards.authorizer, self.agents)
        self.erasures = Erasures(resources, self.agents, self.threads.deleter, self.crons)
        self.versions = Versions(resources.nats, self.threads.search)
        self.figures = Figures(resources)

    @property
    def ready(self) -> bool:
        return self.resources.nats.available and not self.resources.draining

    async def sweep_forever(self) -> None:
        while True:
            await asyncio.sleep(min(_SWEEP_EVERY, self.settings.keepalive))
            self.threads.upkeep.sweep()
            await self.viewers.sweep()

    async def drain(self) -> None:
        resources = self.resources
        resources.draining = True
        await self.viewers.drain(self.settings.drain_timeout)
        await resources.tasks.wait(1.5 if resources.bus.connected else 0)
        await resources.tasks.cancel()

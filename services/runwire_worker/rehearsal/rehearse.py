"""Opens stored threads with a project's new code."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Set
from contextlib import AsyncExitStack, asynccontextmanager, closing

import msgspec

from runwire.core.thread import Thread
from runwire.errors import NewerFormat
from runwire.nats.journal import Journal
from runwire.nats.versions import AgentVersion
from runwire.project.importing import explain
from runwire.rpc.worker_queries import ThreadPlace
from runwire.settings import ConnectionSettings
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentInfo, AgentRegistry, Layout
from runwire.storage.catalog.presence import live_workers
from runwire.storage.threads.log import ThreadLog
from runwire.storage.visiting import visiting
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.loading.loader import load
from runwire_worker.loading.targets import Project
from runwire_worker.persistence.reading import read_checkpoints
from runwire_worker.persistence.store.read_only import ReadOnlyStore
from runwire_worker.rehearsal.reasons import Reason, reasons_for
from runwire_worker.rehearsal.selection import Selection

_THREADS_AT_ONCE = 16


class Verdict(msgspec.Struct, frozen=True, rename="camel"):
    agent: str
    thread_id: str
    status: str
    reasons: list[Reason]
    """Empty if the thread would go on."""


class Rehearsal:
    def __init__(
        self,
        bus: Bus,
        agents: list[ServedGraph],
        deployed: list[AgentInfo],
        live: Set[AgentVersion],
        sample: int,
    ) -> None:
        """`live` is the versions that have a worker."""
        self._live = live
        self._bus = bus
        self._agents = {agent.name: agent for agent in agents}
        self._deployed = {info.name: info for info in deployed}
        self.new_agents = sorted(self._agents.keys() - self._deployed.keys())
        """The project's agents that the deployment has never served."""
        self.selection = Selection(self._agents.keys(), sample)

    async def last_record(self) -> int:
        return await Journal.of_stream(self._bus, "threads").last_seq()

    async def select(self, advance: Callable[[int], None]) -> None:
        await self.selection.scan(self._bus, advance)

    async def open_each(self, report: Callable[[Verdict], None]) -> None:
        async def open_next(threads: Iterator[tuple[str, str]]) -> None:
            for agent, thread_id in threads:
                thread_log = ThreadLog(self._bus, agent, thread_id)
                try:
                    thread = await thread_log.refresh()
                    reasons = await self._reasons(thread) if thread.runs else []
                except NewerFormat as error:
                    reasons = [_not_opened(error)]
                report(Verdict(agent, thread_id, thread_log.thread.status, reasons))

        threads = iter(self.selection)
        await asyncio.gather(*(open_next(threads) for _ in range(_THREADS_AT_ONCE)))

    async def _reasons(self, thread: Thread) -> list[Reason]:
        place, principal = ThreadPlace.of(thread), thread.last_started.accepted.principal
        checkpoints = await read_checkpoints(self._bus, thread.agent, place)
        graph = self._agents[thread.agent].without_run(
            "threads.read", thread.id, principal, place.context
        )
        try:
            async with graph as compiled:
                return await reasons_for(thread, checkpoints, compiled, self._served_by(thread))
        except Exception as error:  # The project's factory, reducers and validators have run.
            return [_not_opened(error)]

    def _served_by(self, thread: Thread) -> list[Layout]:
        """The thread's own version if it has a worker, or else any that has, or else the last."""
        layouts = info.layouts if (info := self._deployed.get(thread.agent)) else []
        live = {version for agent, version in self._live if agent == thread.agent}
        versions = live & {thread.version} or live
        return [layout for layout in layouts if layout.version in versions] if live else layouts[:1]


def _not_opened(error: Exception) -> Reason:
    return Reason("not_opened", f"It cannot be opened: {explain(error)[:500]}")


@asynccontextmanager
async def rehearsal(
    project: Project, settings: ConnectionSettings, sample: int
) -> AsyncIterator[Rehearsal]:
    async with AsyncExitStack() as resources:
        bus = Bus(settings, "worker")
        agents = await load(project, resources, ReadOnlyStore(bus))
        await resources.enter_async_context(visiting(bus))
        live = {version for worker in await live_workers(bus) for version in worker.versions}
        made = Rehearsal(bus, agents, await AgentRegistry(bus).all(), live, sample)
        with closing(made.selection):
            yield made

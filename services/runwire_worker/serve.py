"""Runs one graph process of a worker."""

import asyncio
import gc
from contextlib import AsyncExitStack

from langchain_core.tracers.langchain import wait_for_all_tracers

from runwire.rpc.graph_client import GraphClient
from runwire.rpc.sdk_transport import sdk_transport
from runwire.settings import WorkerSettings
from runwire.storage.bus import Bus
from runwire.tasks import Tasks, until_stopped
from runwire.telemetry.exporting import exporting
from runwire_worker.execution.activity import record_activity
from runwire_worker.execution.supervisor_link import SupervisorLink
from runwire_worker.execution.worker import Worker
from runwire_worker.graphs.langgraph.untraced import keep_untraced_calls_on_the_loop
from runwire_worker.loading.loader import load
from runwire_worker.loading.targets import Project
from runwire_worker.persistence.store.store import JetStreamStore
from runwire_worker.store_scoping import warn_of_old_items

_SYNC_TOOLS_PER_RUN = 8


async def serve(
    project: Project, settings: WorkerSettings, supervisor: SupervisorLink, stop: asyncio.Event
) -> None:
    """Serve as the whole of a process."""
    keep_untraced_calls_on_the_loop()
    scraped = bool(settings.metrics_port)
    async with exporting("runwire-worker", scraped=scraped, also_flush=[wait_for_all_tracers]):
        await serve_graphs(project, settings, supervisor, stop, owns_process=True)


async def serve_graphs(
    project: Project,
    settings: WorkerSettings,
    supervisor: SupervisorLink,
    stop: asyncio.Event,
    *,
    owns_process: bool,
) -> None:
    """Serve on an event loop that does nothing else. Only with `owns_process` may it exit."""
    # Sync tools run here. The default of a few threads would make runs wait for each other.
    record_activity(threads=settings.concurrency * _SYNC_TOOLS_PER_RUN)
    async with AsyncExitStack() as resources:
        bus = Bus(settings, "worker")
        resources.enter_context(sdk_transport(GraphClient(bus).send))
        store = JetStreamStore(bus)
        resources.push_async_callback(store.close)
        stall_timeout = (settings.stall_timeout or settings.run_timeout) if owns_process else None
        agents = await load(
            project,
            resources,
            store,
            settings.agent_version,
            stall_timeout,
            scoped_store=settings.scoped_store,
        )
        if owns_process:
            # The imported libraries are never freed, and scanning them would stall each full
            # collection.
            gc.freeze()
        resources.push_async_callback(bus.close)
        worker = Worker(bus, agents, settings, supervisor)

        async def start() -> None:
            await bus.open()
            await worker.start()
            store.start_sweeping()
            reporting = supervisor.serve(
                {agent.name: agent.version for agent in agents}, worker.adopt
            )
            tasks.start("report to the supervisor", reporting)
            tasks.start("look for old items", warn_of_old_items(agents, store))
            await bus.until_closed()

        tasks = Tasks()
        resources.push_async_callback(tasks.cancel)
        try:
            await until_stopped(start(), stop)
        finally:
            await worker.stop()

"""Runs a worker as a process."""

import asyncio
import gc
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

from runwire.http_server import serve_probes
from runwire.settings import WorkerSettings
from runwire.storage.bus import Bus
from runwire.tasks import until_first_ends, until_stopped
from runwire.telemetry.exporting import exporting
from runwire_worker.execution.worker import Worker
from runwire_worker.loading.loader import load
from runwire_worker.loading.targets import Project
from runwire_worker.persistence.store.store import JetStreamStore

log = logging.getLogger("runwire.worker")

_SYNC_TOOLS_PER_RUN = 8


async def serve(project: Project, settings: WorkerSettings, stop: asyncio.Event) -> None:
    # Sync tools run here. The default of a few threads would make runs wait for each other.
    threads = ThreadPoolExecutor(settings.concurrency * _SYNC_TOOLS_PER_RUN, "runwire-tool")
    asyncio.get_running_loop().set_default_executor(threads)
    async with AsyncExitStack() as resources:
        await resources.enter_async_context(
            exporting("runwire-worker", scraped=bool(settings.metrics_port))
        )
        bus = Bus(settings, "worker")
        store = JetStreamStore(bus)
        resources.push_async_callback(store.close)
        agents = await load(project, resources, store, settings.agent_version)
        # The imported libraries are never freed, and scanning them would stall each full
        # collection.
        gc.freeze()
        resources.push_async_callback(bus.close)
        worker = Worker(bus, agents, settings)
        await resources.enter_async_context(serve_probes(settings, lambda: worker.ready))

        async def start() -> None:
            await bus.open()
            await worker.start()
            log.info("Worker %s serves %s", worker.id, ", ".join(agent.name for agent in agents))
            await until_first_ends(bus.until_closed(), worker.leases.until_failed())

        try:
            await until_stopped(start(), stop)
        finally:
            await worker.stop()

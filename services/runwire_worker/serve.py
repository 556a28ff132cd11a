"""A worker as a process."""

import asyncio
import gc
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

from runwire.bus.jetstream import Bus
from runwire.listening import probes
from runwire.settings import WorkerSettings
from runwire.tasks import until_stopped
from runwire.telemetry.exporting import exporting
from runwire_worker.loading import load
from runwire_worker.targets import Project
from runwire_worker.worker import Worker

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
        agents = await load(project, resources)
        # The libraries stay for good. Looking through them would stall each full collection.
        gc.freeze()
        bus = Bus(settings, "worker")
        resources.push_async_callback(bus.close)
        worker = Worker(bus, agents, settings)
        await resources.enter_async_context(probes(settings, lambda: worker.ready))

        async def start() -> None:
            await bus.open()
            await worker.start()
            log.info("Worker %s serves %s", worker.id, ", ".join(agent.name for agent in agents))
            await bus.until_closed()

        try:
            await until_stopped(start(), stop)
        finally:
            await worker.stop()

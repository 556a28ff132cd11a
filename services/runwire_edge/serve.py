"""Runs an edge as a process."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from aiohttp.http_exceptions import HttpProcessingError

from runwire.http_server import serve_app, serve_probes
from runwire.settings import EdgeSettings
from runwire.storage.bus import Bus
from runwire.storage.leaders import spread_leaders
from runwire.storage.threads.audit import audit_forever
from runwire.tasks import Tasks, until_stopped
from runwire.telemetry import metrics, names
from runwire.telemetry.exporting import exporting, pushes_metrics
from runwire_edge.access.project import load_project, sdk_for_project
from runwire_edge.app import build_app
from runwire_edge.background.graph_requests import GraphRequestServer
from runwire_edge.background.scheduler import Scheduler
from runwire_edge.background.unknown_tools import report_unknown_tools
from runwire_edge.background.webhooks import Webhooks
from runwire_edge.edge import Edge

log = logging.getLogger("runwire.edge")

_COUNT_RUNS_EVERY = 5.0


def _is_not_a_quoted_request(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with some of its text, which can hold a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def new_edge(settings: EdgeSettings) -> Edge:
    return Edge(Bus(settings, "edge"), settings, load_project(settings))


async def serve(settings: EdgeSettings, stop: asyncio.Event) -> None:
    """Serve as the whole of a process."""
    bus = Bus(settings, "edge")
    # A project's module may make its client as it is imported.
    with sdk_for_project(settings, bus):
        edge = Edge(bus, settings, load_project(settings))
        async with exporting("runwire-edge", scraped=True):
            _add_gauges(edge)
            await serve_edge(edge, stop)


async def serve_edge(
    edge: Edge, stop: asyncio.Event, on_listening: Callable[[int], None] = lambda port: None
) -> None:
    bus, settings, loops = edge.resources.bus, edge.settings, Tasks()
    app, webhooks = build_app(edge), Webhooks(edge)
    logging.getLogger("aiohttp.server").addFilter(_is_not_a_quoted_request)

    async def connect() -> None:
        await edge.resources.nats.open()
        edge.threads.upkeep.start(loops)
        loops.start_loop("serve graphs", GraphRequestServer(edge).serve)
        loops.start_loop("start the runs of crons", Scheduler(edge).run)
        loops.start_loop("deliver webhooks", webhooks.run)
        loops.start_loop("finish erasures", edge.erasures.finish_abandoned)
        loops.start_loop("audit the store", partial(audit_forever, bus))
        loops.start_loop("watch the store's size", partial(bus.capacity.watch, settings.replicas))
        if tools := settings.approvers_tools:
            loops.start_loop("check tools", partial(report_unknown_tools, edge.agents, tools))
        if settings.replicas > 1:
            loops.start("spread the leaders of the shards", spread_leaders(bus))
        if pushes_metrics():
            loops.start_loop("count runs", partial(_count_runs_forever, edge))
        await bus.until_closed()

    async with AsyncExitStack() as resources:
        resources.enter_context(edge.threads.upkeep.opened())
        resources.push_async_callback(bus.close)
        resources.push_async_callback(loops.cancel)
        await resources.enter_async_context(
            serve_probes(settings, lambda: edge.ready, edge.figures.metrics_page)
        )
        site = serve_app(
            app,
            settings.host,
            settings.port,
            handler_cancellation=True,
            max_line_size=16384,
            max_field_size=16384,
        )
        port = await resources.enter_async_context(site)
        log.info("Edge listens on http://%s:%d", settings.host, port)
        on_listening(port)
        loops.start_loop("sweep threads and viewers", edge.sweep_forever)
        await until_stopped(connect(), stop)
        await edge.drain()


def _add_gauges(edge: Edge) -> None:
    counts = edge.figures.run_counts

    def viewers() -> dict[str, int]:
        return dict.fromkeys(counts.queued, 0) | edge.viewers.count_by_agent()

    metrics.gauge(names.RUNS_QUEUED, "Runs that wait, in all.", lambda: counts.queued)
    metrics.gauge(names.RUNS_RUNNING, "Runs in progress, in all.", lambda: counts.running)
    metrics.version_gauge(names.WORKERS, "Live workers, in all.", lambda: edge.figures.workers)
    metrics.version_gauge(names.FREE_SLOTS, "Their free slots.", lambda: edge.figures.free_slots)
    metrics.gauge(names.VIEWERS, "Open streams of this edge.", viewers)
    capacity = edge.resources.bus.capacity
    metrics.plain_gauge(
        names.STORE_USED, "By", "What JetStream's store holds.", lambda: capacity.used
    )
    metrics.plain_gauge(names.STORE_SIZE, "By", "What it can hold.", lambda: capacity.size)
    metrics.plain_gauge(
        names.NATS_REACHABLE, "", "Whether NATS answers.", lambda: int(edge.figures.are_current)
    )


async def _count_runs_forever(edge: Edge) -> None:
    while True:
        await edge.figures.update_counts()
        await asyncio.sleep(_COUNT_RUNS_EVERY)

"""An edge as a process."""

import asyncio
import logging
from contextlib import AsyncExitStack

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from runwire.bus.jetstream import Bus
from runwire.listening import listening, probes
from runwire.settings import EdgeSettings
from runwire.tasks import Tasks, until_stopped
from runwire.telemetry import metrics, names
from runwire.telemetry.exporting import exporting, pushes_metrics
from runwire_edge import console, copilotkit
from runwire_edge.access.gate import GATE, Gate
from runwire_edge.deleting import expire_idle
from runwire_edge.edge import Edge
from runwire_edge.reading import EDGE
from runwire_edge.responses import json_errors
from runwire_edge.routes import routes
from runwire_edge.tracing import traced

log = logging.getLogger("runwire.edge")

_CENSUS_EVERY = 5.0


def build_app(edge: Edge) -> web.Application:
    gate = Gate(edge)
    middlewares = [traced, json_errors, gate.check]
    app = web.Application(middlewares=middlewares, client_max_size=edge.settings.max_body)
    app[EDGE], app[GATE] = edge, gate
    app.add_routes([*routes, *copilotkit.routes])
    if edge.settings.console:
        app.add_routes(console.routes)
    gate.origins.install(app)
    return app


def _is_not_a_quoted_request(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with some of its text, which can hold a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def serve(settings: EdgeSettings, stop: asyncio.Event) -> None:
    bus, chores = Bus(settings, "edge"), Tasks()
    edge = Edge(bus, settings)
    app = build_app(edge)
    logging.getLogger("aiohttp.server").addFilter(_is_not_a_quoted_request)

    async def connect() -> None:
        await bus.open()
        edge.opened = True
        if pushes_metrics():
            chores.start("count runs", _keep_counting(edge))
        if settings.thread_ttl:
            chores.start("expire threads", expire_idle(edge))
        await bus.until_closed()

    async with AsyncExitStack() as resources:
        await resources.enter_async_context(exporting("runwire-edge", scraped=True))
        _add_gauges(edge)
        resources.push_async_callback(bus.close)
        resources.push_async_callback(chores.cancel)
        await resources.enter_async_context(probes(settings, lambda: edge.ready, edge.count_runs))
        site = listening(
            app,
            settings.host,
            settings.port,
            handler_cancellation=True,
            max_line_size=16384,
            max_field_size=16384,
        )
        port = await resources.enter_async_context(site)
        log.info("Edge listens on http://%s:%d", settings.host, port)
        sweeping = asyncio.create_task(edge.keep_watch())
        sweeping.add_done_callback(lambda _: stop.set())
        resources.callback(sweeping.cancel)
        await until_stopped(connect(), stop)
        await edge.drain()
        if sweeping.done():
            sweeping.result()


def _add_gauges(edge: Edge) -> None:
    census = edge.census
    metrics.gauge(names.RUNS_QUEUED, "Runs that wait, in all.", lambda: census.queued)
    metrics.gauge(names.RUNS_RUNNING, "Runs in progress, in all.", lambda: census.running)
    metrics.gauge(names.VIEWERS, "Open streams of this edge.", edge.viewers)


async def _keep_counting(edge: Edge) -> None:
    while True:
        await edge.count_runs()
        await asyncio.sleep(_CENSUS_EVERY)

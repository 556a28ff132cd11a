"""An edge as a process."""

import asyncio
import logging
import os

from aiohttp import web

from runwire.bus.jetstream import Bus
from runwire.protocol.errors import SetupError
from runwire.settings import EdgeSettings
from runwire.tasks import until_stopped
from runwire_edge import copilotkit
from runwire_edge.admission import MAX_BODY_BYTES
from runwire_edge.cors import allow_origins
from runwire_edge.edge import Edge
from runwire_edge.reading import EDGE
from runwire_edge.responses import json_errors
from runwire_edge.routes import routes

log = logging.getLogger("runwire.edge")


def cannot_listen(host: str, port: int, error: OSError) -> SetupError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return SetupError(f"Cannot listen on {host} port {port}: {cause}. Choose another with --port.")


async def serve(settings: EdgeSettings, stop: asyncio.Event) -> None:
    bus = Bus(settings, "runwire-edge")
    edge = Edge(bus, settings)
    app = web.Application(middlewares=[json_errors], client_max_size=MAX_BODY_BYTES)
    app[EDGE] = edge
    app.add_routes([*routes, *copilotkit.routes])
    allow_origins(app, settings.cors_origins)
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=1, max_line_size=16384
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.host, settings.port, backlog=2048).start()
    except OSError as error:
        raise cannot_listen(settings.host, settings.port, error) from None
    log.info("Edge listens on http://%s:%d", settings.host, runner.addresses[0][1])

    async def connect() -> None:
        await bus.open()
        edge.opened = True
        await bus.until_closed()

    sweeping = asyncio.create_task(edge.keep_watch())
    sweeping.add_done_callback(lambda _: stop.set())
    try:
        await until_stopped(connect(), stop)
        await edge.drain()
        if sweeping.done():
            sweeping.result()
    finally:
        sweeping.cancel()
        await runner.cleanup()
        await bus.close()

"""Serving HTTP: a process's port, and the routes that probes and scrapers use."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler

from runwire.errors import SetupError
from runwire.settings import ProbedSettings


def cannot_listen(host: str, port: int, error: OSError, flag: str = "--port") -> SetupError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return SetupError(f"Cannot listen on {host} port {port}: {cause}. Choose another with {flag}.")


@asynccontextmanager
async def serve_app(
    app: web.Application, host: str, port: int, flag: str = "--port", **options: Any
) -> AsyncIterator[int]:
    """Serve an application while the context is open, and yield the port."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, **options)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=2048).start()
        except OSError as error:
            raise cannot_listen(host, port, error, flag) from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def own_metrics() -> bytes:
    return prometheus_client.generate_latest()


def metrics_response(page: bytes) -> web.Response:
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=page, headers=headers)


@asynccontextmanager
async def serve_probes(
    settings: ProbedSettings,
    ready: Callable[[], bool],
    page: Callable[[], Awaitable[bytes]] = own_metrics,
) -> AsyncIterator[None]:
    """Serve health checks and metrics on `--metrics-port`, if it is set. They need no token."""

    def health(holds: Callable[[], bool]) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            status, code = ("ok", 200) if holds() else ("unavailable", 503)
            return web.json_response({"status": status}, status=code)

        return answer

    async def scrape(request: web.Request) -> web.Response:
        return metrics_response(await page())

    if not settings.metrics_port:
        yield
        return
    app = web.Application()
    app.router.add_get("/healthz", health(lambda: True))
    app.router.add_get("/readyz", health(ready))
    app.router.add_get("/metrics", scrape)
    async with serve_app(app, settings.metrics_host, settings.metrics_port, "--metrics-port"):
        yield

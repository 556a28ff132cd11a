"""Letting pages of other origins call the edge."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire_edge.describing import TRACE_HEADER

_EXPOSED = f"Location, Retry-After, {TRACE_HEADER}"
_LOCAL = re.compile(r"https?://(localhost|[\w-]+\.localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


def allow_origins(app: web.Application, setting: str) -> None:
    listed = {origin.strip().rstrip("/").lower() for origin in setting.split(",")} - {""}

    def allowed(request: web.Request) -> bool:
        origin = request.headers.get("Origin", "")
        return origin in listed or ("local" in listed and bool(_LOCAL.fullmatch(origin)))

    @web.middleware
    async def preflight(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method != "OPTIONS" or not allowed(request):
            return await handler(request)
        wanted = request.headers.get("Access-Control-Request-Headers", "")
        headers = {
            "Access-Control-Allow-Methods": "GET, POST",
            "Access-Control-Allow-Headers": wanted,
            "Access-Control-Max-Age": "600",
        }
        return web.Response(status=204, headers=headers)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers["Vary"] = "Origin"
        if allowed(request):
            response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
            response.headers["Access-Control-Expose-Headers"] = _EXPOSED

    if listed:
        app.middlewares.append(preflight)
        app.on_response_prepare.append(add_headers)

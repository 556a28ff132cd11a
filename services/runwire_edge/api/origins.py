"""Which web pages may call the edge: CORS, and the guard for an edge with no authentication."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire.errors import Refusal, quote
from runwire_edge.access.authenticator import is_loopback
from runwire_edge.fanout.viewer import TRACE_HEADER

_EXPOSED = f"Location, Retry-After, {TRACE_HEADER}"
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:]+)\]|([\w.-]+))(?::\d+)?")


def _is_local(authority: str) -> bool:
    match = _AUTHORITY.fullmatch(authority)
    return match is not None and is_loopback(match[1] or match[2])


class Origins:
    def __init__(self, setting: str) -> None:
        self._listed = {origin.strip().rstrip("/").lower() for origin in setting.split(",")} - {""}

    def install(self, app: web.Application) -> None:
        if self._listed:
            app.middlewares.insert(0, self._preflight)
            app.on_response_prepare.append(self._add_headers)

    def guard(self, request: web.Request, *, exposed: bool) -> None:
        """With no authentication, any site that a user visits could otherwise drive the edge."""
        host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
        if not exposed and not _is_local(host.lower()):
            message = (
                f"This edge has no authentication, so it does not answer to the host {quote(host)}."
                " Set up authentication, or start it with --allow-unauthenticated."
            )
            raise Refusal(403, "forbidden_host", message)
        if origin is None or self._allows(request):
            return
        authority = origin.lower().partition("://")[2]
        if authority != host.lower() and not _is_local(authority):
            message = f"A page of {quote(origin)} may not call this edge. Add it to --cors-origins."
            raise Refusal(403, "forbidden_origin", message)

    def _allows(self, request: web.Request) -> bool:
        origin = request.headers.get("Origin", "")
        if "local" in self._listed and _is_local(origin.partition("://")[2]):
            return True
        return "://" in origin and (origin in self._listed or "*" in self._listed)

    @web.middleware
    async def _preflight(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method != "OPTIONS" or not self._allows(request):
            return await handler(request)
        wanted = request.headers.get("Access-Control-Request-Headers", "")
        headers = {
            "Access-Control-Allow-Methods": "GET, POST, DELETE",
            "Access-Control-Allow-Headers": wanted if wanted.isascii() else "",
            "Access-Control-Max-Age": "600",
        }
        return web.Response(status=204, headers=headers)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers["Vary"] = "Origin"
        if self._allows(request) and request.headers["Origin"].isascii():
            response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
            response.headers["Access-Control-Expose-Headers"] = _EXPOSED


ORIGINS = web.AppKey("origins", Origins)

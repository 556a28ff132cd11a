"""Serves a project's `http.app` beside Runwire's routes, with its lifespan and its middleware.

A request goes to the application if one of its routes matches and none of Runwire's does. The
console's page at `/` yields to it. As on the LangGraph server, the application can replace a route
of the LangGraph API. Its middleware also sees the requests for Runwire's routes, and can answer
them in our place.
"""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import CIMultiDict
from starlette.authentication import AuthCredentials
from starlette.routing import Match, Mount

from runwire.core.records import Principal
from runwire.project.config import HttpSection
from runwire.project.importing import explaining
from runwire.project.user import user_of
from runwire.rpc.graph_client import acting_for
from runwire.tasks import Tasks
from runwire_edge.api.http.api import api_of
from runwire_edge.api.http.asgi_scope import LIFESPAN_STATE, receiver_of, scope_of
from runwire_edge.api.http.authentication import identify, is_public
from runwire_edge.api.http.params import CALLER, EDGE
from runwire_edge.api.project_app.http_exchange import HttpExchange, Message, headers_of
from runwire_edge.api.project_app.websocket_exchange import (
    WebSocketExchange,
    as_websocket,
    is_websocket,
)
from runwire_edge.edge import Edge

_EXTRA_HEADERS = web.RequestKey("extra_headers", CIMultiDict[str])
_PASSED = "runwire.passed"

log = logging.getLogger("runwire.edge")


class ProjectApp:
    def __init__(self, app: Any, http: HttpSection) -> None:
        self._app = app
        self._http = http
        self._tasks = Tasks()
        """The application's requests. They can outlast their responses."""
        self._guards: Any = _pass
        for kind, arguments, options in reversed(app.user_middleware):
            self._guards = kind(self._guards, *arguments, **options)

    def install(self, edge_app: web.Application) -> None:
        """Call this once the middleware that authenticates is the last in the list."""
        edge_app[LIFESPAN_STATE] = {}
        edge_app.cleanup_ctx.append(self._lifespan)
        edge_app.middlewares.insert(len(edge_app.middlewares) - 1, self._own_routes)
        if self._guards is not _pass:
            at = len(edge_app.middlewares) - (self._http.middleware_order != "auth_first")
            edge_app.middlewares.insert(at, self._middleware)
            edge_app.on_response_prepare.append(_add_headers)

    async def _lifespan(self, edge_app: web.Application) -> AsyncIterator[None]:
        async with AsyncExitStack() as exits:
            with explaining("the lifespan of `http.app`"):
                state = await exits.enter_async_context(
                    self._app.router.lifespan_context(self._app)
                )
            edge_app[LIFESPAN_STATE].update(state or {})
            log.info("`http.app` has started. Graphs do not see what its lifespan opens here")
            yield
            await self._tasks.wait(edge_app[EDGE].settings.drain_timeout)
            await self._tasks.cancel()

    @web.middleware
    async def _own_routes(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_ours = request.match_info.http_exception is None and request.path != "/"
        if is_ours and not api_of(request).is_replaceable:
            return await handler(request)
        scope: Any = scope_of(request)
        scope = as_websocket(scope, request) if is_websocket(request) else scope
        if not (self._replaces if is_ours else self._serves)(scope):
            return await handler(request)
        if (
            self._http.enable_custom_route_auth
            or not request.app[EDGE].guards.authenticator.enabled
        ):
            await identify(request)
        caller = request.get(CALLER)
        exchange = WebSocketExchange(request) if is_websocket(request) else HttpExchange(request)
        principal = caller.principal if caller else Principal()
        with acting_for(principal, {}), _with_store(request.app[EDGE]):
            return await exchange.serve(self._app, _with_user(scope, request), self._tasks)

    def _replaces(self, scope: Any) -> bool:
        """Whether the project's application has a route in place of ours.

        A mount or a catch-all route, as for a page's files, does not count.
        """
        return any(
            route.matches(scope)[0] is Match.FULL
            for route in self._app.router.routes
            if not isinstance(route, Mount) and ":path}" not in getattr(route, "path", "")
        )

    def _serves(self, scope: Any) -> bool:
        path = scope["path"]
        paths = {path, path.rstrip("/") or "/", path.rstrip("/") + "/"}
        return any(
            route.matches(scope | {"path": variant})[0] is not Match.NONE
            for route in self._app.router.routes
            for variant in paths
        )

    @web.middleware
    async def _middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Run the middleware around an empty answer. If that is reached, Runwire answers."""
        if is_public(request):
            return await handler(request)
        passed, sent = asyncio.Event(), list[Message]()

        async def send(message: Message) -> None:
            sent.append(message)

        scope = _with_user(scope_of(request), request) | {"app": self._app, _PASSED: passed}
        await self._guards(scope, receiver_of(request), send)
        headers = headers_of(sent[0])
        if not passed.is_set() or sent[0]["status"] != 204:
            body = b"".join(message.get("body", b"") for message in sent[1:])
            return web.Response(status=sent[0]["status"], headers=headers, body=body)
        request[_EXTRA_HEADERS] = headers
        return await handler(request)


def _with_store(edge: Edge) -> AbstractContextManager[None]:
    """An edge has no LangGraph, unless the project has imported it."""
    if "langgraph.config" not in sys.modules:
        return nullcontext()
    from runwire_edge.api.project_app.route_store import with_store

    return with_store(edge.items)


def _with_user(scope: dict[str, Any], request: web.Request) -> dict[str, Any]:
    caller = request.get(CALLER)
    if caller is None or caller.identity is None:
        return scope
    user = caller.project_user or user_of(caller.identity)
    return scope | {"user": user, "auth": AuthCredentials(caller.identity.scopes)}


async def _pass(scope: Message, receive: Any, send: Any) -> None:
    scope[_PASSED].set()
    await send({"type": "http.response.start", "status": 204, "headers": []})
    await send({"type": "http.response.body", "body": b""})


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in request.get(_EXTRA_HEADERS, CIMultiDict()).items():
        describes_body = name.lower() in ("content-length", "content-type", "content-encoding")
        if not describes_body and (name not in response.headers or name.lower() == "set-cookie"):
            response.headers.add(name, value)

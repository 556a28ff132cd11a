"""Describes a request as ASGI does, for a project's `authenticate` and its application."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from runwire_edge.access.project_auth import RequestParts
from runwire_edge.api.http.params import body_of

LIFESPAN_STATE = web.AppKey("lifespan_state", dict[str, Any])
# What the application's middleware puts in `request.state` must reach `authenticate`.
_STATE = web.RequestKey("asgi_state", dict[str, Any])


def scope_of(request: web.Request) -> dict[str, Any]:
    return {
        "type": "http",
        # Before 2.4, it is `receive` that tells of a client who has left, as under uvicorn.
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.scheme,
        "root_path": "",
        "path": request.path,
        "raw_path": request.rel_url.raw_path.encode(),
        "query_string": request.rel_url.raw_query_string.encode(),
        "headers": [(name.lower(), value) for name, value in request.raw_headers],
        "client": request.transport and request.transport.get_extra_info("peername")[:2],
        "server": request.transport and request.transport.get_extra_info("sockname")[:2],
        "state": request.setdefault(_STATE, dict(request.app.get(LIFESPAN_STATE, {}))),
    }


def receiver_of(request: web.Request) -> Callable[[], Awaitable[dict[str, Any]]]:
    """ASGI's `receive`. The body is kept, so that several readers each get it whole."""
    is_read = False

    async def receive() -> dict[str, Any]:
        nonlocal is_read
        if is_read:
            await asyncio.Future()  # aiohttp cancels the handler when its client leaves.
        is_read = True
        return {"type": "http.request", "body": await body_of(request), "more_body": False}

    return receive


def parts_of(request: web.Request) -> RequestParts:
    """The arguments that a project's `authenticate` can ask for."""

    def ready(value: Any) -> Callable[[], Awaitable[Any]]:
        return partial(asyncio.sleep, 0, value)

    async def starlette_request() -> Any:
        from starlette.requests import Request

        return Request(scope, receiver_of(request))

    async def body() -> Any:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(await body_of(request))
        return {}

    scope = scope_of(request)
    return {
        "request": starlette_request,
        "body": body,
        "scope": ready(scope),
        "scopes": ready([]),
        "path": ready(request.path),
        "method": ready(request.method),
        "path_params": ready(dict(request.match_info)),
        "query_params": ready(dict(request.query)),
        "headers": ready(dict(scope["headers"])),
        "authorization": ready(request.headers.get("Authorization")),
    }

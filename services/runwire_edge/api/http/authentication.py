"""The middleware that identifies the caller of every request."""

import dataclasses

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire_edge.access.authorizer import read_only
from runwire_edge.access.caller import UNRESTRICTED, Caller, ReadScope, unauthorized
from runwire_edge.access.read_tokens import READ_TOKEN_PREFIX
from runwire_edge.api.http.asgi_scope import parts_of
from runwire_edge.api.http.origins import ORIGINS
from runwire_edge.api.http.params import CALLER, EDGE
from runwire_edge.api.http.route_table import route_of
from runwire_edge.threads.thread_access import unknown_thread


@web.middleware
async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not is_public(request):
        await identify(request)
    return await handler(request)


def is_public(request: web.Request) -> bool:
    route = route_of(request)
    return route is not None and route.is_public


def set_caller(request: web.Request, caller: Caller) -> None:
    """From here on, the caller can be granted only what the request's route has declared."""
    route = route_of(request)
    declared = route.permissions if route else frozenset()
    request[CALLER] = dataclasses.replace(caller, declared=declared)


async def identify(request: web.Request) -> None:
    edge, origins = request.app[EDGE], request.app[ORIGINS]
    if not edge.guards.authenticator.enabled:
        origins.guard(request, exposed=edge.settings.allow_unauthenticated)
        set_caller(request, UNRESTRICTED)
        return
    token = _header_token(request) or request.query.get("token", "")
    if edge.project.auth and not edge.guards.authenticator.is_ours(token):
        if "Cookie" in request.headers and not _header_token(request):
            # A browser sends a cookie whichever page asks it to.
            origins.guard(request, exposed=True, has_cookie=True)
        caller = await edge.project.auth.authenticate(parts_of(request))
    else:
        caller = await edge.guards.authenticator.identify(_token_of(request))
    set_caller(request, caller)
    edge.guards.quotas.count_request(caller)
    if caller.read_scope:
        _check_read_scope(request, caller.read_scope)


def _header_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    return token or request.headers.get("X-API-Key", "").strip()


def _token_of(request: web.Request) -> str:
    if token := _header_token(request):
        return token
    if not (token := request.query.get("token", "")):
        raise unauthorized("Send a token as `Authorization: Bearer <token>`.")
    if not token.startswith(READ_TOKEN_PREFIX):
        raise unauthorized("Only a thread's read-only token works in the query.")
    return token


def _check_read_scope(request: web.Request, scope: ReadScope) -> None:
    """A read-only token works only on GET routes whose path has its `agent` and its `thread`."""
    named = request.match_info
    names_thread = "agent" in named and "thread" in named
    if names_thread and (named["agent"], named["thread"]) != (scope.agent, scope.thread_id):
        raise unknown_thread(named["thread"])
    if not names_thread or request.method not in ("GET", "HEAD"):
        raise read_only()

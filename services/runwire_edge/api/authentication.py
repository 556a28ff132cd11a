"""The middleware that identifies the caller of every request."""

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire.errors import Refusal
from runwire_edge.access.caller import ANYONE, ReadScope, unauthorized
from runwire_edge.access.read_tokens import READ_TOKEN_PREFIX
from runwire_edge.api.origins import ORIGINS
from runwire_edge.api.params import CALLER, EDGE
from runwire_edge.runs.thread_access import unknown_thread

_PUBLIC_ROUTES = ("/healthz", "/readyz", "/", "/console/{name}")


@web.middleware
async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
    edge, resource = request.app[EDGE], request.match_info.route.resource
    if resource and resource.canonical in _PUBLIC_ROUTES:
        return await handler(request)
    if edge.authenticator.enabled:
        caller = request[CALLER] = await edge.authenticator.identify(_token_of(request))
        edge.quotas.count_request(caller)
        if caller.read_scope:
            _check_read_scope(request, caller.read_scope)
    else:
        request.app[ORIGINS].guard(request, exposed=edge.settings.allow_unauthenticated)
        request[CALLER] = ANYONE
    return await handler(request)


def _token_of(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    if token := token or request.headers.get("X-API-Key", "").strip():
        return token
    if not (token := request.query.get("token", "")):
        raise unauthorized("Send a token as `Authorization: Bearer <token>`.")
    if not token.startswith(READ_TOKEN_PREFIX):
        raise unauthorized("Only a thread's read-only token works in the query.")
    return token


def _check_read_scope(request: web.Request, scope: ReadScope) -> None:
    """A read-only token works only on GET routes whose path names its thread."""
    named = request.match_info
    if "thread" in named and (named["agent"], named["thread"]) != (scope.agent, scope.thread_id):
        raise unknown_thread(named["thread"])
    if "thread" not in named or request.method not in ("GET", "HEAD"):
        raise Refusal(403, "read_only", "This token can only read its one thread.")

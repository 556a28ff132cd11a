"""The check that every request passes."""

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire.protocol.errors import Refusal, SetupError
from runwire_edge.access.caller import ANYONE, CALLER, Caller, Grant, unauthorized
from runwire_edge.access.grants import PREFIX, Grants
from runwire_edge.access.jwts import Jwts
from runwire_edge.access.keys import ApiKeys
from runwire_edge.access.origins import Origins, is_loopback
from runwire_edge.access.quotas import Quotas
from runwire_edge.edge import Edge
from runwire_edge.reading import unknown_thread

_OPEN = ("/healthz", "/readyz", "/", "/console/{name}")


class Gate:
    def __init__(self, edge: Edge) -> None:
        settings = edge.settings
        self.grants = Grants(edge)
        self.quotas = Quotas(settings)
        self.origins = Origins(settings.cors_origins)
        self._keys = ApiKeys(settings)
        self._jwts = Jwts(settings) if settings.jwt_secret or settings.jwks_url else None
        self._authenticates = bool(self._jwts or settings.api_keys)
        self._exposed = settings.allow_unauthenticated
        if not (self._authenticates or self._exposed or is_loopback(settings.host)):
            raise SetupError(
                f"With no authentication, anyone who reaches {settings.host} could run your agents"
                " and read every thread. Set RUNWIRE_JWT_SECRET, RUNWIRE_JWKS_URL or"
                " RUNWIRE_API_KEYS, or add --allow-unauthenticated if that is meant."
            )

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        if resource and resource.canonical in _OPEN:
            return await handler(request)
        if self._authenticates:
            caller = request[CALLER] = await self._identify(request)
            self.quotas.count_request(caller)
            if caller.grant:
                _check_grant(request, caller.grant)
        else:
            self.origins.guard(request, exposed=self._exposed)
            request[CALLER] = ANYONE
        return await handler(request)

    async def _identify(self, request: web.Request) -> Caller:
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        token = token or request.headers.get("X-API-Key", "").strip()
        if not token and (token := request.query.get("token", "")) and not token.startswith(PREFIX):
            raise unauthorized("Only a thread's read-only token works in the query.")
        if not token:
            raise unauthorized("Send a token as `Authorization: Bearer <token>`.")
        if caller := self._keys.find(token):
            return caller
        if token.startswith(PREFIX):
            return await self.grants.verify(token)
        if self._jwts is None:
            raise unauthorized("The API key is not known.")
        return await self._jwts.verify(token)


GATE = web.AppKey("gate", Gate)


def _check_grant(request: web.Request, grant: Grant) -> None:
    named = request.match_info
    if "thread" in named and (named["agent"], named["thread"]) != (grant.agent, grant.thread_id):
        raise unknown_thread(named["thread"])
    if "thread" not in named or request.method not in ("GET", "HEAD"):
        raise Refusal(403, "read_only", "This token can only read its one thread.")

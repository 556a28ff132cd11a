"""Which web pages may call the edge: CORS, and the guard for an edge with no authentication."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire.errors import Refusal, quote
from runwire.project.config import CorsSection
from runwire_edge.access.authenticator import is_loopback
from runwire_edge.fanout.viewer import TRACE_HEADER

_EXPOSED = (
    f"Location, Content-Location, Retry-After, {TRACE_HEADER}, "
    "X-Pagination-Next, X-Pagination-Total, Mcp-Session-Id"
)
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:]+)\]|([\w.-]+))(?::\d+)?")


def _is_local(authority: str) -> bool:
    match = _AUTHORITY.fullmatch(authority)
    return match is not None and is_loopback(match[1] or match[2])


def _listed(names: list[str] | None, anything: str) -> str:
    return anything if names is None or "*" in names else ", ".join(names)


class _Policy:
    def __init__(self, rules: CorsSection) -> None:
        self.rules = rules
        self._origins = {origin.strip().rstrip("/").lower() for origin in rules.allow_origins}

    def allows(self, origin: str) -> bool:
        return "*" in self._origins or self.names(origin)

    def names(self, origin: str) -> bool:
        """Whether an origin is allowed by more than `*`. Only such a one may send cookies."""
        if "local" in self._origins and _is_local(origin.partition("://")[2]):
            return True
        pattern = self.rules.allow_origin_regex
        return origin in self._origins or bool(pattern and pattern.fullmatch(origin))


class Origins:
    def __init__(self, setting: str, project: CorsSection | None) -> None:
        """`--cors-origins` and the project's `http.cors` each have their own rules."""
        ours = CorsSection(allow_origins=setting.split(","), allow_credentials=True)
        self._policies = [_Policy(rules) for rules in (project, ours if setting else None) if rules]

    def install(self, app: web.Application) -> None:
        if self._policies:
            app.middlewares.insert(0, self._preflight)
            app.on_response_prepare.append(self._add_headers)

    def guard(self, request: web.Request, *, exposed: bool, has_cookie: bool = False) -> None:
        """Refuse a request from a foreign host or page.

        With no authentication, any site that a user visits could otherwise drive the edge.
        """
        host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
        if not exposed and not _is_local(host.lower()):
            message = (
                f"This edge has no authentication, so it does not answer to the host {quote(host)}."
                " Set up authentication, or start it with --allow-unauthenticated."
            )
            raise Refusal(403, "forbidden_host", message)
        policy = self._policy_for(request)
        if origin is None or (policy and (policy.names(origin) or not has_cookie)):
            return
        authority = origin.lower().partition("://")[2]
        if authority != host.lower() and not _is_local(authority):
            message = f"A page of {quote(origin)} may not call this edge. Add it to --cors-origins."
            raise Refusal(403, "forbidden_origin", message)

    def _policy_for(self, request: web.Request) -> "_Policy | None":
        origin = request.headers.get("Origin", "")
        if "://" not in origin or not origin.isascii():
            return None
        return next((policy for policy in self._policies if policy.allows(origin)), None)

    @web.middleware
    async def _preflight(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method != "OPTIONS" or (policy := self._policy_for(request)) is None:
            return await handler(request)
        rules, wanted = policy.rules, request.headers.get("Access-Control-Request-Headers", "")
        headers = {
            "Access-Control-Allow-Methods": _listed(
                rules.allow_methods, "GET, POST, PUT, PATCH, DELETE"
            ),
            "Access-Control-Allow-Headers": _listed(
                rules.allow_headers, wanted if wanted.isascii() else ""
            ),
            "Access-Control-Max-Age": str(rules.max_age),
        }
        return web.Response(status=204, headers=headers)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.add("Vary", "Origin")
        if policy := self._policy_for(request):
            origin, exposed = request.headers["Origin"], [_EXPOSED, *policy.rules.expose_headers]
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = ", ".join(exposed)
            if policy.rules.allow_credentials and policy.names(origin):
                response.headers["Access-Control-Allow-Credentials"] = "true"


ORIGINS = web.AppKey("origins", Origins)

"""A2A as the edge mounts it. docs/reference/protocols.md describes it."""

from runwire.extras import require
from runwire.project.config import HttpSection
from runwire.settings import EdgeSettings
from runwire_edge.api.http.api import Api
from runwire_edge.api.http.jsonrpc import RpcFailure, error_response
from runwire_edge.api.http.route_table import Route


def _routes(settings: EdgeSettings, http: HttpSection) -> list[Route]:
    if not settings.a2a or http.disable_a2a or http.disable_runs or http.disable_threads:
        return []
    require("a2a")
    from runwire_edge.api.a2a.routes import routes

    return routes


API = Api(
    _routes,
    prefixes=("a2a", ".well-known"),
    error_response=error_response,
    error_body=RpcFailure,
    no_route_advice="With --a2a it serves /a2a/{agent}, unless its project turns that off.",
    is_replaceable=True,
)

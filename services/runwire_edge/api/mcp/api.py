"""MCP as the edge mounts it. docs/reference/protocols.md describes it."""

from runwire.extras import require
from runwire.project.config import HttpSection
from runwire.settings import EdgeSettings
from runwire_edge.api.http.api import Api
from runwire_edge.api.http.jsonrpc import RpcFailure, error_response
from runwire_edge.api.http.route_table import Route


def _routes(settings: EdgeSettings, http: HttpSection) -> list[Route]:
    if not settings.mcp or http.disable_mcp or http.disable_runs or http.disable_threads:
        return []
    require("mcp")
    from runwire_edge.api.mcp.routes import routes

    return routes


API = Api(
    _routes,
    prefixes=("mcp",),
    error_response=error_response,
    error_body=RpcFailure,
    no_route_advice="With --mcp it serves /mcp, unless its project turns that off.",
    is_replaceable=True,
)

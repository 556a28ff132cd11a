"""The routes of an edge that serves every API."""

from runwire.project.config import HttpSection
from runwire.settings import EdgeSettings
from runwire_edge.app import ALL_APIS


def all_routes(**settings):
    """Each route, with the API that it belongs to."""
    edge_settings = EdgeSettings(**{"langgraph_api": True, "a2a": True, "mcp": True} | settings)
    return [(api, route) for api in ALL_APIS for route in api.routes(edge_settings, HttpSection())]

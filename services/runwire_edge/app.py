"""The edge's aiohttp application.

A new API is a folder in `api/`, an entry in `ALL_APIS`, and a name in the layers of pyproject.toml.
Its first path segments must not be among another API's `prefixes`. `runs/service.py` says how it
starts and streams a run.
"""

from aiohttp import web

from runwire_edge.api import operator_routes
from runwire_edge.api.a2a import api as a2a
from runwire_edge.api.agui import api as agui
from runwire_edge.api.copilotkit import routes as copilotkit
from runwire_edge.api.http.application import new_application
from runwire_edge.api.http.authentication import authenticate
from runwire_edge.api.http.origins import ORIGINS, Origins
from runwire_edge.api.langgraph import api as langgraph
from runwire_edge.api.mcp import api as mcp
from runwire_edge.console import routes as console
from runwire_edge.edge import Edge

ALL_APIS = (
    agui.API,
    copilotkit.API,
    langgraph.API,
    a2a.API,
    mcp.API,
    operator_routes.API,
    console.API,
)


def build_app(edge: Edge) -> web.Application:
    app, http = new_application(edge, ALL_APIS, authenticate), edge.project.http
    app[ORIGINS] = Origins(edge.settings.cors_origins, http.cors)
    if edge.project.app:
        # Only an edge that serves such an application needs its packages.
        from runwire_edge.api.project_app.serving import ProjectApp

        ProjectApp(edge.project.app, http).install(app)
    app[ORIGINS].install(app)
    return app

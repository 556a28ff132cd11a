"""The aiohttp application: every API's routes, behind the shared middleware."""

from typing import Any

from aiohttp import web

from runwire_edge.api import operator_routes
from runwire_edge.api.agui import detail_routes, thread_routes
from runwire_edge.api.agui import routes as agui
from runwire_edge.api.authentication import authenticate
from runwire_edge.api.copilotkit import routes as copilotkit
from runwire_edge.api.langgraph.routes import langgraph_routes
from runwire_edge.api.openapi import openapi_document
from runwire_edge.api.origins import ORIGINS, Origins
from runwire_edge.api.params import EDGE
from runwire_edge.api.responses import json_errors, json_response
from runwire_edge.api.route_table import RouteTable
from runwire_edge.api.tracing import traced
from runwire_edge.console import routes as console
from runwire_edge.edge import Edge

_document_route = RouteTable()


@_document_route.add("GET /openapi.json", "This document", {200: dict})
async def get_document(request: web.Request) -> web.Response:
    return json_response(DOCUMENT)


ROUTES = [
    *agui.routes,
    *thread_routes.routes,
    *detail_routes.routes,
    *copilotkit.routes,
    *operator_routes.routes,
    *_document_route,
]
DOCUMENT: dict[str, Any] = openapi_document(ROUTES)


def build_app(edge: Edge) -> web.Application:
    middlewares = [traced, json_errors, authenticate]
    app = web.Application(middlewares=middlewares, client_max_size=edge.settings.max_body)
    http = edge.project.http
    app[EDGE], app[ORIGINS] = edge, Origins(edge.settings.cors_origins, http.cors)
    served = [
        r for r in ROUTES if not (http.disable_meta and r.path in ("/openapi.json", "/metrics"))
    ]
    app.add_routes(definition for route in served for definition in route.definitions())
    replaceable = app.add_routes(langgraph_routes(http) if edge.settings.langgraph_api else ())
    if edge.project.app:
        # Only an edge that serves such an application needs its packages.
        from runwire_edge.api.project_app import ProjectApp

        ProjectApp(edge.project.app, http, replaceable).install(app)
    if edge.settings.console:
        app.add_routes(console.routes)
    app[ORIGINS].install(app)
    return app

"""Builds an aiohttp application from APIs, so that each route is behind the same middleware."""

from collections.abc import Sequence
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Middleware

from runwire_edge.api.http.api import APIS, Api
from runwire_edge.api.http.errors import json_errors
from runwire_edge.api.http.filters import known_filters
from runwire_edge.api.http.large_bodies import large_bodies
from runwire_edge.api.http.params import EDGE
from runwire_edge.api.http.route_table import ROUTES, Route
from runwire_edge.api.http.tracing import traced
from runwire_edge.edge import Edge


def new_application(edge: Edge, apis: Sequence[Api], identify: Middleware) -> web.Application:
    """`identify` is the middleware that sets each request's caller. It is the last in the list."""
    middlewares = [traced, json_errors, large_bodies, identify]
    app = web.Application(middlewares=middlewares, client_max_size=edge.settings.max_body)
    app[EDGE], app[APIS], app[ROUTES] = edge, apis, {}
    for _, route in served_routes(edge, apis):
        handler = partial(known_filters, route) if route.filters else route.handler
        app[ROUTES].update(dict.fromkeys(route.add_to(app.router, handler), route))
    app.on_startup.append(_refuse_undeclared_routes)
    return app


def served_routes(edge: Edge, apis: Sequence[Api]) -> list[tuple[Api, Route]]:
    return [(api, route) for api in apis for route in api.routes(edge.settings, edge.project.http)]


async def _refuse_undeclared_routes(app: web.Application) -> None:
    for route in app.router.routes():
        if route not in app[ROUTES]:
            raise TypeError(f"{route} is in no `RouteTable`, so it has declared no permissions.")

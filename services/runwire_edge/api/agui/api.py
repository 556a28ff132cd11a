"""Runwire's own API. docs/reference/http.md describes it."""

from runwire_edge.api.agui import detail_routes, routes, thread_routes
from runwire_edge.api.http.api import Api

API = Api(lambda *_: [*routes.routes, *thread_routes.routes, *detail_routes.routes])

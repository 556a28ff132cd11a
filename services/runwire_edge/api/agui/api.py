"""Runwire's own API. docs/reference/http.md describes it."""

from runwire_edge.api.agui import (
    admin_routes,
    deployment_routes,
    detail_routes,
    routes,
    summary_routes,
    thread_routes,
    user_routes,
)
from runwire_edge.api.http.api import Api
from runwire_edge.api.http.disabling import enabled_routes

_ROUTES = [
    *routes.routes,
    *thread_routes.routes,
    *detail_routes.routes,
    *summary_routes.routes,
    *admin_routes.routes,
    *deployment_routes.routes,
    *user_routes.routes,
]

API = Api(lambda _, http: enabled_routes(_ROUTES, http))

"""The routes for probes and for Prometheus, and the OpenAPI document."""

from typing import Literal

from aiohttp import web

from runwire.http_server import metrics_response
from runwire_edge.api.http.api import APIS, Api
from runwire_edge.api.http.application import served_routes
from runwire_edge.api.http.openapi import openapi_document
from runwire_edge.api.http.params import EDGE
from runwire_edge.api.http.responses import JsonBody, json_response
from runwire_edge.api.http.route_table import Open, RouteTable

_probes, _meta = RouteTable(), RouteTable()


class Health(JsonBody, frozen=True, kw_only=True):
    status: Literal["ok"]


@_probes.add("GET /healthz", Open.TO_ANYONE, "The process lives", {200: Health})
async def health(request: web.Request) -> web.Response:
    return json_response(Health(status="ok"))


@_probes.add("GET /readyz", Open.TO_ANYONE, "The edge can serve", {200: Health})
async def readiness(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    edge.resources.refuse_if_draining()
    async with edge.resources.nats.guard():
        return json_response(Health(status="ok"))


@_meta.add("GET /metrics", Open.TO_ANY_CALLER, "Metrics, for Prometheus", {200: "text/plain"})
async def scrape(request: web.Request) -> web.Response:
    return metrics_response(await request.app[EDGE].figures.metrics_page())


@_meta.add("GET /openapi.json", Open.TO_ANY_CALLER, "This document", {200: dict})
async def get_document(request: web.Request) -> web.Response:
    return json_response(openapi_document(served_routes(request.app[EDGE], request.app[APIS])))


API = Api(lambda _, http: _probes if http.disable_meta else [*_probes, *_meta])

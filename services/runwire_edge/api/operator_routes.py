"""The routes for probes and for Prometheus."""

from typing import Literal

from aiohttp import web

from runwire.http_server import metrics_response
from runwire_edge.api.params import EDGE
from runwire_edge.api.responses import JsonBody, json_response
from runwire_edge.api.route_table import RouteTable

routes = RouteTable()


class Health(JsonBody, frozen=True, kw_only=True):
    status: Literal["ok"]


@routes.add("GET /healthz", "The process lives", {200: Health})
async def health(request: web.Request) -> web.Response:
    return json_response(Health(status="ok"))


@routes.add("GET /readyz", "The edge can serve", {200: Health})
async def readiness(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    edge.refuse_if_draining()
    async with edge.nats.guard():
        return json_response(Health(status="ok"))


@routes.add("GET /metrics", "Metrics, for Prometheus", {200: "text/plain"})
async def scrape(request: web.Request) -> web.Response:
    return metrics_response(await request.app[EDGE].metrics_page())

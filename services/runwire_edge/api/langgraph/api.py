"""The LangGraph API as the edge mounts it: which routes are served, and the format of errors."""

import dataclasses
from importlib.metadata import version

import msgspec
from aiohttp import web

from runwire.errors import Refusal
from runwire.project.config import HttpSection
from runwire_edge.api.http.api import Api
from runwire_edge.api.http.params import EDGE
from runwire_edge.api.http.responses import json_response
from runwire_edge.api.http.route_table import Open, Route, RouteTable
from runwire_edge.api.langgraph import (
    assistant_routes,
    cron_routes,
    protocol_routes,
    run_routes,
    state_routes,
    store_routes,
    thread_routes,
)
from runwire_edge.api.langgraph.answers import ApiError
from runwire_edge.api.langgraph.exchange import answer
from runwire_edge.nats_guard import unavailable

_SCHEMA_VIOLATIONS = ("invalid_input", "invalid_json", "invalid_option", "invalid_cursor")

_always, _meta = RouteTable(), RouteTable()


class ServerInfo(msgspec.Struct, frozen=True):
    version: str
    flags: dict[str, bool]
    host: dict[str, str]


class ServerOk(msgspec.Struct, frozen=True):
    ok: bool


@_meta.add("GET /info", Open.TO_ANYONE, "What this server offers", {200: ServerInfo})
async def get_info(request: web.Request) -> web.Response:
    flags = {"assistants": True, "crons": True, "langsmith": False}
    return answer(ServerInfo(version("runwire"), flags, {"kind": "runwire"}))


@_always.add("GET /ok", Open.TO_ANYONE, "The edge is ready, and knows a graph", {200: ServerOk})
async def get_ok(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    if not edge.ready:
        raise unavailable("This edge is not ready.")
    # Scripts wait for this route, and then start a run.
    if not (await edge.agents.all() or await edge.agents.all(fresh=True)):
        raise unavailable("No worker has announced a graph yet.")
    return answer(ServerOk(ok=True))


def _routes(http: HttpSection) -> list[Route]:
    tables = (
        (False, _always),
        (http.disable_meta, _meta),
        (http.disable_assistants, assistant_routes.routes),
        (http.disable_runs, cron_routes.routes),
        (http.disable_runs, run_routes.routes),
        (http.disable_runs or http.disable_threads, protocol_routes.routes),
        (http.disable_threads, thread_routes.routes),
        (http.disable_threads, state_routes.routes),
        (http.disable_store, store_routes.routes),
    )
    return [route for is_disabled, table in tables if not is_disabled for route in table]


def _error_response(refusal: Refusal) -> web.Response:
    status = 422 if refusal.code in _SCHEMA_VIOLATIONS else refusal.status
    return json_response(ApiError(str(refusal)), status)


API = Api(
    lambda settings, http: _routes(http) if settings.langgraph_api else (),
    prefixes=("threads", "runs", "assistants", "store", "ok", "info", "ui"),
    error_response=_error_response,
    error_body=ApiError,
    no_route_advice=(
        "docs/reference/langgraph-api.md lists the routes that --langgraph-api serves. Generative"
        " UI is not among them."
    ),
    is_replaceable=True,
)

API_FOR_GRAPHS = dataclasses.replace(API, routes=lambda *_: _routes(HttpSection()))
"""A graph's own requests get all routes, whatever is open to the outside."""

"""No route is served that has not declared who may use it."""

import pytest
from aiohttp import web

from runwire_edge.api.http.openapi import openapi_document
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.app import build_app
from tests.support.routes import all_routes


def test_a_route_must_declare_a_permission():
    with pytest.raises(TypeError, match="must declare"):
        RouteTable().add("GET /x", (), "", {})


async def test_an_edge_with_an_undeclared_route_does_not_start(edge):
    async def handler(request):
        return web.Response()

    app = build_app(edge)
    app.router.add_get("/x", handler)
    with pytest.raises(TypeError, match="declared no permissions"):
        await web.AppRunner(app).setup()


def test_these_are_all_the_routes_that_need_no_permission():
    routes = [route for _, route in all_routes() if not route.permissions]
    public = {"/", "/healthz", "/readyz", "/ok", "/info"}
    assert {route.path for route in routes if route.is_public} == public
    for_any_caller = {
        "/agents",
        "/copilotkit/info",
        "/mcp",
        "/metrics",
        "/openapi.json",
        "/runwire/caller",
    }
    assert {route.path for route in routes if not route.is_public} == for_any_caller


def test_the_document_has_the_types_of_the_langgraph_api():
    document = openapi_document(all_routes())
    operation = document["paths"]["/threads/{thread_id}/runs"]["post"]
    body, answer = operation["requestBody"], operation["responses"]["200"]
    names = [part["content"]["application/json"]["schema"]["$ref"] for part in (body, answer)]
    assert [name.rpartition("/")[2] for name in names] == ["RunCreate", "ApiRun"]
    assert "threads.create_run" in operation["x-permissions"]

"""All routes of the LangGraph API, but for those that a project turns off."""

from importlib.metadata import version

from aiohttp import web

from runwire.project.config import HttpSection
from runwire_edge.api.langgraph import (
    assistant_routes,
    cron_routes,
    protocol_routes,
    run_routes,
    store_routes,
    thread_routes,
)
from runwire_edge.api.langgraph.http import answer
from runwire_edge.api.params import EDGE
from runwire_edge.nats_guard import unavailable

_meta = web.RouteTableDef()


@_meta.get("/info")
async def get_info(request: web.Request) -> web.Response:
    flags = {"assistants": True, "crons": True, "langsmith": False}
    return answer({"version": version("runwire"), "flags": flags, "host": {"kind": "runwire"}})


async def get_ok(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    if not edge.ready:
        raise unavailable("This edge is not ready.")
    # Scripts wait for this route, and then start a run.
    if not (await edge.all_agents() or await edge.all_agents(fresh=True)):
        raise unavailable("No worker has announced a graph yet.")
    return answer({"ok": True})


def langgraph_routes(http: HttpSection) -> list[web.AbstractRouteDef]:
    tables = (
        (http.disable_meta, _meta),
        (http.disable_assistants, assistant_routes.routes),
        (http.disable_runs, cron_routes.routes),
        (http.disable_runs, run_routes.routes),
        (http.disable_runs or http.disable_threads, protocol_routes.routes),
        (http.disable_threads, thread_routes.routes),
        (http.disable_store, store_routes.routes),
    )
    return [web.get("/ok", get_ok), *(route for off, table in tables if not off for route in table)]

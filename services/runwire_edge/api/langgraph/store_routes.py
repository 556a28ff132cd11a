"""The routes of LangGraph's store. A worker answers them."""

from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import UNSET, UnsetType

from runwire.agui.input import invalid
from runwire.errors import Refusal
from runwire.storage.worker_queries import ANY_AGENT, UseStore, ask_worker
from runwire_edge.api.langgraph.http import Json, Limit, Offset, answer, read_body
from runwire_edge.api.params import CALLER, EDGE
from runwire_edge.runs.admission import check_values
from runwire_edge.runs.assistants import authorize_for_admins

routes = web.RouteTableDef()


class _Item(msgspec.Struct, frozen=True):
    namespace: list[str]
    key: str


class _Put(_Item, frozen=True):
    value: Json
    index: bool | list[str] | None = None
    ttl: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | UnsetType | None = UNSET


class _Search(msgspec.Struct, frozen=True, rename={"namespace": "namespace_prefix"}):
    namespace: list[str] | None = None
    filter: Json | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class _Namespaces(msgspec.Struct, frozen=True):
    prefix: list[str] | None = None
    suffix: list[str] | None = None
    max_depth: Annotated[int, msgspec.Meta(ge=1)] | None = None
    limit: Limit = 100
    offset: Offset = 0


async def _use(request: web.Request, operation: Any, value: Json) -> bytes:
    """`value` has the operation's arguments. The project's handlers may change its namespace."""
    edge, caller = request.app[EDGE], request[CALLER]
    value["namespace"] = tuple(value["namespace"] or ())
    check_values("The body", value, edge.settings.max_depth + 1)
    # A graph has the whole store in any case, unless the project's handlers guard these routes.
    if not (caller.from_graph and caller.project_user is None):
        caller = await authorize_for_admins(edge, caller, "store", operation, value)
    if caller.filter and caller.filter.conditions:
        message = "A `store` handler returned a filter, which the store has nothing to apply to."
        raise Refusal(403, "forbidden", f"{message} Let it check or rewrite the namespace.")
    if operation == "list_namespaces":
        value["prefix"] = value.pop("namespace") or None
    return await ask_worker(edge.bus, ANY_AGENT, UseStore(operation=operation, arguments=value))


@routes.put("/store/items")
async def put_item(request: web.Request) -> web.Response:
    value = msgspec.to_builtins(await read_body(request, _Put))
    await _use(request, "put", value | ({"index": None} if value["index"] is True else {}))
    return web.Response(status=204)


@routes.get("/store/items")
async def get_item(request: web.Request) -> web.Response:
    if "key" not in request.query:
        raise invalid("`key` is missing.")
    namespace, refresh = request.query.get("namespace", ""), request.query.get("refresh_ttl")
    value: Json = {
        "namespace": namespace.split(".") if namespace else [],
        "key": request.query["key"],
    }
    value["refresh_ttl"] = refresh and refresh.lower() == "true"
    return answer(await _use(request, "get", value))


@routes.delete("/store/items")
async def delete_item(request: web.Request) -> web.Response:
    await _use(request, "delete", msgspec.structs.asdict(await read_body(request, _Item)))
    return web.Response(status=204)


@routes.post("/store/items/search")
async def search_items(request: web.Request) -> web.Response:
    return answer(
        await _use(request, "search", msgspec.structs.asdict(await read_body(request, _Search)))
    )


@routes.post("/store/namespaces")
async def list_namespaces(request: web.Request) -> web.Response:
    value = msgspec.structs.asdict(await read_body(request, _Namespaces))
    value["namespace"] = value.pop("prefix")
    return answer(await _use(request, "list_namespaces", value))

"""The routes of LangGraph's store."""

from datetime import datetime
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import UNSET, UnsetType

from runwire.agui.input import invalid
from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.params import CALLER, EDGE, Header
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.api.langgraph.exchange import Json, Limit, Offset, answer, read_body, read_query

routes = RouteTable()

_IF_MATCH = Header("If-Match")


class ItemKey(msgspec.Struct, frozen=True):
    namespace: list[str]
    key: str


class ItemWrite(ItemKey, frozen=True):
    value: Json
    index: bool | list[str] | None = None
    ttl: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | UnsetType | None = UNSET


class ItemQuery(msgspec.Struct, frozen=True):
    key: str
    namespace: str = ""
    """Its labels, with dots between them."""
    refresh_ttl: str = ""


class ItemSearch(msgspec.Struct, frozen=True, rename={"namespace": "namespace_prefix"}):
    namespace: list[str] | None = None
    filter: Json | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(msgspec.Struct, frozen=True):
    prefix: list[str] | None = None
    suffix: list[str] | None = None
    max_depth: Annotated[int, msgspec.Meta(ge=1)] | None = None
    limit: Limit = 100
    offset: Offset = 0


class ApiItem(ItemKey, frozen=True):
    value: Json
    created_at: str
    updated_at: str
    score: float | None = None
    """How well it matches the `query` of a search."""


class ApiItems(msgspec.Struct, frozen=True):
    items: list[ApiItem]


class ApiNamespaces(msgspec.Struct, frozen=True):
    namespaces: list[list[str]]


async def _use(request: web.Request, permission: Permission, value: Json) -> bytes:
    return await request.app[EDGE].items.use(request[CALLER], permission, value)


async def _write(request: web.Request, permission: Permission, value: Json) -> None:
    sent = _IF_MATCH.read(request).strip('"')
    try:
        updated_at = datetime.fromisoformat(sent) if sent else None
    except ValueError:
        raise invalid("`If-Match` must be the `updated_at` of the item.") from None
    await request.app[EDGE].items.use(request[CALLER], permission, value, updated_at)


@routes.add(
    "PUT /store/items", Permission.PUT_ITEM, "Store an item", {204: ()}, _IF_MATCH, body=ItemWrite
)
async def put_item(request: web.Request) -> web.Response:
    value = msgspec.to_builtins(await read_body(request, ItemWrite))
    value |= {"index": None} if value["index"] is True else {}
    await _write(request, Permission.PUT_ITEM, value)
    return web.Response(status=204)


@routes.add(
    "GET /store/items", Permission.GET_ITEM, "An item", {200: ApiItem | None}, query=ItemQuery
)
async def get_item(request: web.Request) -> web.Response:
    query = read_query(request, ItemQuery)
    value: Json = {
        "namespace": query.namespace.split(".") if query.namespace else [],
        "key": query.key,
        "refresh_ttl": query.refresh_ttl.lower() == "true" if query.refresh_ttl else None,
    }
    return answer(await _use(request, Permission.GET_ITEM, value))


@routes.add(
    "DELETE /store/items",
    Permission.DELETE_ITEM,
    "Delete an item",
    {204: ()},
    _IF_MATCH,
    body=ItemKey,
)
async def delete_item(request: web.Request) -> web.Response:
    value = msgspec.structs.asdict(await read_body(request, ItemKey))
    await _write(request, Permission.DELETE_ITEM, value)
    return web.Response(status=204)


@routes.add(
    "POST /store/items/search",
    Permission.SEARCH_ITEMS,
    "Find items",
    {200: ApiItems},
    body=ItemSearch,
    filters=True,
)
async def search_items(request: web.Request) -> web.Response:
    value = msgspec.structs.asdict(await read_body(request, ItemSearch))
    return answer(await _use(request, Permission.SEARCH_ITEMS, value))


@routes.add(
    "POST /store/namespaces",
    Permission.LIST_NAMESPACES,
    "List namespaces",
    {200: ApiNamespaces},
    body=NamespaceSearch,
    filters=True,
)
async def list_namespaces(request: web.Request) -> web.Response:
    value = msgspec.structs.asdict(await read_body(request, NamespaceSearch))
    value["namespace"] = value.pop("prefix")
    return answer(await _use(request, Permission.LIST_NAMESPACES, value))

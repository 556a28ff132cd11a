"""The MCP endpoint."""

from importlib.metadata import version
from typing import TypeVar

import mcp_types as mcp
import msgspec
from aiohttp import web
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    MODERN_PROTOCOL_VERSIONS,
)
from pydantic import BaseModel, ValidationError

from runwire.sanitize import one_line
from runwire_edge.api.chains.calling import CALL_AGENT
from runwire_edge.api.http.jsonrpc import (
    INVALID_REQUEST,
    RpcError,
    RpcFailure,
    RpcMessage,
    RpcResult,
    answering,
    invalid_params,
    message_of,
    result_response,
    unknown_method,
)
from runwire_edge.api.http.params import EDGE, Header
from runwire_edge.api.http.route_table import EVENT_STREAM, Open, RouteTable
from runwire_edge.api.mcp.call import as_json, relay_key
from runwire_edge.api.mcp.calling import call_tool, resume
from runwire_edge.api.mcp.peer import SESSION, VERSION, Peer, meta_of, new_session_id, peer_of
from runwire_edge.api.mcp.place import Place
from runwire_edge.api.mcp.tools import tool_of

Params = TypeVar("Params", bound=BaseModel)

routes = RouteTable()

_LAST_EVENT_ID = Header("Last-Event-ID")
_SERVER = mcp.Implementation(name="runwire", version=version("runwire"))
_CAPABILITIES = mcp.ServerCapabilities(tools=mcp.ToolsCapability(list_changed=False))


@routes.add(
    "POST /mcp",
    CALL_AGENT,
    "MCP: send a message",
    {200: (EVENT_STREAM, RpcResult, RpcFailure), 202: ()},
    VERSION,
    SESSION,
    body=RpcMessage,
    aliases=("/mcp/",),
)
async def post_message(request: web.Request) -> web.StreamResponse:
    message = await message_of(request)
    with answering(message):
        if message.method == "initialize" and not _is_modern(message):
            return _initialize(message)
        peer = peer_of(request, message)
        if message.id is None or message.method is None:
            await _relay(request, peer, message)
            return web.Response(status=202)
        match message.method, peer.is_modern:
            case "tools/call", _:
                params = _params(message, mcp.CallToolRequestParams)
                return await call_tool(request, peer, message.id, params, meta_of(message))
            case "tools/list", _:
                return result_response(message.id, as_json(await _list_tools(request)))
            case "server/discover", True:
                versions = [*MODERN_PROTOCOL_VERSIONS, *reversed(HANDSHAKE_PROTOCOL_VERSIONS)]
                meta = {mcp.SERVER_INFO_META_KEY: as_json(_SERVER)}
                found = mcp.DiscoverResult(
                    supported_versions=versions, capabilities=_CAPABILITIES, _meta=meta
                )
                return result_response(message.id, as_json(found))
            case "ping", False:
                return result_response(message.id, {})
        raise unknown_method(message.method, status=404 if peer.is_modern else 200)


@routes.add(
    "GET /mcp",
    CALL_AGENT,
    "MCP: go on with a call that was cut",
    {200: EVENT_STREAM},
    _LAST_EVENT_ID,
    VERSION,
    SESSION,
    aliases=("/mcp/",),
)
async def get_stream(request: web.Request) -> web.StreamResponse:
    peer, event_id = peer_of(request), _LAST_EVENT_ID.read(request)
    if peer.is_modern or not event_id:
        error = RpcError(INVALID_REQUEST, "This edge sends nothing outside a call.", status=405)
        error.headers["Allow"] = "POST"
        raise error
    return await resume(request, peer, Place.parse(event_id, "Last-Event-ID", status=400))


@routes.add("DELETE /mcp", Open.TO_ANY_CALLER, "MCP: end a session", {204: ()}, aliases=("/mcp/",))
async def delete_session(request: web.Request) -> web.Response:
    """No edge holds anything of a session."""
    return web.Response(status=204)


def _is_modern(message: RpcMessage) -> bool:
    return meta_of(message).get(mcp.PROTOCOL_VERSION_META_KEY) in MODERN_PROTOCOL_VERSIONS


def _initialize(message: RpcMessage) -> web.Response:
    wanted = _params(message, mcp.InitializeRequestParams).protocol_version
    agreed = wanted if wanted in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION
    result = mcp.InitializeResult(
        protocol_version=agreed, capabilities=_CAPABILITIES, server_info=_SERVER
    )
    response = result_response(message.id, as_json(result))
    response.headers[SESSION.name] = new_session_id((message.params or {})["capabilities"])
    return response


async def _list_tools(request: web.Request) -> mcp.ListToolsResult:
    agents = request.app[EDGE].agents
    known, refused = await agents.all(fresh=True), await agents.refused()
    return mcp.ListToolsResult(tools=[tool_of(a) for a in known if a.name not in refused])


async def _relay(request: web.Request, peer: Peer, message: RpcMessage) -> None:
    """Pass a response or a cancellation to the edge that streams its call."""
    relay = request.app[EDGE].relay
    if message.method is None and message.result is None and message.error is None:
        raise RpcError(INVALID_REQUEST, "The message has no `method` and no `result`.", status=400)
    if peer.session and message.method is None:
        key = relay_key(peer.session, "response", message.id)
        await relay.send(key, msgspec.json.encode(message.result))
    elif peer.session and message.method == "notifications/cancelled":
        cancelled = (message.params or {}).get("requestId")
        await relay.send(relay_key(peer.session, "cancel", cancelled), b"")


def _params(message: RpcMessage, kind: type[Params]) -> Params:
    try:
        return kind.model_validate(message.params or {}, by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
        where = one_line(".".join(map(str, ("params", *first["loc"]))), 120)
        raise invalid_params(f"`{where}`: {first['msg']}.") from None

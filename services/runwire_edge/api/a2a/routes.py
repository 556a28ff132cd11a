"""The agent card, and the JSON-RPC endpoint."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import quote as escape

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import UnsupportedOperationError, VersionNotSupportedError
from aiohttp import web

from runwire.errors import Refusal, quote
from runwire_edge.access.permissions import Permission
from runwire_edge.api.a2a import managing, push
from runwire_edge.api.a2a.call import Call, find_agent
from runwire_edge.api.a2a.sending import send_message
from runwire_edge.api.a2a.wire import as_json, error, translated
from runwire_edge.api.chains.calling import CALL_AGENT
from runwire_edge.api.http.jsonrpc import (
    INVALID_REQUEST,
    RpcError,
    RpcFailure,
    RpcMessage,
    RpcResult,
    answering,
    message_of,
    unknown_method,
)
from runwire_edge.api.http.params import EDGE, Header, Text, checked_id, path_id
from runwire_edge.api.http.responses import json_response
from runwire_edge.api.http.route_table import EVENT_STREAM, RouteTable

routes = RouteTable()

METHODS: dict[str, Callable[[Call], Awaitable[web.StreamResponse]]] = {
    "SendMessage": send_message,
    "SendStreamingMessage": partial(send_message, streams=True),
    "GetTask": managing.get_task,
    "ListTasks": managing.list_tasks,
    "SubscribeToTask": managing.subscribe_to_task,
    "CreateTaskPushNotificationConfig": push.create_config,
    "GetTaskPushNotificationConfig": push.get_config,
    "ListTaskPushNotificationConfigs": push.list_configs,
    "DeleteTaskPushNotificationConfig": push.delete_config,
    "CancelTask": managing.cancel_task,
}

_VERSION, _ASSISTANT = Header("A2A-Version"), Text("assistant_id", 384)
_CARD = ".well-known/agent-card.json"
_MODES = ["text/plain", "application/json", "*/*"]


@routes.add(
    "POST /a2a/{agent}",
    (*CALL_AGENT, Permission.SEARCH_THREADS, Permission.READ_ASSISTANT),
    "A2A: call a method",
    {200: (EVENT_STREAM, RpcResult, RpcFailure)},
    _VERSION,
    body=RpcMessage,
    aliases=("/a2a/{agent}/",),
)
async def post_call(request: web.Request) -> web.StreamResponse:
    message = await message_of(request)
    with answering(message):
        if message.id is None or message.method is None:
            raise RpcError(INVALID_REQUEST, "A request needs an `id` and a `method`.", status=400)
        _check_version(request, message.method)
        if message.method == "GetExtendedAgentCard":
            raise error(UnsupportedOperationError, "The agent has only its one card.")
        if message.method not in METHODS:
            raise unknown_method(message.method)
        agent, assistant = await find_agent(request, path_id(request, "agent"))
        try:
            call = Call(request, message.id, message.params or {}, agent, assistant)
            return await METHODS[message.method](call)
        except Refusal as refusal:
            raise translated(refusal) from None


@routes.add(
    f"GET /a2a/{{agent}}/{_CARD}",
    Permission.READ_ASSISTANT,
    "A2A: an agent's card",
    {200: dict[str, Any]},
)
async def get_card(request: web.Request) -> web.Response:
    return await _card(request, path_id(request, "agent"))


@routes.add(
    f"GET /{_CARD}",
    Permission.READ_ASSISTANT,
    "A2A: the card of `assistant_id`, or of the only agent",
    {200: dict[str, Any]},
    _ASSISTANT,
)
async def get_card_by_query(request: web.Request) -> web.Response:
    if name := _ASSISTANT.read(request):
        return await _card(request, checked_id(request, "assistant_id", name))
    if len(agents := await request.app[EDGE].agents.all(fresh=True)) != 1:
        message = f"This edge has {len(agents)} agents. Name one with `?assistant_id=`."
        raise Refusal(400, "invalid_option", message)
    return await _card(request, agents[0].name)


def _check_version(request: web.Request, method: str) -> None:
    """Without the header, the name of the method tells. Those of 0.3 have a slash."""
    named = (_VERSION.read(request) or request.query.get(_VERSION.name, "")).strip()
    version = "0.3" if "/" in method else named or "1.0"
    if version.split(".")[:2] != ["1", "0"]:
        message = f"This is a request of A2A {quote(version)}. Use 1.0, with `SendMessage`."
        raise error(VersionNotSupportedError, message)


async def _card(request: web.Request, name: str) -> web.Response:
    edge = request.app[EDGE]
    agent, assistant = await find_agent(request, name)
    title = assistant.current.name if assistant else agent.name
    description = (assistant and assistant.current.description) or agent.description or title
    url = f"{_origin_of(request)}/a2a/{escape(name, safe='')}"
    card = a2a.AgentCard(
        name=title,
        description=description,
        version=agent.layouts[0].version if agent.layouts else "unknown",
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=a2a.AgentCapabilities(
            streaming=True, push_notifications=not edge.guards.webhook_rules.disabled
        ),
        default_input_modes=_MODES if agent.needs_message else ["application/json"],
        default_output_modes=_MODES,
        skills=[a2a.AgentSkill(id=name, name=title, description=description, tags=["langgraph"])],
    )
    if edge.guards.authenticator.enabled:
        card.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["token"].SetInParent()
    return json_response(as_json(card))


def _origin_of(request: web.Request) -> str:
    """The address by which the client has come. The card is not cached, so only it sees this."""

    def forwarded(name: str) -> str:
        value = request.headers.get(f"X-Forwarded-{name}", "").partition(",")[0].strip()
        return value.encode(errors="replace").decode()

    host = forwarded("Host") or request.host.encode(errors="replace").decode()
    return f"{forwarded('Proto') or request.scheme}://{host}{forwarded('Prefix').rstrip('/')}"

"""JSON-RPC 2.0 over HTTP, as A2A and MCP both use it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web

from runwire.agui.input import parse_body
from runwire.errors import Refusal, quote
from runwire_edge.api.http.params import body_of
from runwire_edge.api.http.responses import json_response

Json = dict[str, Any]
RequestId = Annotated[str, msgspec.Meta(max_length=1024)] | int

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class RpcFault(msgspec.Struct, frozen=True, omit_defaults=True):
    code: int
    message: str
    data: Any = None


class RpcMessage(msgspec.Struct, frozen=True):
    """A request, a notification, or a client's response to a request of ours."""

    jsonrpc: Literal["2.0"]
    id: RequestId | None = None
    method: str | None = None
    params: Json | None = None
    result: Json | None = None
    error: RpcFault | None = None


class RpcResult(msgspec.Struct, frozen=True):
    jsonrpc: Literal["2.0"]
    id: RequestId | None
    result: Any


class RpcFailure(msgspec.Struct, frozen=True):
    jsonrpc: Literal["2.0"]
    id: RequestId | None
    error: RpcFault


class RpcError(Refusal):
    """A refusal that has a code of JSON-RPC or of the protocol. Its status is usually 200."""

    def __init__(self, rpc_code: int, message: str, *, status: int = 200, data: Any = None) -> None:
        super().__init__(status, "rpc_error", message)
        self.fault = RpcFault(rpc_code, message, data)
        self.request_id: RequestId | None = None

    @classmethod
    def of(cls, refusal: Refusal) -> "RpcError":
        """Any other refusal keeps its status, so that clients and proxies can act on that."""
        if isinstance(refusal, RpcError):
            return refusal
        code = INTERNAL_ERROR if refusal.status >= 500 else INVALID_REQUEST
        code = PARSE_ERROR if refusal.code == "invalid_json" else code
        error = cls(code, str(refusal), status=refusal.status, data={"code": refusal.code})
        error.retry_after, error.headers = refusal.retry_after, refusal.headers
        return error


def invalid_params(message: str) -> RpcError:
    return RpcError(INVALID_PARAMS, message)


def unknown_method(method: str, status: int = 200) -> RpcError:
    return RpcError(METHOD_NOT_FOUND, f"There is no method {quote(method)}.", status=status)


async def message_of(request: web.Request) -> RpcMessage:
    return parse_body(await body_of(request), RpcMessage, "one JSON-RPC 2.0 message")


@contextmanager
def answering(message: RpcMessage) -> Iterator[None]:
    """Give each refusal the id of the request."""
    try:
        yield
    except Refusal as refusal:
        error = RpcError.of(refusal)
        error.request_id = message.id
        raise error from None


def error_response(refusal: Refusal) -> web.Response:
    error = RpcError.of(refusal)
    return json_response(RpcFailure("2.0", error.request_id, error.fault), error.status)


def result_response(request_id: RequestId | None, result: Any) -> web.Response:
    return json_response(RpcResult("2.0", request_id, result))


def encode_result(request_id: RequestId | None, result: Any) -> bytes:
    return msgspec.json.encode(RpcResult("2.0", request_id, result))


def encode_failure(request_id: RequestId | None, refusal: Refusal) -> bytes:
    return msgspec.json.encode(RpcFailure("2.0", request_id, RpcError.of(refusal).fault))

"""A2A's messages and errors as JSON. Their types are those of `a2a-sdk`."""

from typing import Any, TypeVar

from a2a.utils.errors import (
    JSON_RPC_ERROR_CODE_MAP,
    A2AError,
    InvalidParamsError,
    TaskNotFoundError,
    UnsupportedOperationError,
)
from google.protobuf import json_format
from google.protobuf.message import Message

from runwire.errors import Refusal
from runwire.sanitize import one_line
from runwire_edge.api.http.jsonrpc import Json, RpcError, invalid_params

Proto = TypeVar("Proto", bound=Message)

# Each level of JSON takes two in protobuf, and --max-depth is at most 200.
_DEPTH = 420
_ERROR_OF_STATUS: dict[int, type[A2AError]] = {
    400: InvalidParamsError,
    404: TaskNotFoundError,
    409: UnsupportedOperationError,
}


def parse(params: Json | None, kind: type[Proto], *, strict: bool = False) -> Proto:
    """As A2A asks, an unknown field is skipped. `strict` is for filters, where that would hurt."""
    try:
        return json_format.ParseDict(params or {}, kind(), ignore_unknown_fields=not strict)
    except (json_format.ParseError, ValueError, TypeError, OverflowError) as error:
        raise invalid_params(
            f"`params` is no {kind.__name__}: {one_line(str(error), 300)}"
        ) from None


def filled(message: Proto, value: Any) -> Proto:
    """Put any JSON into a `Value` or a `Struct`."""
    return json_format.ParseDict(value, message, max_recursion_depth=_DEPTH)


def as_json(message: Message) -> Json:
    return json_format.MessageToDict(message)


def error(kind: type[A2AError], message: str) -> RpcError:
    return RpcError(JSON_RPC_ERROR_CODE_MAP[kind], message)


def translated(refusal: Refusal) -> Refusal:
    """A2A's own error, if it has one for this refusal."""
    kind = None if isinstance(refusal, RpcError) else _ERROR_OF_STATUS.get(refusal.status)
    return error(kind, str(refusal)) if kind else refusal

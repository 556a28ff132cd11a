"""JSON responses, and Runwire's own format of errors."""

from typing import Any

import msgspec
from aiohttp import web

from runwire.errors import Refusal


class JsonBody(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Problem(JsonBody, frozen=True, kw_only=True):
    code: str
    message: str


class ErrorBody(JsonBody, frozen=True, kw_only=True):
    error: Problem


def json_response(body: msgspec.Struct | dict[str, Any], status: int = 200) -> web.Response:
    data = msgspec.json.encode(body)
    headers = {"Cache-Control": "no-store"}
    return web.Response(body=data, status=status, content_type="application/json", headers=headers)


def error_response(refusal: Refusal) -> web.Response:
    problem = Problem(code=refusal.code, message=str(refusal))
    return json_response(ErrorBody(error=problem), refusal.status)

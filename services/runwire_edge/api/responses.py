"""JSON responses, and the middleware that turns every failure into one JSON error format."""

import logging
import re
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from runwire.errors import Refusal, quote

log = logging.getLogger("runwire.edge")


_LANGGRAPH_PATHS = re.compile(r"/(threads|runs|assistants|store|ok|info|mcp|a2a|ui)(/|$)")
_SCHEMA_VIOLATIONS = ("invalid_input", "invalid_json", "invalid_option", "invalid_cursor")


class JsonBody(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class Problem(JsonBody, frozen=True, kw_only=True):
    code: str
    message: str


class ErrorBody(JsonBody, frozen=True, kw_only=True):
    error: Problem


def json_response(body: JsonBody | dict[str, Any], status: int = 200) -> web.Response:
    data = msgspec.json.encode(body)
    headers = {"Cache-Control": "no-store"}
    return web.Response(body=data, status=status, content_type="application/json", headers=headers)


@web.middleware
async def json_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    headers = {}
    try:
        return await handler(request)
    except Refusal as error:
        refusal = error
    except web.HTTPRequestEntityTooLarge:
        limit = request.client_max_size
        message = f"The body is above {limit} bytes (--max-body). Send only the new messages."
        refusal = Refusal(413, "too_large", message)
    except web.HTTPMethodNotAllowed as error:
        headers["Allow"] = allowed = ", ".join(sorted(error.allowed_methods))
        refusal = Refusal(405, "method_not_allowed", f"This route takes {allowed}.")
    except web.HTTPNotFound:
        message = f"There is no route {quote(request.path)}. Post runs to /agents/{{agent}}/runs."
        if _LANGGRAPH_PATHS.match(request.path):
            message = (
                f"This edge does not serve {request.method} {quote(request.path)}. The LangGraph "
                "API needs --langgraph-api, and docs/reference/langgraph-api.md lists its routes."
            )
        refusal = Refusal(404, "unknown_route", message)
    except web.RequestPayloadError:
        refusal = Refusal(400, "invalid_body", "The body does not match its `Content-Encoding`.")
    except ConnectionError:
        refusal = Refusal(400, "invalid_body", "The connection closed before the body ended.")
    except Exception:
        log.exception("Failed to answer %s %s", request.method, quote(request.path))
        refusal = Refusal(500, "internal", "The edge failed. Its log has the details.")
    if refusal.status in (429, 503):
        headers["Retry-After"] = str(refusal.retry_after)
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    body = ErrorBody(error=Problem(code=refusal.code, message=str(refusal)))
    response = json_response(body, refusal.status)
    if _LANGGRAPH_PATHS.match(request.path):
        status = 422 if refusal.code in _SCHEMA_VIOLATIONS else refusal.status
        response = json_response({"detail": str(refusal)}, status)
    response.headers.update(headers | refusal.headers)
    return response

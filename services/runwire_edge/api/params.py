"""Reads a request's path ids, options and body.

An option is declared once, and both parses its value and describes itself for OpenAPI.
"""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from aiohttp import web

from runwire.agui.input import check_id, count_exceeds
from runwire.errors import Refusal, quote
from runwire_edge.access.caller import Caller
from runwire_edge.access.project_auth import ThreadAction, as_uuid
from runwire_edge.edge import Edge
from runwire_edge.runs.thread_access import ThreadAccess, open_thread

EDGE = web.AppKey("edge", Edge)
CALLER = web.RequestKey("caller", Caller)

REQUEST_ID = web.RequestKey("request_id", str)
"""Set for a graph's own request."""
_BODY_TIMEOUT = 120

Value = TypeVar("Value", bound=str)


@dataclass(frozen=True)
class Choice(Generic[Value]):
    """A query option with a fixed set of values. The first is the default."""

    name: str
    values: tuple[Value, ...]

    def read(self, request: web.Request, default: Value | None = None) -> Value:
        first = default or self.values[0]
        given = request.query.get(self.name, first)
        for value in self.values:
            if given.lower() == value:
                return value
        listed = ", ".join(dict.fromkeys((first, *self.values)))
        raise _invalid_option(self.name, given, f"one of: {listed}")

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "in": "query", "schema": {"type": "string", "enum": self.values}}


@dataclass(frozen=True)
class Count:
    """A query option that is a positive whole number."""

    name: str
    largest: int
    opaque: bool = False
    """Clients get it as a string, and only pass it back."""

    def read(self, request: web.Request) -> int | None:
        given = request.query.get(self.name)
        if given is None:
            return None
        is_number = given.isascii() and given.isdigit() and len(given) < 20
        if not (is_number and 0 < int(given) <= self.largest):
            raise _invalid_option(self.name, given, f"a whole number from 1 to {self.largest}")
        return int(given)

    def describe(self) -> dict[str, Any]:
        number = {"type": "integer", "minimum": 1, "maximum": self.largest}
        schema = {"type": "string"} if self.opaque else number
        return {"name": self.name, "in": "query", "schema": schema}


@dataclass(frozen=True)
class Text:
    """A query option that is any text."""

    name: str
    longest: int

    def read(self, request: web.Request) -> str:
        given = request.query.get(self.name, "").encode(errors="replace").decode()
        if len(given) > self.longest:
            raise _invalid_option(self.name, given, f"at most {self.longest} characters")
        return given

    def describe(self) -> dict[str, Any]:
        schema = {"type": "string", "maxLength": self.longest}
        return {"name": self.name, "in": "query", "schema": schema}


@dataclass(frozen=True)
class Header:
    name: str

    def read(self, request: web.Request) -> str:
        return request.headers.get(self.name, "")

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "in": "header", "schema": {"type": "string"}}


Option = Choice[Any] | Count | Text | Header


def _invalid_option(name: str, given: str, allowed: str) -> Refusal:
    return Refusal(400, "invalid_option", f"`{name}` cannot be {quote(given)}. Use {allowed}.")


def path_id(request: web.Request, name: str) -> str:
    return checked_id(request, name, request.match_info[name].encode(errors="replace").decode())


def checked_id(request: web.Request, field: str, value: str) -> str:
    return check_id(field, value, request.app[EDGE].settings.max_id_length)


async def body_of(request: web.Request) -> bytes:
    if (request.content_length or 0) > request.client_max_size:
        raise web.HTTPRequestEntityTooLarge(request.client_max_size, request.content_length or 0)
    try:
        async with asyncio.timeout(_BODY_TIMEOUT):
            body = await request.read()
    except TimeoutError:
        message = f"The body did not arrive within {_BODY_TIMEOUT} s."
        raise Refusal(408, "invalid_body", message) from None
    if count_exceeds(body, most := request.app[EDGE].settings.max_values):
        message = (
            f"The body has more than {most} JSON values (--max-values). Send only what is new."
        )
        raise Refusal(413, "too_large", message)
    return body


def thread_of(
    request: web.Request,
    action: ThreadAction,
    agent: str | None = None,
    thread_id: str | None = None,
    details: dict[str, Any] | None = None,
) -> AbstractAsyncContextManager[ThreadAccess]:
    """Open a thread for one action of the request's caller. The ids default to the path's."""
    ids = agent or path_id(request, "agent"), thread_id or path_id(request, "thread")
    if details is None:
        details = {"metadata": {}, "action": "interrupt"} if action == "update" else {}
        if "run" in request.match_info:
            details["run_id"] = as_uuid(path_id(request, "run"))
    return open_thread(request.app[EDGE], request[CALLER], *ids, action, details)

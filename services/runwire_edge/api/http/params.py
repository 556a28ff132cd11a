"""Reads a request's path ids, options and body.

An option is declared once, and both parses its value and describes itself for OpenAPI.
"""

import asyncio
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from aiohttp import web

from runwire.agui.input import check_id, count_exceeds, parse_body
from runwire.errors import Refusal, quote
from runwire_edge.access.caller import Caller
from runwire_edge.access.client_keys import forwarded_headers
from runwire_edge.edge import Edge
from runwire_edge.fanout.viewer import Viewer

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
        text = request.query.get(self.name, first)
        for value in self.values:
            if text.lower() == value:
                return value
        listed = ", ".join(dict.fromkeys((first, *self.values)))
        raise _invalid_option(self.name, text, f"one of: {listed}")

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
        text = request.query.get(self.name)
        if text is None:
            return None
        is_number = text.isascii() and text.isdigit() and len(text) < 20
        if not (is_number and 0 < int(text) <= self.largest):
            raise _invalid_option(self.name, text, f"a whole number from 1 to {self.largest}")
        return int(text)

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
        text = request.query.get(self.name, "").encode(errors="replace").decode()
        if len(text) > self.longest:
            raise _invalid_option(self.name, text, f"at most {self.longest} characters")
        return text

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


@dataclass(frozen=True)
class Flag:
    """A query option that is on if it is `true` or `1`."""

    name: str

    def read(self, request: web.Request) -> bool:
        return request.query.get(self.name, "").lower() in ("1", "true")

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "in": "query", "schema": {"type": "boolean"}}


@dataclass(frozen=True)
class Several:
    """A query option that is repeated, has commas, or is one JSON array."""

    name: str

    def read(self, request: web.Request) -> list[str]:
        values = [value for value in request.query.getall(self.name, []) if value]
        if len(values) == 1 and values[0].startswith("["):
            array = values[0].encode(errors="replace")
            return parse_body(array, list[str], f"a list for `{self.name}`")
        return [part for value in values for part in value.split(",")]

    def describe(self) -> dict[str, Any]:
        schema = {"type": "array", "items": {"type": "string"}}
        return {"name": self.name, "in": "query", "schema": schema}


@dataclass(frozen=True)
class Repeated:
    """A query option that can be given many times. Each value is any text."""

    name: str

    def read(self, request: web.Request) -> list[str]:
        return [
            text.encode(errors="replace").decode() for text in request.query.getall(self.name, [])
        ]

    def describe(self) -> dict[str, Any]:
        return Several(self.name).describe()


@dataclass(frozen=True)
class Prefixed:
    """Any number of query options whose names start with `name`, which ends with a dot."""

    name: str

    def read(self, request: web.Request) -> list[tuple[str, str]]:
        """The rest of each option's name, and its value."""
        pairs = (
            [text.encode(errors="replace").decode() for text in pair]
            for pair in request.query.items()
        )
        return [
            (name.removeprefix(self.name), text)
            for name, text in pairs
            if name.startswith(self.name)
        ]

    def describe(self) -> dict[str, Any]:
        return {"name": f"{self.name}KEY", "in": "query", "schema": {"type": "string"}}


Option = Choice[Any] | Count | Text | Header | Flag | Several | Repeated | Prefixed


def _invalid_option(name: str, text: str, allowed: str) -> Refusal:
    return Refusal(400, "invalid_option", f"`{name}` cannot be {quote(text)}. Use {allowed}.")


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


def headers_for_graph(request: web.Request) -> dict[str, str]:
    return forwarded_headers(request.headers, request.app[EDGE].project.http.configurable_headers)


def viewer_of(request: web.Request, agent: str) -> AbstractContextManager[Viewer]:
    return request.app[EDGE].viewers.open(request, request[CALLER], agent)

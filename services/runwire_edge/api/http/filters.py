"""Refuses a filter that a route does not have, so that a misspelt one never selects everything."""

from collections.abc import Iterable
from typing import Any

import msgspec
from aiohttp import web

from runwire.agui.input import parse_body
from runwire.errors import Refusal, quote
from runwire_edge.api.http.params import Header, body_of
from runwire_edge.api.http.route_table import Route


async def known_filters(route: Route, request: web.Request) -> web.StreamResponse:
    """Check a request's filters, and then answer it with the route's handler."""
    options = [option.name for option in route.options if not isinstance(option, Header)]
    in_query = (name for name in request.query if name != "token")
    _refuse_unknown(in_query, [*options, *_names_in(route.query)], "option")
    if route.body:
        body = parse_body((await body_of(request)).strip() or b"{}", dict[str, Any], "an object")
        in_body = (name for name, value in body.items() if value is not None)
        _refuse_unknown(in_body, _names_in(route.body), "field")
    return await route.handler(request)


def _names_in(struct: type | None) -> list[str]:
    return [field.encode_name for field in msgspec.structs.fields(struct)] if struct else []


def _refuse_unknown(sent: Iterable[str], known: list[str], kind: str) -> None:
    """A known name that ends with a dot stands for all names that start with it."""
    prefixes = tuple(name for name in known if name.endswith("."))
    for name in sent:
        if name not in known and not name.startswith(prefixes):
            listed = ", ".join(f"{n}KEY" if n in prefixes else n for n in known) or "none"
            message = f"This route has no {kind} {quote(name)}. Its {kind}s are: {listed}."
            raise Refusal(400, "unknown_filter", message)

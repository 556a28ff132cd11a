"""Declares routes: who may use each, and what the OpenAPI document says of it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.params import Option

EVENT_STREAM = "text/event-stream"

RouteHandler = TypeVar("RouteHandler", bound=Handler)


class Open(Enum):
    """A route that touches no thread, assistant, cron or item needs no permission."""

    TO_ANYONE = auto()
    """It needs no token either."""
    TO_ANY_CALLER = auto()


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    is_public: bool
    permissions: frozenset[Permission]
    """All that its handler may ask for. `Authorizer.authorize` refuses any other."""
    summary: str
    responses: Mapping[int, tuple[Any, ...]]
    """By status, what the body can be: the type of a JSON value, or a media type as a string."""
    options: tuple[Option, ...]
    query: type | None
    """A struct whose fields are further options."""
    body: Any
    aliases: tuple[str, ...]
    """Further paths that work, and are not documented."""
    filters: bool
    """Its options and its body narrow down what it lists or acts on. See `filters.py`."""

    @property
    def only_reads(self) -> bool:
        reading = ("read", "search", "get", "list_namespaces")
        return all(permission.action in reading for permission in self.permissions)

    def add_to(self, router: web.UrlDispatcher, handler: Handler) -> Iterator[web.AbstractRoute]:
        methods = [self.method]
        if self.method == "GET" and EVENT_STREAM not in self.responses.get(200, ()):
            methods.append("HEAD")
        for path in (self.path, *self.aliases):
            # aiohttp's default pattern would refuse an id with a brace in it.
            resource = router.add_resource(re.sub(r"{(\w+)}", r"{\1:[^/]+}", path))
            yield from (resource.add_route(method, handler) for method in methods)


class RouteTable(list[Route]):
    def add(
        self,
        route: str,
        needs: Open | Permission | tuple[Permission, ...],
        summary: str,
        responses: Mapping[int, Any],
        *options: Option,
        query: type | None = None,
        body: Any = None,
        aliases: tuple[str, ...] = (),
        filters: bool = False,
    ) -> Callable[[RouteHandler], RouteHandler]:
        """Decorate a handler. `route` is a method and a path, such as `GET /agents`."""
        method, path = route.split()
        listed = needs if isinstance(needs, tuple) else (needs,)
        declared = frozenset(need for need in listed if isinstance(need, Permission))
        if not (declared or isinstance(needs, Open)):
            raise TypeError(f"The route {route} must declare its permissions, or that it is open.")
        bodies = {s: kind if isinstance(kind, tuple) else (kind,) for s, kind in responses.items()}

        def register(handler: RouteHandler) -> RouteHandler:
            about = summary, bodies, options, query, body, aliases, filters
            self.append(Route(method, path, handler, needs is Open.TO_ANYONE, declared, *about))
            return handler

        return register


ROUTES = web.AppKey("routes", dict[web.AbstractRoute, Route])


def route_of(request: web.Request) -> Route | None:
    """None if no route of Runwire matches the request."""
    return request.app[ROUTES].get(request.match_info.route)

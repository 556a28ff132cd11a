"""Declares routes, together with what the OpenAPI document says of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire_edge.api.params import Option

EVENT_STREAM = "text/event-stream"

RouteHandler = TypeVar("RouteHandler", bound=Handler)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    summary: str
    answers: Mapping[int, tuple[Any, ...]]
    """By status, what the body can be: the type of a JSON value, or a media type as a string."""
    options: tuple[Option, ...]
    body: type | None
    aliases: tuple[str, ...]
    """Further paths that work, and are not documented."""

    def definitions(self) -> list[web.RouteDef]:
        # aiohttp's default pattern would refuse an id with a brace in it.
        paths = [path.replace("}", ":[^/]+}") for path in (self.path, *self.aliases)]
        if self.method != "GET":
            return [web.route(self.method, path, self.handler) for path in paths]
        streams = EVENT_STREAM in self.answers.get(200, ())
        return [web.get(path, self.handler, allow_head=not streams) for path in paths]


class RouteTable(list[Route]):
    def add(
        self,
        route: str,
        summary: str,
        answers: Mapping[int, Any],
        *options: Option,
        body: type | None = None,
        aliases: tuple[str, ...] = (),
    ) -> Callable[[RouteHandler], RouteHandler]:
        """Decorate a handler. `route` is a method and a path, such as `GET /agents`."""
        method, path = route.split()
        bodies = {s: kind if isinstance(kind, tuple) else (kind,) for s, kind in answers.items()}

        def register(handler: RouteHandler) -> RouteHandler:
            self.append(Route(method, path, handler, summary, bodies, options, body, aliases))
            return handler

        return register

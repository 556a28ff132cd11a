"""What an API tells the edge about itself. `app.py` lists the APIs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from aiohttp import web

from runwire.errors import Refusal
from runwire.project.config import HttpSection
from runwire.settings import EdgeSettings
from runwire_edge.api.http.responses import ErrorBody, error_response
from runwire_edge.api.http.route_table import Route


@dataclass(frozen=True)
class Api:
    routes: Callable[[EdgeSettings, HttpSection], Sequence[Route]]
    """Gives the routes that an edge serves, by its settings and its project's `http` section.

    It must leave out those that the project turns off, as `disabling.py` does.
    """
    prefixes: Collection[str] = ()
    """The first segments of its paths. Any error under one of them has this API's format."""
    error_response: Callable[[Refusal], web.Response] = error_response
    error_body: type = ErrorBody
    no_route_advice: str = "Post runs to /agents/{agent}/runs."
    """What a client is told of a path under those prefixes that the edge does not serve."""
    is_replaceable: bool = False
    """A project's `http.app` may take the place of its routes."""
    is_documented: bool = True
    """Its routes are in the OpenAPI document."""


APIS = web.AppKey("apis", Sequence[Api])


def api_of(request: web.Request) -> Api:
    """The API whose prefix a request has, or else the first."""
    apis, prefix = request.app[APIS], request.path.lstrip("/").partition("/")[0]
    return next((api for api in apis if prefix in api.prefixes), apis[0])

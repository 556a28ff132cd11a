"""Finds the handlers of a project's `langgraph_sdk.Auth`.

This is the only code that reads the private fields of `Auth`, which has no others.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from runwire.errors import SetupError

Handler = Callable[..., Awaitable[Any]]


class Handlers:
    def __init__(self, auth: Any) -> None:
        self.authenticate: Any = getattr(auth, "_authenticate_handler", None)
        if self.authenticate is None:
            raise SetupError(
                "`auth.path` must name an `Auth` that has an @auth.authenticate handler."
            )
        self._auth = auth

    def guards(self, resource: str) -> bool:
        """Whether a handler names this resource."""
        return any(named == resource for named, _ in self._auth._handlers)

    def of_resource(self, resource: str, action: str) -> Handler | None:
        """The most specific of the handlers that name this resource."""
        return self._first_of((resource, action), (resource, "*"))

    def most_specific(self, resource: str, action: str) -> Handler | None:
        return (
            self.of_resource(resource, action)
            or self._first_of(("*", action), ("*", "*"))
            or next(reversed(self._auth._global_handlers), None)
        )

    def _first_of(self, *places: tuple[str, str]) -> Handler | None:
        handlers = self._auth._handlers
        return next((handlers[place][-1] for place in places if place in handlers), None)


def context_for(user: Any, permissions: list[str], resource: Any, action: Any) -> Any:
    """The `ctx` that a handler gets."""
    from langgraph_sdk import Auth

    return Auth.types.AuthContext(permissions, user, resource, action)


def is_http_exception(error: Exception) -> bool:
    """Whether an error is an `HTTPException`, the SDK's or Starlette's."""
    status, detail = getattr(error, "status_code", None), getattr(error, "detail", None)
    return isinstance(status, int) and detail is not None

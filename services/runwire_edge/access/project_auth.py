"""Applies a project's `langgraph_sdk.Auth`, as the LangGraph server does."""

import asyncio
import copy
import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

import msgspec
from pydantic import BaseModel

from runwire.core.planning.approvals import APPROVE_SCOPE
from runwire.core.records import Identity
from runwire.errors import Refusal, SetupError, quote
from runwire.project.handlers import Handlers, context_for, is_http_exception
from runwire.project.user import AttributeDict, user_of
from runwire_edge.access.caller import Caller, unauthorized
from runwire_edge.access.metadata_filter import MetadataFilter
from runwire_edge.access.permissions import Permission

RequestParts = Mapping[str, Callable[[], Awaitable[Any]]]
"""For each parameter that `authenticate` may have, a function that gives its value."""

PARAMETERS = (
    "request",
    "body",
    "path",
    "method",
    "path_params",
    "query_params",
    "headers",
    "authorization",
    "scope",
    "scopes",
)
_SEARCHES = (Permission.SEARCH_THREADS, Permission.SEARCH_ASSISTANTS, Permission.SEARCH_CRONS)
_USER_FIELDS = ("identity", "permissions", "display_name", "is_authenticated")


class ProjectAuth:
    def __init__(self, auth: Any, admin_scope: str) -> None:
        self._handlers = Handlers(auth)
        self._admin_scope = admin_scope
        parameters = inspect.signature(self._handlers.authenticate).parameters.values()
        self._wanted = [p.name for p in parameters if p.name in PARAMETERS]
        for parameter in parameters:
            named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if named and parameter.name not in PARAMETERS and parameter.default is parameter.empty:
                raise SetupError(
                    f"The `authenticate` handler wants {quote(parameter.name)}. It can have:"
                    f" {', '.join(PARAMETERS)}."
                )

    async def authenticate(self, parts: RequestParts) -> Caller:
        handler = self._handlers.authenticate
        arguments = {name: await parts[name]() for name in self._wanted}
        with _refusing(401, "unauthorized"):
            if inspect.iscoroutinefunction(handler):
                returned = await handler(**arguments)
            else:
                returned = await asyncio.to_thread(handler, **arguments)
                returned = await returned if inspect.isawaitable(returned) else returned
        fields = _fields_of(returned)
        if fields.get("identity") in (None, "") or fields.get("is_authenticated") is False:
            raise unauthorized("The project's `authenticate` named no user.")
        scopes = [str(permission) for permission in fields.get("permissions") or ()]
        claims = storable({k: v for k, v in fields.items() if k not in ("identity", "permissions")})
        identity = Identity(sub=str(fields["identity"]), scopes=scopes, claims=claims)
        user = (
            AttributeDict(user_of(identity) | fields)
            if isinstance(returned, str | Mapping | tuple)
            else returned
        )
        admin, is_approver = self._admin_scope in scopes, APPROVE_SCOPE in scopes
        return Caller(identity, admin, project_user=user, is_approver=is_approver)

    def has_handler(self, permission: Permission) -> bool:
        return self._handlers.most_specific(permission.resource, permission.action) is not None

    async def authorize(
        self, caller: Caller, permission: Permission, value: dict[str, Any]
    ) -> MetadataFilter:
        """Ask the most specific handler, which may change `value`. With none, all is allowed."""
        assert caller.identity is not None
        resource, action = permission.resource, permission.action
        handler = self._handlers.most_specific(resource, action)
        context = context_for(caller.project_user, caller.identity.scopes, resource, action)
        searched = copy.deepcopy(value.get("metadata") or {}) if permission in _SEARCHES else {}
        with _refusing(403, "forbidden"):
            answer = await handler(ctx=context, value=value) if handler else None
        if answer is False:
            raise Refusal(
                403, "forbidden", f"The project does not allow you `{resource}.{action}`."
            )
        if answer is not None and answer is not True and not isinstance(answer, dict):
            raise TypeError(
                f"The handler of `{resource}.{action}` returned a {type(answer).__name__}."
            )
        conditions = storable(answer) if isinstance(answer, dict) else {}
        if permission in _SEARCHES and (stamps := _changed(searched, value.get("metadata") or {})):
            conditions = {"$and": [conditions, stamps]} if conditions else stamps
        return MetadataFilter(conditions)


def _changed(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """The conditions for what a handler has written into the metadata that a search wants."""
    changed = {key: value for key, value in after.items() if (key, value) not in before.items()}
    return {key: {"$eq": value} for key, value in storable(changed).items()}


def as_uuid(text: str) -> uuid.UUID | str:
    """Handlers expect a UUID. AG-UI's ids can be any text, and the others stay as they are."""
    with suppress(ValueError):
        if str(parsed := uuid.UUID(text)) == text:
            return parsed
    return text


def storable(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as JSON. One that has no JSON form, such as a client object, becomes null."""

    def other(value: Any) -> Any:
        return value.model_dump() if isinstance(value, BaseModel) else None

    return msgspec.json.decode(msgspec.json.encode(values, enc_hook=other), type=dict[str, Any])


def _fields_of(user: Any) -> dict[str, Any]:
    match user:
        case str():
            return {"identity": user}
        case Mapping():
            return dict(user)
        case (permissions, inner):
            return _fields_of(inner) | {"permissions": permissions}
    public = {k: v for k, v in getattr(user, "__dict__", {}).items() if not k.startswith("_")}
    properties = [
        name
        for name, member in inspect.getmembers(type(user))
        if isinstance(member, property) and not name.startswith(("_", "model_"))
    ]
    names = (*properties, *_USER_FIELDS)
    return public | {name: getattr(user, name) for name in names if hasattr(user, name)}


@contextmanager
def _refusing(status: int, code: str) -> Iterator[None]:
    """A handler refuses with an `HTTPException`, the SDK's or Starlette's, or with an assertion."""
    try:
        yield
    except AssertionError as error:
        raise Refusal(status, code, str(error) or "The project's auth refuses this.") from None
    except Exception as error:
        if not is_http_exception(error):
            raise RuntimeError("An auth handler of the project failed.") from error
        chosen, detail = attrgetter("status_code", "detail")(error)
        codes = {401: "unauthorized", 403: "forbidden"}
        refusal = Refusal(chosen, codes.get(chosen, "refused_by_project"), str(detail))
        refusal.headers = dict(getattr(error, "headers", None) or {})
        raise refusal from None

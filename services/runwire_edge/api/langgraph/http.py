"""Reading this API's requests, and writing its answers."""

import uuid
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web

from runwire.agui.input import invalid, parse_body
from runwire.errors import Refusal, quote
from runwire_edge.access.project_auth import ThreadAction, as_uuid
from runwire_edge.api.params import CALLER, EDGE, REQUEST_ID, body_of, path_id
from runwire_edge.runs.locate import locate_thread
from runwire_edge.runs.thread_access import ThreadAccess

Body = TypeVar("Body")
Json = dict[str, Any]
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]

# aiohttp's default pattern would refuse an id with a brace in it.
THREAD = "/threads/{thread_id:[^/]+}"
RUN = THREAD + "/runs/{run_id:[^/]+}"


async def read_body(request: web.Request, shape: type[Body]) -> Body:
    return parse_body(
        (await body_of(request)).strip() or b"{}", shape, "the body that the SDK sends"
    )


def flag(request: web.Request, name: str) -> bool:
    return request.query.get(name, "").lower() in ("1", "true")


def read_query(request: web.Request, shape: type[Body]) -> Body:
    try:
        return msgspec.convert(dict(request.query), shape, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"The query is wrong: {error}.") from None


def listed_option(request: web.Request, name: str) -> list[str]:
    """An option that is repeated, or that is one JSON array."""
    values = [value for value in request.query.getall(name, []) if value]
    if len(values) == 1 and values[0].startswith("["):
        return parse_body(values[0].encode(errors="replace"), list[str], f"a list for `{name}`")
    return values


def new_id(request: web.Request, salt: str = "") -> str:
    """A graph's own request gets the same ids when it is sent again."""
    given = request.get(REQUEST_ID)
    return str(uuid.uuid5(uuid.UUID(given), salt) if given else uuid.uuid4())


def thread_in_path(
    request: web.Request, action: ThreadAction, details: Json | None = None
) -> AbstractAsyncContextManager[ThreadAccess]:
    details = {} if details is None else details
    if "run_id" in request.match_info:
        details["run_id"] = as_uuid(path_id(request, "run_id"))
    return locate_thread(
        request.app[EDGE], request[CALLER], path_id(request, "thread_id"), action, details
    )


def answer(body: Any, headers: Mapping[str, str] | None = None) -> web.Response:
    """`bytes` are taken to be JSON already."""
    data = body if isinstance(body, bytes) else msgspec.json.encode(body)
    headers = {"Cache-Control": "no-store", **(headers or {})}
    return web.Response(body=data, content_type="application/json", headers=headers)


def page_answer(
    items: list[Json], offset: int, has_more: bool, select: list[str] | None
) -> web.Response:
    end = offset + len(items)
    headers = {"X-Pagination-Total": str(end + has_more)}
    headers |= {"X-Pagination-Next": str(end)} if has_more else {}
    if select and items and (unknown := set(select) - items[0].keys()):
        raise invalid(f"`select` cannot have {quote(min(unknown))}.")
    return answer(
        [{key: item[key] for key in select} for item in items] if select else items, headers
    )


def contains(held: Any, wanted: Any) -> bool:
    """Whether an object has all the keys and values of another, at any depth."""
    if isinstance(wanted, dict) and isinstance(held, dict):
        return all(key in held and contains(held[key], value) for key, value in wanted.items())
    return bool(held == wanted)


def unsupported(option: str, instead: str = "") -> Refusal:
    return invalid(f"Runwire does not support {option}. {instead}".strip())

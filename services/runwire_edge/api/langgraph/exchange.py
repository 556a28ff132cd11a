"""Reading this API's requests, and writing its answers."""

import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web
from msgspec import UNSET

from runwire.agui.input import invalid, parse_body
from runwire.errors import Refusal, quote
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import as_uuid
from runwire_edge.api.http.params import CALLER, EDGE, REQUEST_ID, body_of, path_id
from runwire_edge.threads.thread_access import ThreadAccess

Body = TypeVar("Body")
Json = dict[str, Any]
Selection = list[Json]
"""What a listing gives if `select` names only some fields."""
Limit = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Offset = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]

THREAD = "/threads/{thread_id}"
RUN = THREAD + "/runs/{run_id}"


async def read_body(request: web.Request, shape: type[Body]) -> Body:
    return parse_body(
        (await body_of(request)).strip() or b"{}", shape, "the body that the SDK sends"
    )


def read_query(request: web.Request, shape: type[Body]) -> Body:
    try:
        return msgspec.convert(dict(request.query), shape, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"The query is wrong: {error}.") from None


def new_id(request: web.Request, salt: str = "") -> str:
    """Make an id for a new thing. A graph's own request gets the same one when it is repeated."""
    request_id = request.get(REQUEST_ID)
    return str(uuid.uuid5(uuid.UUID(request_id), salt) if request_id else uuid.uuid4())


@asynccontextmanager
async def thread_by_id(
    request: web.Request,
    permission: Permission,
    value: Json | None = None,
    thread_id: str | None = None,
) -> AsyncIterator[ThreadAccess]:
    """Open the thread with this id, by default the path's, whichever agent it belongs to.

    `value` describes the action to the project's handlers, which may change it.
    """
    threads, value = request.app[EDGE].threads, {} if value is None else value
    # A run with no thread has a hidden one with its own id.
    in_path = "thread_id" if "thread_id" in request.match_info else "run_id"
    thread_id = thread_id or path_id(request, in_path)
    if "run_id" in request.match_info:
        value["run_id"] = as_uuid(path_id(request, "run_id"))
    grant = await threads.authorize(request[CALLER], permission, thread_id, value)
    async with threads.locate(grant, thread_id) as access:
        yield access


def answer(body: Any, headers: Mapping[str, str] | None = None) -> web.Response:
    """`bytes` are taken to be JSON already."""
    data = body if isinstance(body, bytes) else msgspec.json.encode(body)
    headers = {"Cache-Control": "no-store", **(headers or {})}
    return web.Response(body=data, content_type="application/json", headers=headers)


def page_answer(
    items: Sequence[msgspec.Struct], offset: int, has_more: bool, select: list[str] | None
) -> web.Response:
    """`select` names the only fields to give."""
    shown = [selected(item, select) for item in items]
    return answer(shown, page_headers(offset + len(items), has_more))


def page_headers(end: int, has_more: bool) -> dict[str, str]:
    headers = {"X-Pagination-Total": str(end + has_more)}
    return headers | {"X-Pagination-Next": str(end)} if has_more else headers


def selected(item: msgspec.Struct, select: list[str] | None) -> msgspec.Struct | Json:
    if not select:
        return item
    fields = getattr(item, "only_if_selected", dict)() | {
        name: value for name, value in msgspec.structs.asdict(item).items() if value is not UNSET
    }
    if unknown := set(select) - fields.keys():
        raise invalid(f"`select` cannot have {quote(min(unknown))}.")
    return {name: fields[name] for name in select}


def contains(value: Any, wanted: Any) -> bool:
    """Whether an object has all the keys and values of another, at any depth."""
    if isinstance(wanted, dict) and isinstance(value, dict):
        return all(key in value and contains(value[key], part) for key, part in wanted.items())
    return bool(value == wanted)


def unsupported(option: str, instead: str = "") -> Refusal:
    return invalid(f"Runwire does not support {option}. {instead}".strip())


@contextmanager
def unless_missing() -> Iterator[None]:
    """For a request about many threads, which skips those that the caller cannot see."""
    try:
        yield
    except Refusal as refusal:
        if refusal.status != 404:
            raise

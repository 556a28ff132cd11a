"""The routes that find, name, copy and rate threads. docs/reference/http.md describes them."""

import uuid
from contextlib import suppress
from typing import Annotated, Any, get_args

import msgspec
from aiohttp import web

from runwire.agui.input import invalid, parse_body
from runwire.core.run import RunStatus
from runwire.errors import Refusal
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import storable
from runwire_edge.api.agui.opening import RUN, THREAD, admin_grant, thread_of
from runwire_edge.api.agui.serializers import (
    CopyBody,
    Inbox,
    RunBody,
    ThreadEntry,
    ThreadPage,
    inbox,
    run_body,
    thread_entry,
    thread_page,
)
from runwire_edge.api.http.params import (
    CALLER,
    EDGE,
    Choice,
    Count,
    Prefixed,
    Text,
    body_of,
    checked_id,
    path_id,
)
from runwire_edge.api.http.responses import JsonBody, json_response
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.index.queries import Order, Query
from runwire_edge.index.terms import match_any_of, match_words
from runwire_edge.threads.annotating import patch_thread, rate_run
from runwire_edge.threads.copying import copy_thread
from runwire_edge.value_checks import check_values

routes = RouteTable()


LIMIT, DEFAULT_LIMIT = Count("limit", 200), 50
CURSOR = Count("cursor", 1 << 62, opaque=True)
_STATUS = Choice("status", ("", *get_args(RunStatus)))
_SORT = Choice[Order]("sort", ("created", "updated"))
_WORDS = Text("q", 500)
_USER = Text("user", 1024)
_METADATA = Prefixed("metadata.")
_MOST_FILTERS = 32


class ThreadPatch(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: Annotated[str, msgspec.Meta(max_length=500)] | None = None
    metadata: dict[str, Any] | None = None


class CopyRequest(JsonBody, frozen=True, kw_only=True, forbid_unknown_fields=True):
    thread_id: str | None = None
    """The id for the copy. With one, the request is safe to repeat."""


class FeedbackRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    score: float | bool | None = None
    comment: Annotated[str, msgspec.Meta(max_length=2000)] | None = None


@routes.add(
    "GET /agents/{agent}/threads",
    (Permission.SEARCH_THREADS, Permission.OPERATE),
    "Threads, newest first",
    {200: ThreadPage},
    *(LIMIT, CURSOR, _STATUS, _WORDS, _SORT, _USER, _METADATA),
    filters=True,
)
async def get_threads(request: web.Request) -> web.Response:
    edge, wanted = request.app[EDGE], _metadata_filters(request)
    depth = edge.settings.max_depth
    conditions = [match_any_of(key, _readings(key, text, depth)) for key, text in wanted]
    query = Query(
        agent=(await edge.agents.get(path_id(request, "agent"))).name,
        user=await _user_filter(request),
        status=_STATUS.read(request) or None,
        conditions=[*match_words(_WORDS.read(request)), *conditions],
        order=_SORT.read(request),
        cursor=CURSOR.read(request),
        limit=LIMIT.read(request) or DEFAULT_LIMIT,
    )
    grant = await edge.threads.authorize_search(request[CALLER], dict(wanted), query.limit)
    return json_response(thread_page(await edge.threads.search.page(grant, query), grant))


async def _user_filter(request: web.Request) -> str | None:
    if _USER.name not in request.query:
        return None
    await admin_grant(request)
    if not (user := _USER.read(request)):
        raise Refusal(400, "invalid_option", "`user` is empty. Leave it out to list all threads.")
    return user


def _metadata_filters(request: web.Request) -> list[tuple[str, str]]:
    filters = _METADATA.read(request)
    if len(filters) > _MOST_FILTERS or not all(key for key, _ in filters):
        message = f"Filter by metadata as `metadata.KEY=VALUE`, at most {_MOST_FILTERS} times."
        raise Refusal(400, "invalid_option", message)
    return filters


def _readings(key: str, text: str, depth: int) -> list[Any]:
    """The values that a query's text can mean. For example, `5` is a text and a number."""
    with suppress(msgspec.DecodeError, RecursionError):
        value = msgspec.json.decode(text)
        if isinstance(value, list | dict):
            check_values(_METADATA.name + key, value, depth)
        if not isinstance(value, str):
            return [text, value]
    return [text]


@routes.add(
    "GET /inbox",
    Permission.SEARCH_THREADS,
    "What waits for an answer, oldest first",
    {200: Inbox},
    LIMIT,
    CURSOR,
    filters=True,
)
async def get_inbox(request: web.Request) -> web.Response:
    limit = LIMIT.read(request) or DEFAULT_LIMIT
    query = Query(order="asked", cursor=CURSOR.read(request), limit=limit)
    threads = request.app[EDGE].threads
    grant = await threads.authorize_search(request[CALLER], {}, limit)
    return json_response(inbox(await threads.search.page(grant, query), grant))


@routes.add(
    f"PATCH {THREAD}",
    Permission.UPDATE_THREAD,
    "Rename a thread, or merge metadata",
    {200: ThreadEntry},
    body=ThreadPatch,
)
async def patch_named_thread(request: web.Request) -> web.Response:
    body = parse_body(await body_of(request), ThreadPatch, "a `title`, `metadata` or both")
    if body.title and body.title.isspace():
        raise invalid("`title` has only spaces. Give it a word.")
    value = {"metadata": body.metadata or {}}
    async with thread_of(request, Permission.UPDATE_THREAD, value) as access:
        thread = await patch_thread(access, body.title, storable(value["metadata"]))
    return json_response(thread_entry(thread))


@routes.add(
    f"POST {THREAD}/copy",
    (Permission.READ_THREAD, Permission.CREATE_THREAD),
    "Copy a thread",
    {201: CopyBody},
    body=CopyRequest,
)
async def post_copy(request: web.Request) -> web.Response:
    data = (await body_of(request)).strip() or b"{}"
    chosen = parse_body(data, CopyRequest, "nothing, or the copy's `threadId`").thread_id
    thread_id = str(uuid.uuid4()) if chosen is None else checked_id(request, "threadId", chosen)
    async with thread_of(request, Permission.READ_THREAD) as access:
        await copy_thread(request.app[EDGE].threads, access, thread_id)
    return json_response(CopyBody(thread_id=thread_id), 201)


@routes.add(
    f"PUT {RUN}/feedback",
    Permission.UPDATE_THREAD,
    "Give feedback on a run",
    {200: RunBody},
    body=FeedbackRequest,
)
async def put_feedback(request: web.Request) -> web.Response:
    body = parse_body(await body_of(request), FeedbackRequest, "a `score` and a `comment`")
    if body.score is None and body.comment is None:
        raise invalid("Send a `score`, a `comment` or both.")
    score = None if body.score is None else float(body.score)
    async with thread_of(request, Permission.UPDATE_THREAD, {"metadata": {}}) as access:
        run = await rate_run(access, path_id(request, "run"), score, body.comment)
    return json_response(run_body(path_id(request, "thread"), run))

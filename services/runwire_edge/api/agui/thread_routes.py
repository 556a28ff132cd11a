"""The routes that find, name, copy and rate threads. docs/reference/http.md describes them."""

import uuid
from contextlib import suppress
from typing import Annotated, Any, get_args

import msgspec
from aiohttp import web

from runwire.agui.input import invalid, parse_body
from runwire.core.run import RunStatus
from runwire.errors import Refusal
from runwire_edge.access.project_auth import as_uuid, storable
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
from runwire_edge.api.params import (
    CALLER,
    EDGE,
    Choice,
    Count,
    Text,
    body_of,
    checked_id,
    path_id,
    thread_of,
)
from runwire_edge.api.responses import JsonBody, json_response
from runwire_edge.api.route_table import RouteTable
from runwire_edge.index.queries import Order, Query
from runwire_edge.index.terms import match_any_of, match_words
from runwire_edge.runs.admission import check_values
from runwire_edge.runs.annotate import patch_thread, rate_run
from runwire_edge.runs.copy import copy_thread
from runwire_edge.runs.search import find_threads

routes = RouteTable()

THREAD = "/agents/{agent}/threads/{thread}"
RUN = THREAD + "/runs/{run}"

LIMIT, DEFAULT_LIMIT = Count("limit", 200), 50
CURSOR = Count("cursor", 1 << 62, opaque=True)
_STATUS = Choice("status", ("", *get_args(RunStatus)))
_SORT = Choice[Order]("sort", ("created", "updated"))
_WORDS = Text("q", 500)
_METADATA = "metadata."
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
    "Threads, newest first. `metadata.KEY=VALUE` filters too",
    {200: ThreadPage},
    *(LIMIT, CURSOR, _STATUS, _WORDS, _SORT),
)
async def get_threads(request: web.Request) -> web.Response:
    edge, wanted = request.app[EDGE], _metadata_filters(request)
    depth = edge.settings.max_depth
    conditions = [match_any_of(key, _readings(key, text, depth)) for key, text in wanted]
    query = Query(
        agent=(await edge.agent(path_id(request, "agent"))).name,
        status=_STATUS.read(request) or None,
        conditions=[*match_words(_WORDS.read(request)), *conditions],
        order=_SORT.read(request),
        cursor=CURSOR.read(request),
        limit=LIMIT.read(request) or DEFAULT_LIMIT,
    )
    return json_response(
        thread_page(await find_threads(edge, request[CALLER], query, dict(wanted)))
    )


def _metadata_filters(request: web.Request) -> list[tuple[str, str]]:
    texts = [[t.encode(errors="replace").decode() for t in pair] for pair in request.query.items()]
    found = [
        (name.removeprefix(_METADATA), text) for name, text in texts if name.startswith(_METADATA)
    ]
    if len(found) > _MOST_FILTERS or "metadata" in request.query or _METADATA in request.query:
        message = f"Filter by metadata as `metadata.KEY=VALUE`, at most {_MOST_FILTERS} times."
        raise Refusal(400, "invalid_option", message)
    return found


def _readings(key: str, text: str, depth: int) -> list[Any]:
    """A query has no types, so `5` finds both the text and the number."""
    with suppress(msgspec.DecodeError, RecursionError):
        value = msgspec.json.decode(text)
        if isinstance(value, list | dict):
            check_values(_METADATA + key, value, depth)
        if not isinstance(value, str):
            return [text, value]
    return [text]


@routes.add("GET /inbox", "What waits for an answer, oldest first", {200: Inbox}, LIMIT, CURSOR)
async def get_inbox(request: web.Request) -> web.Response:
    limit = LIMIT.read(request) or DEFAULT_LIMIT
    query = Query(order="asked", cursor=CURSOR.read(request), limit=limit)
    return json_response(inbox(await find_threads(request.app[EDGE], request[CALLER], query, {})))


@routes.add(
    f"PATCH {THREAD}", "Rename a thread, or merge metadata", {200: ThreadEntry}, body=ThreadPatch
)
async def patch_named_thread(request: web.Request) -> web.Response:
    given = parse_body(await body_of(request), ThreadPatch, "a `title`, `metadata` or both")
    details = {"metadata": given.metadata or {}}
    async with thread_of(request, "update", details=details) as access:
        thread = await patch_thread(access, given.title, storable(details["metadata"]))
    return json_response(thread_entry(thread))


@routes.add(f"POST {THREAD}/copy", "Copy a thread", {201: CopyBody}, body=CopyRequest)
async def post_copy(request: web.Request) -> web.Response:
    body = (await body_of(request)).strip() or b"{}"
    chosen = parse_body(body, CopyRequest, "nothing, or the copy's `threadId`").thread_id
    thread_id = str(uuid.uuid4()) if chosen is None else checked_id(request, "threadId", chosen)
    async with thread_of(request, "read") as access:
        await copy_thread(access, thread_id)
    return json_response(CopyBody(thread_id=thread_id), 201)


@routes.add(f"PUT {RUN}/feedback", "Give feedback on a run", {200: RunBody}, body=FeedbackRequest)
async def put_feedback(request: web.Request) -> web.Response:
    given = parse_body(await body_of(request), FeedbackRequest, "a `score` and a `comment`")
    if given.score is None and given.comment is None:
        raise invalid("Send a `score`, a `comment` or both.")
    score = None if given.score is None else float(given.score)
    details: dict[str, Any] = {"metadata": {}, "run_id": as_uuid(path_id(request, "run"))}
    async with thread_of(request, "update", details=details) as access:
        run = await rate_run(access, path_id(request, "run"), score, given.comment)
    return json_response(run_body(path_id(request, "thread"), run))

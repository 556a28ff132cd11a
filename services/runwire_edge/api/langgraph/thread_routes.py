"""The routes that create, find, change and delete threads."""

from typing import Any, Literal

import msgspec
from aiohttp import web

from runwire.core.requests import StateUpdate
from runwire.core.values import GraphValues
from runwire.errors import Refusal
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import storable
from runwire_edge.api.http.long_lists import list_answer
from runwire_edge.api.http.params import (
    CALLER,
    EDGE,
    REQUEST_ID,
    Header,
    Several,
    checked_id,
)
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.api.langgraph.answers import ApiThread, api_thread, api_ttl
from runwire_edge.api.langgraph.exchange import (
    THREAD,
    Json,
    Selection,
    answer,
    new_id,
    page_headers,
    read_body,
    selected,
    thread_by_id,
    unless_missing,
    unsupported,
)
from runwire_edge.api.langgraph.searching import Searching, ThreadSearchBody, with_extracts
from runwire_edge.api.langgraph.state_routes import StateWrite
from runwire_edge.api.langgraph.updating import update_state
from runwire_edge.threads.annotating import patch_thread
from runwire_edge.threads.copying import copy_thread
from runwire_edge.threads.reading import read_thread
from runwire_edge.threads.thread_access import (
    NewThread,
    ThreadAccess,
    hidden_by_filter,
    thread_exists,
)
from runwire_edge.threads.values import values_of_thread
from runwire_edge.value_checks import SentTtl, ttl_from

routes = RouteTable()

_PREFER = Header("Prefer")
_INCLUDE = Several("include")


class Superstep(msgspec.Struct, frozen=True):
    updates: list[StateWrite]


class ThreadWrite(msgspec.Struct, frozen=True):
    thread_id: str | None = None
    metadata: Json | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None
    supersteps: list[Superstep] | None = None
    ttl: SentTtl | float | None = None

    def __post_init__(self) -> None:
        if any(write.command for step in self.supersteps or () for write in step.updates):
            raise unsupported("`command` in `supersteps`", "Send `values`.")


class ThreadPrune(msgspec.Struct, frozen=True):
    thread_ids: list[str]
    strategy: Literal["delete", "keep_latest"] = "delete"


class Pruned(msgspec.Struct, frozen=True):
    pruned_count: int


async def _thread_answer(access: ThreadAccess, *, with_ttl: bool = False) -> web.Response:
    thread = await read_thread(access)
    body = api_thread(thread, await values_of_thread(access))
    if with_ttl and thread.expiry:
        body = msgspec.structs.replace(body, ttl=api_ttl(thread.expiry))
    return answer(body)


@routes.add(
    "POST /threads",
    (Permission.CREATE_THREAD, Permission.UPDATE_THREAD, Permission.READ_THREAD),
    "Create a thread",
    {200: ApiThread},
    body=ThreadWrite,
)
async def post_thread(request: web.Request) -> web.Response:
    edge, caller, body = request.app[EDGE], request[CALLER], await read_body(request, ThreadWrite)
    thread_id = checked_id(request, "thread_id", body.thread_id or new_id(request))
    if_exists = body.if_exists or ("raise" if body.thread_id else "do_nothing")
    threads = edge.threads
    metadata, ttl = body.metadata or {}, ttl_from(body.ttl)
    grant, new_thread = await threads.permit_new(caller, thread_id, metadata, if_exists, ttl)
    if body.supersteps:
        grant_to_update = await _permit_supersteps(request, thread_id, new_thread)
    is_random = not body.thread_id and REQUEST_ID not in request
    thread = await threads.create_unbound(grant, thread_id, new_thread, is_random=is_random)
    if thread is None:
        if if_exists == "raise":
            raise thread_exists(thread_id)
        return await _existing_thread_answer(request, thread_id)
    if not body.supersteps:
        return answer(api_thread(thread, GraphValues()))
    steps = [[write.as_node_update() for write in step.updates] for step in body.supersteps]
    async with threads.locate(grant_to_update, thread_id) as access:
        await update_state(request, access, StateUpdate(supersteps=steps))
    async with threads.locate(grant_to_update, thread_id) as access:
        return await _thread_answer(access)


async def _permit_supersteps(request: web.Request, thread_id: str, new_thread: NewThread) -> Grant:
    """They are an update. This is asked first, so that a refusal leaves no thread behind."""
    threads, value = request.app[EDGE].threads, {"metadata": dict[str, Any]()}
    grant = await threads.authorize(request[CALLER], Permission.UPDATE_THREAD, thread_id, value)
    if not grant.allows(new_thread.metadata):
        raise hidden_by_filter()
    return grant


async def _existing_thread_answer(request: web.Request, thread_id: str) -> web.Response:
    """Whoever may not read the thread learns only that its id is taken."""
    try:
        async with thread_by_id(request, Permission.READ_THREAD, thread_id=thread_id) as access:
            return await _thread_answer(access)
    except Refusal as refusal:
        if refusal.status in (403, 404):
            raise thread_exists(thread_id) from None
        raise


@routes.add(
    "POST /threads/search",
    Permission.SEARCH_THREADS,
    "Find threads",
    {200: (list[ApiThread], Selection)},
    body=ThreadSearchBody,
    filters=True,
)
async def search_threads(request: web.Request) -> web.StreamResponse:
    body = await read_body(request, ThreadSearchBody)
    searching, select = await Searching.of(request, body), body.select
    rows = await searching.rows(body.limit + 1, body.offset)
    shown = rows[: body.limit]
    with_values = bool(body.extract or not select or {"values", "interrupts"} & {*select})
    if body.extract:
        select = select and [*select, "extracted"]
    threads = (
        msgspec.json.encode(
            selected(with_extracts(thread, body.extract) if body.extract else thread, select)
        )
        async for thread in searching.threads(shown, with_values=with_values)
    )
    headers = page_headers(body.offset + len(shown), len(rows) > body.limit)
    return await list_answer(request, threads, headers)


@routes.add(
    "POST /threads/count",
    Permission.SEARCH_THREADS,
    "Count threads",
    {200: int},
    body=ThreadSearchBody,
    filters=True,
)
async def count_threads(request: web.Request) -> web.Response:
    body = await read_body(request, ThreadSearchBody)
    return answer(await (await Searching.of(request, body)).count())


@routes.add(
    "POST /threads/prune",
    Permission.DELETE_THREAD,
    "Delete several threads, or their older checkpoints",
    {200: Pruned},
    body=ThreadPrune,
)
async def prune_threads(request: web.Request) -> web.Response:
    body, count = await read_body(request, ThreadPrune), 0
    threads = request.app[EDGE].threads
    carry_out = threads.delete if body.strategy == "delete" else threads.prune
    for thread_id in [checked_id(request, "thread_ids", sent) for sent in body.thread_ids]:
        with unless_missing():
            async with thread_by_id(
                request, Permission.DELETE_THREAD, thread_id=thread_id
            ) as access:
                await carry_out(access)
            count += 1
    return answer(Pruned(count))


@routes.add(f"GET {THREAD}", Permission.READ_THREAD, "A thread", {200: ApiThread}, _INCLUDE)
async def get_thread(request: web.Request) -> web.Response:
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        return await _thread_answer(access, with_ttl="ttl" in _INCLUDE.read(request))


@routes.add(
    f"PATCH {THREAD}",
    (Permission.UPDATE_THREAD, Permission.DELETE_THREAD),
    "Merge keys into a thread's metadata, or set its time to live",
    {200: ApiThread, 204: ()},
    _PREFER,
    body=ThreadWrite,
)
async def patch_one_thread(request: web.Request) -> web.Response:
    body = await read_body(request, ThreadWrite)
    value, ttl = {"metadata": body.metadata or {}}, ttl_from(body.ttl)
    async with thread_by_id(request, Permission.UPDATE_THREAD, value) as access:
        if ttl:  # Otherwise whoever may only rename a thread could have it deleted.
            async with thread_by_id(request, Permission.DELETE_THREAD) as deletable:
                deletable.existing_thread()
        await patch_thread(access, None, storable(value["metadata"]), ttl)
        if "return=minimal" in _PREFER.read(request):
            return web.Response(status=204)
        return await _thread_answer(access)


@routes.add(f"DELETE {THREAD}", Permission.DELETE_THREAD, "Delete a thread", {204: ()})
async def delete_one_thread(request: web.Request) -> web.Response:
    async with thread_by_id(request, Permission.DELETE_THREAD) as access:
        await request.app[EDGE].threads.delete(access)
    return web.Response(status=204)


@routes.add(
    f"POST {THREAD}/copy",
    (Permission.READ_THREAD, Permission.CREATE_THREAD),
    "Copy a thread",
    {200: ApiThread},
)
async def post_copy(request: web.Request) -> web.Response:
    copy_id = new_id(request)
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        await copy_thread(request.app[EDGE].threads, access, copy_id)
    async with thread_by_id(request, Permission.READ_THREAD, thread_id=copy_id) as copied:
        return await _thread_answer(copied)

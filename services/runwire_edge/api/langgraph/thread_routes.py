"""The routes of threads and their state."""

import asyncio
import re
from contextlib import suppress
from typing import Any, Literal

import msgspec
from aiohttp import web

from runwire.core.graph_request import StateUpdate
from runwire.errors import Refusal, quote
from runwire_edge.access.project_auth import storable
from runwire_edge.api.langgraph.http import (
    THREAD,
    Json,
    Limit,
    Offset,
    answer,
    contains,
    flag,
    new_id,
    page_answer,
    read_body,
    read_query,
    thread_in_path,
    unsupported,
)
from runwire_edge.api.langgraph.serializers import (
    THREAD_STATUSES,
    ThreadStatus,
    empty_state,
    thread_json,
)
from runwire_edge.api.params import CALLER, EDGE, checked_id
from runwire_edge.index.queries import Search
from runwire_edge.index.rows import ThreadRow
from runwire_edge.index.terms import match_contained
from runwire_edge.runs.admission import check_values
from runwire_edge.runs.annotate import patch_thread
from runwire_edge.runs.copy import copy_thread
from runwire_edge.runs.delete import delete
from runwire_edge.runs.graph_input import CheckpointBody
from runwire_edge.runs.graph_runs import update_state
from runwire_edge.runs.graph_state import StateParts, read_history, read_parts, read_state
from runwire_edge.runs.locate import create_thread, locate_thread
from runwire_edge.runs.lookup import read_thread
from runwire_edge.runs.search import limited_to
from runwire_edge.runs.thread_access import ThreadAccess

routes = web.RouteTableDef()

_COLUMNS: dict[str, Any] = {
    "thread_id": "thread_id",
    "status": "api_status",
    "created_at": "created",
}
_STATES_AT_ONCE = 8
# A filter on values needs each thread's state from a worker.
_MOST_SCANNED = 1000


class _Update(msgspec.Struct, frozen=True):
    values: Any = None
    as_node: str | None = None
    command: Any = None
    checkpoint: CheckpointBody | None = None
    checkpoint_id: str | None = None


class _Superstep(msgspec.Struct, frozen=True):
    updates: list[_Update]


class _ThreadWrite(msgspec.Struct, frozen=True):
    thread_id: str | None = None
    metadata: Json | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None
    supersteps: list[_Superstep] | None = None
    ttl: Any = None

    def __post_init__(self) -> None:
        if self.ttl:
            raise unsupported("`ttl`", "An edge's --thread-ttl applies to all threads.")
        if any(one.command for step in self.supersteps or () for one in step.updates):
            raise unsupported("`command` in `supersteps`", "Send `values`.")


class _Search(msgspec.Struct, frozen=True):
    metadata: Json | None = None
    values: Json | None = None
    ids: list[str] | None = None
    status: ThreadStatus | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: (
        Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] | None
    ) = None
    sort_order: Literal["asc", "desc"] | None = None
    select: list[str] | None = None
    extract: dict[str, str] | None = None


class _Prune(msgspec.Struct, frozen=True):
    thread_ids: list[str]
    strategy: Literal["delete", "keep_latest"] = "delete"


class _History(msgspec.Struct, frozen=True):
    limit: Limit = 1
    before: Json | str | None = None
    metadata: Json | None = None
    checkpoint: CheckpointBody | None = None


class _StateAt(msgspec.Struct, frozen=True):
    checkpoint: CheckpointBody | None = None
    subgraphs: bool | None = None


async def _thread_answer(access: ThreadAccess) -> web.Response:
    thread = await read_thread(access)
    return answer(thread_json(thread, await read_parts(access.edge, access.caller, thread)))


@routes.post("/threads")
async def post_thread(request: web.Request) -> web.Response:
    edge, caller, body = request.app[EDGE], request[CALLER], await read_body(request, _ThreadWrite)
    thread_id = (
        checked_id(request, "thread_id", body.thread_id) if body.thread_id else new_id(request)
    )
    if_exists = body.if_exists or ("raise" if body.thread_id else "do_nothing")
    is_new = await create_thread(edge, caller, thread_id, body.metadata or {}, if_exists)
    if not is_new and if_exists == "raise":
        raise Refusal(409, "thread_exists", f"The thread {quote(thread_id)} exists already.")
    if is_new and body.supersteps:
        steps = [
            [StateUpdate(values=u.values, as_node=u.as_node) for u in s.updates]
            for s in body.supersteps
        ]
        async with locate_thread(edge, caller, thread_id, "update", {"metadata": {}}) as access:
            await update_state(access, steps, {}, request.content.total_bytes)
    async with locate_thread(edge, caller, thread_id, "read") as access:
        thread = access.existing_thread()
        return answer(thread_json(thread, await read_parts(edge, access.caller, thread)))


async def _search_of(request: web.Request, body: _Search) -> Search:
    check_values("metadata", body.metadata, request.app[EDGE].settings.max_depth)
    conditions = [match_contained(key, value) for key, value in (body.metadata or {}).items()]
    search = Search(
        statuses=THREAD_STATUSES[body.status] if body.status else (),
        thread_ids=body.ids or None,
        conditions=conditions,
        column=_COLUMNS.get(body.sort_by or "", "changed"),
        descending=body.sort_order != "asc",
    )
    asked: Json = {
        "metadata": body.metadata or {},
        "values": body.values or {},
        "status": body.status,
    }
    asked |= {"ids": body.ids, "limit": body.limit, "offset": body.offset}
    return await limited_to(request.app[EDGE], request[CALLER], search, asked)


async def _found(
    request: web.Request, search: Search, limit: int, offset: int, *, states: bool
) -> list[Json]:
    edge, slots = request.app[EDGE], asyncio.Semaphore(_STATES_AT_ONCE)

    async def described(row: ThreadRow) -> Json | None:
        async with slots:
            async with edge.nats.guard():
                thread = await edge.threads.get(row.agent, row.thread_id).refresh()
            if not thread.runs or thread.incarnation != row.incarnation:
                return None
            parts = await read_parts(edge, request[CALLER], thread) if states else StateParts()
            return thread_json(thread, parts)

    rows = await edge.index.ask(lambda database: search.rows(database, limit, offset))
    return [one for one in await asyncio.gather(*map(described, rows)) if one]


async def _with_values(request: web.Request, search: Search, wanted: Json) -> list[Json]:
    if await request.app[EDGE].index.ask(search.count) > _MOST_SCANNED:
        raise unsupported(
            f"`values` over more than {_MOST_SCANNED} threads", "Narrow it with `metadata`."
        )
    found = await _found(request, search, _MOST_SCANNED, 0, states=True)
    return [one for one in found if contains(msgspec.json.decode(one["values"]), wanted)]


@routes.post("/threads/search")
async def search_threads(request: web.Request) -> web.Response:
    body = await read_body(request, _Search)
    search = await _search_of(request, body)
    if body.values:
        found = (await _with_values(request, search, body.values))[body.offset :]
    else:
        states = body.extract or not body.select or {"values", "interrupts"} & {*body.select}
        found = await _found(request, search, body.limit + 1, body.offset, states=bool(states))
    shown, select = found[: body.limit], body.select
    if body.extract:
        select = select and [*select, "extracted"]
        for one in shown:
            plain = msgspec.json.decode(msgspec.json.encode(one))
            one["extracted"] = {name: _at(plain, path) for name, path in body.extract.items()}
    return page_answer(shown, body.offset, len(found) > body.limit, select)


def _at(value: Any, path: str) -> Any:
    """The value at a path such as `values.messages[-1].content`."""
    with suppress(LookupError, TypeError):
        for key, index in re.findall(r"([^.\[\]]+)|\[(-?\d{1,9})\]", path):
            value = value[key or int(index)]
        return value
    return None


@routes.post("/threads/count")
async def count_threads(request: web.Request) -> web.Response:
    body = await read_body(request, _Search)
    search = await _search_of(request, body)
    if body.values:
        return answer(len(await _with_values(request, search, body.values)))
    return answer(await request.app[EDGE].index.ask(search.count))


@routes.post("/threads/prune")
async def prune_threads(request: web.Request) -> web.Response:
    body, count = await read_body(request, _Prune), 0
    if body.strategy != "delete":
        raise unsupported(
            "the strategy `keep_latest`", "Checkpoints are kept as long as their thread."
        )
    for thread_id in body.thread_ids:
        try:
            checked_id(request, "thread_ids", thread_id)
            async with locate_thread(
                request.app[EDGE], request[CALLER], thread_id, "delete"
            ) as access:
                await delete(access)
            count += 1
        except Refusal as refusal:
            if refusal.status != 404:
                raise
    return answer({"pruned_count": count})


@routes.get(THREAD)
async def get_thread(request: web.Request) -> web.Response:
    async with thread_in_path(request, "read") as access:
        return await _thread_answer(access)


@routes.patch(THREAD)
async def patch_one_thread(request: web.Request) -> web.Response:
    details = {"metadata": (await read_body(request, _ThreadWrite)).metadata or {}}
    async with thread_in_path(request, "update", details) as access:
        await patch_thread(access, None, storable(details["metadata"]))
        if "return=minimal" in request.headers.get("Prefer", ""):
            return web.Response(status=204)
        return await _thread_answer(access)


@routes.delete(THREAD)
async def delete_one_thread(request: web.Request) -> web.Response:
    async with thread_in_path(request, "delete") as access:
        await delete(access)
    return web.Response(status=204)


@routes.post(THREAD + "/copy")
async def post_copy(request: web.Request) -> web.Response:
    edge, caller, thread_id = request.app[EDGE], request[CALLER], new_id(request)
    async with thread_in_path(request, "read") as access:
        await copy_thread(access, thread_id)
    async with locate_thread(edge, caller, thread_id, "read") as copied:
        return await _thread_answer(copied)


async def _state_answer(request: web.Request, checkpoint: Json, subgraphs: bool) -> web.Response:
    async with thread_in_path(request, "read") as access:
        thread = access.existing_thread()
        state = await read_state(
            access.edge, access.caller, thread, checkpoint, subgraphs=subgraphs
        )
        return answer(state or empty_state(thread))


@routes.get(THREAD + "/state")
@routes.get(THREAD + "/state/{checkpoint_id}")
async def get_state(request: web.Request) -> web.Response:
    checkpoint = CheckpointBody().named(request.match_info.get("checkpoint_id"))
    return await _state_answer(request, checkpoint, flag(request, "subgraphs"))


@routes.post(THREAD + "/state/checkpoint")
async def get_state_at(request: web.Request) -> web.Response:
    body = await read_body(request, _StateAt)
    subgraphs = bool(body.subgraphs) or flag(request, "subgraphs")
    return await _state_answer(request, (body.checkpoint or CheckpointBody()).named(), subgraphs)


@routes.post(THREAD + "/state")
async def post_state(request: web.Request) -> web.Response:
    body = await read_body(request, _Update)
    checkpoint = (body.checkpoint or CheckpointBody()).named(body.checkpoint_id)
    steps = [[StateUpdate(values=body.values, as_node=body.as_node)]]
    async with thread_in_path(request, "update", {"metadata": {}}) as access:
        made = await update_state(access, steps, checkpoint, request.content.total_bytes)
    return answer(
        {"checkpoint": made, "configurable": made, "checkpoint_id": made["checkpoint_id"]}
    )


@routes.get(THREAD + "/history")
@routes.post(THREAD + "/history")
async def get_history(request: web.Request) -> web.Response:
    body = (
        await read_body(request, _History)
        if request.method == "POST"
        else read_query(request, _History)
    )
    before: Any = body.before
    if isinstance(before, dict):
        place = before.get("configurable", before)
        before = place.get("checkpoint_id") if isinstance(place, dict) else None
    options = {"limit": body.limit, "metadata": body.metadata or {}}
    options |= {"before": before if isinstance(before, str) else None}
    async with thread_in_path(request, "read") as access:
        checkpoint = (body.checkpoint or CheckpointBody()).named()
        return answer(await read_history(access, checkpoint=checkpoint, **options))

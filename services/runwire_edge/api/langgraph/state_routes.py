"""The routes that read and update a thread's state, and read its history."""

from typing import Any

import msgspec
from aiohttp import web

from runwire.core.requests import NodeUpdate, StateUpdate
from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.params import Flag
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.api.langgraph.answers import ApiState
from runwire_edge.api.langgraph.exchange import (
    THREAD,
    Json,
    Limit,
    answer,
    list_answer,
    read_body,
    read_query,
    thread_by_id,
)
from runwire_edge.api.langgraph.run_body import CheckpointBody
from runwire_edge.api.langgraph.updating import update_state
from runwire_edge.threads.checkpoints import read_history, read_state

routes = RouteTable()

_SUBGRAPHS = Flag("subgraphs")


class StateWrite(msgspec.Struct, frozen=True):
    values: Any = None
    as_node: str | None = None
    command: Any = None
    checkpoint: CheckpointBody | None = None
    checkpoint_id: str | None = None

    def as_node_update(self) -> NodeUpdate:
        return NodeUpdate(values=self.values, as_node=self.as_node)


class HistoryQuery(msgspec.Struct, frozen=True):
    limit: Limit = 1
    before: Json | str | None = None
    metadata: Json | None = None
    checkpoint: CheckpointBody | None = None


class StateAt(msgspec.Struct, frozen=True):
    checkpoint: CheckpointBody | None = None
    subgraphs: bool | None = None


class HistoryPage(msgspec.Struct, frozen=True):
    limit: Limit = 1
    before: str | None = None


class Updated(msgspec.Struct, frozen=True):
    """The SDKs look for the new checkpoint in different fields."""

    checkpoint: Json
    configurable: Json
    checkpoint_id: str


async def _state_answer(request: web.Request, checkpoint: Json, subgraphs: bool) -> web.Response:
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        bus, thread = access.resources.bus, access.existing_thread()
        state = await read_state(bus, access.caller, thread, checkpoint, subgraphs=subgraphs)
        return answer(state or ApiState(values=thread.state.values))


_READ_STATE = Permission.READ_THREAD, "A thread's state", {200: ApiState}, _SUBGRAPHS


@routes.add(f"GET {THREAD}/state", *_READ_STATE)
@routes.add(f"GET {THREAD}/state/{{checkpoint_id}}", *_READ_STATE)
async def get_state(request: web.Request) -> web.Response:
    checkpoint = CheckpointBody().named(request.match_info.get("checkpoint_id"))
    return await _state_answer(request, checkpoint, _SUBGRAPHS.read(request))


@routes.add(f"POST {THREAD}/state/checkpoint", *_READ_STATE, body=StateAt)
async def get_state_at(request: web.Request) -> web.Response:
    body = await read_body(request, StateAt)
    subgraphs = bool(body.subgraphs) or _SUBGRAPHS.read(request)
    return await _state_answer(request, (body.checkpoint or CheckpointBody()).named(), subgraphs)


@routes.add(
    f"POST {THREAD}/state",
    Permission.UPDATE_THREAD,
    "Update a thread's state",
    {200: Updated},
    body=StateWrite,
)
async def post_state(request: web.Request) -> web.Response:
    body = await read_body(request, StateWrite)
    checkpoint = (body.checkpoint or CheckpointBody()).named(body.checkpoint_id)
    update = StateUpdate(supersteps=[[body.as_node_update()]], checkpoint=checkpoint)
    async with thread_by_id(request, Permission.UPDATE_THREAD, {"metadata": {}}) as access:
        made = await update_state(request, access, update)
    return answer(Updated(made, made, made["checkpoint_id"]))


_READ_HISTORY = Permission.READ_THREAD, "A thread's states, newest first", {200: list[ApiState]}


@routes.add(f"GET {THREAD}/history", *_READ_HISTORY, query=HistoryPage, filters=True)
async def get_history(request: web.Request) -> web.StreamResponse:
    page = read_query(request, HistoryPage)
    return await _history_answer(request, HistoryQuery(page.limit, page.before))


@routes.add(f"POST {THREAD}/history", *_READ_HISTORY, body=HistoryQuery, filters=True)
async def post_history(request: web.Request) -> web.StreamResponse:
    return await _history_answer(request, await read_body(request, HistoryQuery))


async def _history_answer(request: web.Request, query: HistoryQuery) -> web.StreamResponse:
    before: Any = query.before
    if isinstance(before, dict):
        place = before.get("configurable", before)
        before = place.get("checkpoint_id") if isinstance(place, dict) else None
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        states = read_history(
            access,
            checkpoint=(query.checkpoint or CheckpointBody()).named(),
            limit=query.limit,
            metadata=query.metadata or {},
            before=before if isinstance(before, str) else None,
        )
        return await list_answer(request, states)

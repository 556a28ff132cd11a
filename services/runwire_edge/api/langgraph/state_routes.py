"""The routes that read and update a thread's state, and read its history."""

from typing import Any

import msgspec
from aiohttp import web

from runwire.agui.input import invalid
from runwire.core.requests import NodeUpdate, StateUpdate
from runwire.errors import quote
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import storable
from runwire_edge.api.http.long_lists import list_answer
from runwire_edge.api.http.params import Flag, Several
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.api.langgraph.answers import ApiState
from runwire_edge.api.langgraph.exchange import (
    THREAD,
    Json,
    Limit,
    Selection,
    answer,
    read_body,
    read_query,
    thread_by_id,
)
from runwire_edge.api.langgraph.run_body import CheckpointBody
from runwire_edge.api.langgraph.updating import update_state
from runwire_edge.threads.annotating import patch_thread
from runwire_edge.threads.checkpoints import read_history, read_state

routes = RouteTable()

_SUBGRAPHS, _SELECT = Flag("subgraphs"), Several("select")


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
    select: list[str] | None = None


class StatePatch(msgspec.Struct, frozen=True):
    metadata: Json


class StateAt(msgspec.Struct, frozen=True):
    checkpoint: CheckpointBody | None = None
    subgraphs: bool | None = None
    select: list[str] | None = None


class HistoryPage(msgspec.Struct, frozen=True):
    limit: Limit = 1
    before: str | None = None


class Updated(msgspec.Struct, frozen=True):
    """The SDKs look for the new checkpoint in different fields."""

    checkpoint: Json
    configurable: Json
    checkpoint_id: str


def _checked(select: list[str] | None) -> list[str]:
    for name in select or ():
        if name not in ApiState.__struct_fields__ and not name.startswith("values."):
            raise invalid(f"`select` cannot have {quote(name)}.")
    return select or []


def _selected(state: bytes, select: list[str]) -> bytes:
    """`values.messages` selects one key of the values."""
    if not select:
        return state
    fields = msgspec.json.decode(state, type=dict[str, msgspec.Raw])
    shown: Json = {name: value for name, value in fields.items() if name in select}
    if "values" not in shown and any(name.startswith("values.") for name in select):
        values = msgspec.json.decode(fields["values"])
        keys = values if isinstance(values, dict) else {}
        shown["values"] = {key: value for key, value in keys.items() if f"values.{key}" in select}
    return msgspec.json.encode(shown)


async def _state_answer(
    request: web.Request, checkpoint: Json, subgraphs: bool, select: list[str] | None
) -> web.Response:
    select = _checked(select or _SELECT.read(request))
    async with thread_by_id(request, Permission.READ_THREAD) as access:
        bus, thread = access.resources.bus, access.existing_thread()
        state = await read_state(bus, access.caller, thread, checkpoint, subgraphs=subgraphs)
        state = state or msgspec.json.encode(ApiState(values=thread.state.values))
        return answer(_selected(state, select))


_READ_STATE = (
    Permission.READ_THREAD,
    "A thread's state",
    {200: (ApiState, Json)},
    _SUBGRAPHS,
    _SELECT,
)


@routes.add(f"GET {THREAD}/state", *_READ_STATE, filters=True)
@routes.add(f"GET {THREAD}/state/{{checkpoint_id}}", *_READ_STATE, filters=True)
async def get_state(request: web.Request) -> web.Response:
    checkpoint = CheckpointBody().named(request.match_info.get("checkpoint_id"))
    return await _state_answer(request, checkpoint, _SUBGRAPHS.read(request), None)


@routes.add(f"POST {THREAD}/state/checkpoint", *_READ_STATE, body=StateAt)
async def get_state_at(request: web.Request) -> web.Response:
    body = await read_body(request, StateAt)
    subgraphs = bool(body.subgraphs) or _SUBGRAPHS.read(request)
    return await _state_answer(
        request, (body.checkpoint or CheckpointBody()).named(), subgraphs, body.select
    )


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


@routes.add(
    f"PATCH {THREAD}/state",
    Permission.UPDATE_THREAD,
    "Merge keys into a thread's metadata. A checkpoint never changes",
    {204: ()},
    body=StatePatch,
)
async def patch_state(request: web.Request) -> web.Response:
    value = {"metadata": (await read_body(request, StatePatch)).metadata}
    async with thread_by_id(request, Permission.UPDATE_THREAD, value) as access:
        await patch_thread(access, None, storable(value["metadata"]))
    return web.Response(status=204)


_STATES = {200: (list[ApiState], Selection)}
_READ_HISTORY = Permission.READ_THREAD, "A thread's states, newest first", _STATES


@routes.add(f"GET {THREAD}/history", *_READ_HISTORY, query=HistoryPage, filters=True)
async def get_history(request: web.Request) -> web.StreamResponse:
    page = read_query(request, HistoryPage)
    return await _history_answer(request, HistoryQuery(page.limit, page.before))


@routes.add(f"POST {THREAD}/history", *_READ_HISTORY, body=HistoryQuery, filters=True)
async def post_history(request: web.Request) -> web.StreamResponse:
    return await _history_answer(request, await read_body(request, HistoryQuery))


async def _history_answer(request: web.Request, query: HistoryQuery) -> web.StreamResponse:
    before: Any = query.before
    select = _checked(query.select)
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
        return await list_answer(request, (_selected(state, select) async for state in states))

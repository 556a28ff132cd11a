"""The ways into a call: a new one, one that brings an answer, and one that was cut."""

import uuid
from contextlib import suppress

import mcp_types as mcp
from aiohttp import web
from msgspec.structs import replace

from runwire.agui.input import invalid
from runwire.core.chains import last_chain
from runwire.errors import Refusal, quote
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.agui.submitting import submit
from runwire_edge.api.chains.calling import chain_in, new_order, reading
from runwire_edge.api.http.jsonrpc import (
    INVALID_PARAMS,
    Json,
    RequestId,
    RpcError,
    invalid_params,
    result_response,
)
from runwire_edge.api.http.params import CALLER, EDGE, checked_id, viewer_of
from runwire_edge.api.mcp.call import FORM, Call, as_json
from runwire_edge.api.mcp.peer import Peer
from runwire_edge.api.mcp.place import Place
from runwire_edge.api.mcp.results import refused
from runwire_edge.api.mcp.tools import input_of, thread_in
from runwire_edge.fanout.viewer import Viewer


async def call_tool(
    request: web.Request,
    peer: Peer,
    request_id: RequestId,
    params: mcp.CallToolRequestParams,
    meta: Json,
) -> web.StreamResponse:
    agent = await _agent_named(request, params.name)
    token = meta.get("progressToken")
    try:
        with viewer_of(request, agent.name) as viewer, suppress(ConnectionError):
            if params.request_state is None:
                place = Place(agent.name, "", "", request_id, token)
                await _begin(request, peer, agent, viewer, place, params.arguments or {}, meta)
            else:
                place = Place.parse(params.request_state, "`requestState`")
                place = replace(place, request_id=request_id, progress_token=token)
                await _answer(request, peer, agent, viewer, place, params)
    except RpcError:
        raise
    except Refusal as refusal:
        return result_response(request_id, as_json(refused(refusal)))
    return viewer.response


async def resume(request: web.Request, peer: Peer, place: Place) -> web.StreamResponse:
    agent = await _agent_named(request, place.agent)
    thread_id = checked_id(request, "thread_id", place.thread_id)
    with viewer_of(request, agent.name) as viewer, suppress(ConnectionError):
        call = Call(request, peer, agent, viewer, place)
        call.go_on_with_own_run()
        async with reading(request, agent, thread_id) as access, call.cancellable():
            await call.respond(access)
    return viewer.response


async def _begin(
    request: web.Request,
    peer: Peer,
    agent: AgentInfo,
    viewer: Viewer,
    place: Place,
    arguments: Json,
    meta: Json,
) -> None:
    edge, (named, arguments) = request.app[EDGE], thread_in(agent, arguments, meta)
    if not isinstance(named, str | None):
        raise invalid("`thread_id` must be a string.")
    thread_id = checked_id(request, "thread_id", named or str(uuid.uuid4()))
    if named and all(v is None or (k, v) == ("messages", []) for k, v in arguments.items()):
        async with reading(request, agent, thread_id) as access:
            place = replace(
                place, thread_id=thread_id, first_run=last_chain(access.thread).runs[0].id
            )
            call = Call(request, peer, agent, viewer, place)
            async with call.cancellable():
                await call.respond(access)
        return
    sent = input_of(agent, arguments, thread_id, edge.settings)
    props = {
        key: meta[f"runwire/{key}"] for key in ("config", "context") if f"runwire/{key}" in meta
    }
    order = new_order(
        request, agent, thread_id, sent.run_id, props, messages=sent.messages, state=sent.state
    )
    run = await edge.runs.authorize(request[CALLER], order)
    call = Call(
        request, peer, agent, viewer, replace(place, thread_id=thread_id, first_run=sent.run_id)
    )
    async with edge.runs.open(run) as access, call.cancellable():
        await call.store(submit(edge.runs, access, run))
        await call.respond(access)


async def _answer(
    request: web.Request,
    peer: Peer,
    agent: AgentInfo,
    viewer: Viewer,
    place: Place,
    params: mcp.CallToolRequestParams,
) -> None:
    if place.agent != agent.name:
        raise invalid_params("`requestState` is from a call of another tool.")
    response = (params.input_responses or {}).get(FORM)
    if not isinstance(response, mcp.ElicitResult):
        place, response = replace(place, asked_by=None), None  # So it is asked again.
    call = Call(request, peer, agent, viewer, place)
    thread_id = checked_id(request, "thread_id", place.thread_id)
    async with reading(request, agent, thread_id) as access, call.cancellable():
        if response:
            await call.answer(chain_in(access, place.first_run), response)
        await call.respond(access)


async def _agent_named(request: web.Request, name: str) -> AgentInfo:
    try:
        return await request.app[EDGE].agents.get(checked_id(request, "name", name))
    except Refusal as refusal:
        if refusal.status not in (400, 404):
            raise
        raise RpcError(INVALID_PARAMS, f"There is no tool {quote(name)}.") from None

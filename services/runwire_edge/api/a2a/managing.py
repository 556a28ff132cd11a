"""Getting, listing, cancelling and subscribing to tasks."""

import asyncio
import base64
from contextlib import suppress

import msgspec
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import TaskNotCancelableError, UnsupportedOperationError
from aiohttp import web

from runwire.core.chains import Chain
from runwire.errors import Refusal
from runwire.storage.runs.streams import EventsGone
from runwire_edge.access.permissions import Permission
from runwire_edge.api.a2a.call import Call, history_length
from runwire_edge.api.a2a.streaming import TaskResponse
from runwire_edge.api.a2a.tasks import STATES, task_of
from runwire_edge.api.a2a.wire import as_json, error, parse
from runwire_edge.api.agui.opening import thread_of
from runwire_edge.api.chains.calling import cancelling_order, chain_in
from runwire_edge.api.chains.following import until_at_rest
from runwire_edge.api.http.jsonrpc import Json, encode_result, invalid_params, result_response
from runwire_edge.api.http.params import CALLER, EDGE, viewer_of
from runwire_edge.fanout.viewer import send_json
from runwire_edge.index.chains import ChainQuery, ChainRow
from runwire_edge.index.queries import Search
from runwire_edge.runs.stopping import abort_run, abort_value
from runwire_edge.threads.reading import read_view

_PAGE, _LARGEST_PAGE, _PAGE_BYTES = 50, 100, 8 << 20
_CANCEL_PATIENCE = 4.0
_STATUS_OF_STATE = {state: status for status, state in STATES.items()}
_ENDED = ("success", "error", "cancelled")


async def get_task(call: Call) -> web.StreamResponse:
    sent = parse(call.params, a2a.GetTaskRequest)
    length = history_length(sent)
    async with call.task(sent.id) as (access, first_read):

        async def build() -> tuple[bytes, None]:
            thread, view = await read_view(access)
            chain = chain_in(access, first_read.runs[0].id)
            is_running = chain.open_run and chain.open_run is thread.pending[0]
            live = [m for m in view.messages if not thread.knows(m.id)] if is_running else []
            task = task_of(call.agent, chain, length, live=live)
            return encode_result(call.id, as_json(task)), None

        async with call.request.app[EDGE].viewers.large_answers.shared(None, build) as (body, _):
            return await send_json(call.request, body)


async def subscribe_to_task(call: Call) -> web.StreamResponse:
    async with call.task(parse(call.params, a2a.SubscribeToTaskRequest).id) as (access, chain):
        if chain.status in _ENDED:
            raise error(UnsupportedOperationError, "The task has ended. Read it with GetTask.")
        with viewer_of(call.request, call.agent.name) as viewer:
            return await TaskResponse(call, access, viewer, chain, None).stream()


async def cancel_task(call: Call) -> web.Response:
    """Stop the run in progress. If the task then waits, close its interrupts."""
    request, runs = call.request, call.request.app[EDGE].runs
    async with call.task(parse(call.params, a2a.CancelTaskRequest).id) as (access, chain):
        ids, first = (call.agent.name, chain.thread.id), chain.runs[0].id
        async with thread_of(request, Permission.UPDATE_THREAD, abort_value(), ids) as stopping:
            await stopping.refresh()
            if run := chain_in(stopping, first).open_run:
                await abort_run(stopping, run.id)
        if (chain := chain_in(access, first)).interrupts:
            order = cancelling_order(request, call.agent, chain)
            cancelling = await runs.authorize(request[CALLER], order)
            async with runs.open(cancelling) as answering:
                await runs.accept(answering, cancelling)
            with suppress(TimeoutError, EventsGone):  # It needs a worker.
                async with asyncio.timeout(_CANCEL_PATIENCE):
                    await until_at_rest(access, chain_in(access, first))
        if (chain := chain_in(access, first)).status in ("success", "error"):
            raise error(TaskNotCancelableError, "The task has ended already.")
        return call.respond(task_of(call.agent, chain))


async def list_tasks(call: Call) -> web.Response:
    sent, edge = parse(call.params, a2a.ListTasksRequest, strict=True), call.request.app[EDGE]
    length, size = history_length(sent), sent.page_size if sent.HasField("page_size") else _PAGE
    if not 1 <= size <= _LARGEST_PAGE:
        raise invalid_params(f"`pageSize` must be from 1 to {_LARGEST_PAGE}.")
    since = sent.status_timestamp_after.ToMicroseconds() / 1e6
    status = _STATUS_OF_STATE.get(sent.status, "no status of ours") if sent.status else None
    query = ChainQuery(call.agent.name, size + 1, status, since, _row_in(sent.page_token))
    grant = await edge.threads.authorize_search(call.request[CALLER], {}, size)
    threads = Search(thread_ids=[sent.context_id] if sent.context_id else None)
    rows, count = await edge.threads.search.chains(grant, threads, query)
    tasks, room, token = list[Json](), _PAGE_BYTES, ""
    for number, row in enumerate(rows):
        if number == size or room <= 0:
            token = base64.urlsafe_b64encode(msgspec.json.encode(rows[number - 1])).decode()
            break
        chain = await edge.threads.search.chain_of(grant, call.agent.name, row)
        if chain and await _may_read(call, chain):
            task = task_of(call.agent, chain, length, with_artifacts=sent.include_artifacts)
            tasks.append(as_json(task))
            room -= task.ByteSize()
    # Protobuf would leave out the fields that are empty, and A2A requires all four.
    page = {"tasks": tasks, "nextPageToken": token, "pageSize": size, "totalSize": count}
    return result_response(call.id, page)


async def _may_read(call: Call, chain: Chain) -> bool:
    """A project can let a user list more threads than they may read."""
    threads, caller = call.request.app[EDGE].threads, call.request[CALLER]
    with suppress(Refusal):
        grant = await threads.authorize(caller, Permission.READ_THREAD, chain.thread.id)
        return grant.sees(chain.thread)
    return False


def _row_in(token: str) -> ChainRow | None:
    try:
        return (
            msgspec.json.decode(base64.urlsafe_b64decode(token), type=ChainRow) if token else None
        )
    except ValueError:
        raise invalid_params("`pageToken` is not the `nextPageToken` of a page.") from None

"""`SendMessage` and `SendStreamingMessage`."""

import dataclasses
from contextlib import nullcontext

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import UnsupportedOperationError
from aiohttp import web
from msgspec.structs import replace

from runwire.errors import Refusal
from runwire_edge.api.a2a import push
from runwire_edge.api.a2a.call import Call, history_length
from runwire_edge.api.a2a.messages import as_answers, as_turn, parts_of
from runwire_edge.api.a2a.streaming import TaskResponse
from runwire_edge.api.a2a.tasks import TaskId, task_of
from runwire_edge.api.a2a.wire import error, parse
from runwire_edge.api.agui.submitting import submit
from runwire_edge.api.chains.calling import chain_in, check_answers_to, derived_id, new_order
from runwire_edge.api.http.jsonrpc import invalid_params
from runwire_edge.api.http.params import CALLER, EDGE, checked_id, viewer_of
from runwire_edge.catalog.assistants import config_of
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.runs.orders import RunOrder
from runwire_edge.threads.annotating import set_webhook
from runwire_edge.threads.thread_access import ThreadAccess, only_an_approver


async def send_message(call: Call, *, streams: bool = False) -> web.StreamResponse:
    sent = parse(call.params, a2a.SendMessageRequest)
    options, runs = sent.configuration, call.request.app[EDGE].runs
    length, waits = history_length(options), streams or not options.return_immediately
    has_push = options.HasField("task_push_notification_config")
    webhook = push.webhook_of(call, options.task_push_notification_config) if has_push else None

    async def respond(access: ThreadAccess, viewer: Viewer | None) -> web.StreamResponse:
        chain = chain_in(access, task_id.run_id)
        if viewer is None:
            return call.respond(a2a.SendMessageResponse(task=task_of(call.agent, chain, length)))
        response = TaskResponse(call, access, viewer, chain, length)
        return await (response.stream() if streams else response.wait())

    with viewer_of(call.request, call.agent.name) if waits else nullcontext() as viewer:
        task_id, order = await _order_for(call, sent.message)
        if order is None:
            async with call.task(str(task_id)) as (access, _):
                if webhook:
                    await push.store(call, task_id, webhook)
                return await respond(access, viewer)
        # The project's handlers see the address as the run's `webhook`, and may change it.
        order = _with_webhook(order, webhook.url) if webhook else order
        run = await runs.authorize(call.request[CALLER], order)
        url = run.order.options.webhook
        if webhook:
            run = dataclasses.replace(run, order=_with_webhook(run.order, None))
        async with runs.open(run) as access:
            if webhook and url:
                await access.refresh()
                if not access.grant.owns(access.thread):
                    raise only_an_approver("Send no push notification config.")
            await submit(runs, access, run)
            if webhook and url:
                await set_webhook(access, replace(webhook, run=task_id.run_id, url=url))
            return await respond(access, viewer)


async def _order_for(call: Call, message: a2a.Message) -> tuple[TaskId, RunOrder | None]:
    """The order is None for an answer that has been sent before."""
    request, as_sent = call.request, call.params.get("message") or {}
    parts, props = parts_of(message, as_sent), call.params.get("metadata")
    identity = str(request[CALLER].account), message.message_id, as_sent["parts"]
    if message.task_id:
        task_id = TaskId.parse(message.task_id)
        run_id = derived_id(task_id, identity)
        async with call.task(message.task_id) as (_, chain):
            if message.context_id not in ("", task_id.thread_id):
                raise invalid_params("`contextId` is not that of the task.")
            if run_id in chain.thread.by_id:
                return task_id, None
            if not chain.interrupts:
                raise _not_waiting(is_open=chain.open_run is not None)
            sent = as_answers(chain.interrupts, parts)
            check_answers_to(request, chain, sent.answers)
    else:
        addressee = call.assistant.id if call.assistant else call.agent.name
        thread_id = message.context_id or derived_id(addressee, identity)
        run_id = derived_id(checked_id(request, "contextId", thread_id), addressee, identity)
        task_id, sent = TaskId(thread_id, run_id), as_turn(call.agent, parts)
    order = new_order(
        request,
        call.agent,
        task_id.thread_id,
        run_id,
        props,
        messages=sent.messages(run_id, message.message_id),
        state=sent.state,
        answers=sent.answers,
    )
    order = dataclasses.replace(order, creates_thread=not sent.answers)
    if call.assistant:
        options = replace(order.options, assistant_id=call.assistant.id)
        config = None if sent.answers else config_of(call.assistant.current)
        order = dataclasses.replace(order, options=options, assistant_config=config)
    return task_id, order


def _with_webhook(order: RunOrder, url: str | None) -> RunOrder:
    return dataclasses.replace(order, options=replace(order.options, webhook=url))


def _not_waiting(*, is_open: bool) -> Refusal:
    cause = "The task is at work, and asks nothing" if is_open else "The task has ended"
    message = f"{cause}. For a further message, send its `contextId` and no `taskId`."
    return error(UnsupportedOperationError, message)

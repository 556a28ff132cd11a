"""Accepts a run from any API: its access, its limits, the thread that it may create, its record.

An API builds a `RunOrder`, and calls `authorize`, `open` and `accept` with it. To stream the run,
it takes a `Viewer` from `Viewers.open`. Inside `Viewers.streaming` it then plays `access.feed` to
that viewer, with a `Framer` of its own. `api/langgraph/streaming.py` is a short example.
"""

import dataclasses
import math
import secrets
import time
from contextlib import AbstractAsyncContextManager

from msgspec.structs import replace

from runwire.core.config import USER_ID, RunConfig, SentConfig, admit, with_values_of
from runwire.core.expiry import Expiry, Ttl
from runwire.core.lineage import Lineage
from runwire.core.planning.planner import is_fork
from runwire.core.records import Accepted, Record, Scheduled
from runwire.core.requests import GraphInput, Request, StateUpdate, Turn
from runwire.core.thread import CREATED, Thread
from runwire.errors import Refusal, quote
from runwire.nats.connection import StoreFull
from runwire.storage.outbox.usage import DailyUsage, end_of_day, limit_reached
from runwire.telemetry.spans import sending
from runwire_edge.access.caller import Caller
from runwire_edge.access.guards import Guards
from runwire_edge.access.permissions import Permission
from runwire_edge.nats_guard import store_full
from runwire_edge.resources import Resources
from runwire_edge.runs.answering import as_mere_answer, check_answer, with_sender
from runwire_edge.runs.handler_values import after_handlers, value_for_handlers
from runwire_edge.runs.orders import AuthorizedRun, IfBusy, RunOrder
from runwire_edge.threads.continuing import continues, settings_of_edge
from runwire_edge.threads.creating import empty_thread, new_first_run
from runwire_edge.threads.service import Threads
from runwire_edge.threads.thread_access import (
    NewThread,
    ThreadAccess,
    hidden_by_filter,
    only_an_approver,
)

START_RUN = (Permission.CREATE_RUN, Permission.CREATE_THREAD)
"""What a route that starts runs must declare."""


class Runs:
    def __init__(self, resources: Resources, guards: Guards, threads: Threads) -> None:
        self._resources, self._settings = resources, resources.settings
        self._client_keys, self._authorizer = guards.client_keys, guards.authorizer
        self._threads = threads
        self._usage = DailyUsage(resources.bus)

    async def authorize(self, caller: Caller, order: RunOrder) -> AuthorizedRun:
        """Decide whether a caller may start a run, and which config the run then gets."""
        self._resources.refuse_if_draining()
        user_id = self._client_keys.fixed_user_id(caller)
        sent_ids = [*order.sent_config.user_ids, *filter(None, [order.headers.get(USER_ID)])]
        config = self._admit(caller, order, user_id)
        user = caller.identity.sub if caller.identity and caller.project_user is not None else None
        value = {} if user is None else value_for_handlers(order, config, user)
        grant = await self._threads.authorize(caller, Permission.CREATE_RUN, order.thread_id, value)
        run = AuthorizedRun(order, grant, config, config.metadata, user_id)
        if user is not None:
            run = dataclasses.replace(
                after_handlers(run, value, user), has_own_config=config != RunConfig()
            )
        self._client_keys.check_user_ids(sent_ids, caller, also_own=run.user_id)
        # An answer or a retry that brings no config keeps that of the run before it.
        return dataclasses.replace(run, config=None) if run.config == RunConfig() else run

    def _admit(self, caller: Caller, order: RunOrder, user_id: str | None) -> RunConfig:
        if not order.opens_all_keys:
            config = self._client_keys.admit_listed(
                order.sent_config, caller, order.assistant_config
            )
        else:
            config, _ = admit(order.sent_config, lambda _: True, order.assistant_config)
        winners = order.headers | ({} if user_id is None else {USER_ID: user_id})
        return replace(config, context=with_values_of(config.context, winners))

    def open(self, run: AuthorizedRun) -> AbstractAsyncContextManager[ThreadAccess]:
        return self._threads.open(run.grant, run.order.agent.name, run.order.thread_id)

    async def accept(self, access: ThreadAccess, run: AuthorizedRun) -> bool:
        """Store a run. Return False if the thread has one with this id, as after a repeat."""
        order, key = run.order, secrets.token_hex(6)
        new_thread = await self._permit_thread(access, run)
        async with self._resources.nats.guard():
            refusal = await self._lack_of_budget(access.caller, order.size)
        if (lineage := access.caller.lineage) and not refusal:
            refusal = await self._threads.children.admit(lineage, order.agent.name, order.thread_id)
        subjects = self._resources.bus.subjects
        with sending(subjects, Thread(access.agent, access.thread_id), order.run_id) as trace:

            def decide(thread: Thread) -> Record | None:
                if stored := _stored(thread, order.run_id):
                    if not (run.grant.owns(thread) or stored.approver == access.caller.account):
                        raise only_an_approver("Use a new id for the run.")
                    return None
                _check_limits(thread, order.if_busy, self._settings.max_queued)
                if refusal:
                    raise refusal
                return _record_for(thread, order, self._accepted(thread, run, key, trace))

            while True:  # A run for later first has to create its thread.
                await access.append(decide, new_thread)
                if stored := _stored(access.thread, order.run_id):
                    return stored.key == key

    async def _permit_thread(self, access: ThreadAccess, run: AuthorizedRun) -> NewThread | None:
        """What the thread begins with if this run creates it. None if it is known to exist."""
        order, by_project = run.order, access.grant.filter is not None
        names = {"graph_id": order.agent.name, "assistant_id": order.assistant_id}
        # Only the LangGraph API makes unbound threads, so without it a new thread costs no read.
        by_assistant = order.options.assistant_id is not None
        may_be_unbound = (self._settings.langgraph_api or by_assistant) and not order.temporary
        may_bind = may_be_unbound and not access.is_known_to_exist
        if may_bind and (binding := await self._threads.permit_binding(access)):
            return dataclasses.replace(binding, metadata=binding.metadata | names)
        if by_project:
            await access.refresh()  # The project's handlers are asked only about a real creation.
            if access.is_known_to_exist:
                return None
        may_create = order.creates_thread or not order.names_thread
        if access.grant.permission is not Permission.CREATE_RUN or not may_create:
            return None
        _, new_thread = await self._threads.permit_new(access.caller, order.thread_id, run.metadata)
        metadata = new_thread.metadata | (names if by_project or by_assistant else {})
        if not access.grant.allows(metadata):
            raise hidden_by_filter()
        return dataclasses.replace(new_thread, metadata=metadata)

    async def _lack_of_budget(self, caller: Caller, size: int) -> Refusal | None:
        """The refusal for a new run. A request that repeats an accepted run is not refused."""
        user, now = caller.identity.sub if caller.identity else None, time.time()
        limit = self._settings.daily_tokens
        if limit and (spent := await self._usage.tokens(user, now)) >= limit:
            message, seconds = limit_reached(spent, limit, now), math.ceil(end_of_day(now) - now)
            return Refusal(429, "daily_tokens", message, retry_after=seconds)
        try:
            await self._resources.bus.capacity.admit_input(size)
        except StoreFull:
            return store_full()
        return None

    def _accepted(
        self, thread: Thread, run: AuthorizedRun, key: str, trace: dict[str, str]
    ) -> Accepted:
        settings, order, caller, now = self._settings, run.order, run.grant.caller, time.time()
        request = order.payload.request_for(thread, run.config)
        if not run.has_own_config:
            request = _with_kept_config(request, thread)
        is_update = isinstance(request, StateUpdate)
        run.grant.require(Permission.UPDATE_THREAD if is_update else Permission.CREATE_RUN)
        accepted = Accepted(
            run=order.run_id,
            at=now,
            key=key,
            request=request,
            options=order.options,
            metadata=run.metadata if run.grant.filter else {},
            headers=order.headers,
            trace=trace,
            supersedes=order.if_busy if order.if_busy in ("interrupt", "rollback") else None,
            identity=caller.identity,
            admin=caller.admin,
            by_project=caller.project_user is not None,
            user_id=run.user_id,
            temporary=order.temporary and not thread.runs,
            # An update runs no node, and its client waits. So --user-share does not delay it.
            is_child=caller.from_run or is_update,
            steers=order.if_busy == "steer" and _brings_message(request, thread),
            expiry=_default_expiry(order.agent.ttl, thread, now),
            lineage=caller.lineage or _inherited_lineage(request, thread),
            **settings_of_edge(settings, now, order.options.assistant_id),
        )
        if not run.grant.owns(thread):
            accepted = as_mere_answer(accepted, order, thread)
        has_project_auth = self._authorizer.has_project_auth
        accepted = with_sender(accepted, thread, caller, has_project_auth=has_project_auth)
        if not (run.grant.owns(thread) or accepted.approves):
            raise only_an_approver("You have asked for this call yourself.")
        if order.delay:  # Its sender cannot know what will be asked by then.
            return replace(accepted, approves=False)
        check_answer(accepted, thread)
        return accepted


def _default_expiry(ttl: Ttl | None, thread: Thread, now: float) -> Expiry | None:
    """As on LangGraph's server, a project's `delete` is only for the threads that come after it."""
    applies = ttl and not thread.expiry and (not thread.runs or ttl.strategy == "keep_latest")
    return ttl.starting(now) if ttl and applies else None


def _brings_message(request: Request, thread: Thread) -> bool:
    """Any other request just waits its turn, since a client may steer with all that it sends."""
    if isinstance(request, Turn):
        return any(m.role == "user" and not thread.knows(m.id) for m in request.messages)
    if not isinstance(request, GraphInput) or is_fork(thread, request):
        return False
    return isinstance(request.input, dict) and bool(request.input.get("messages"))


def _inherited_lineage(request: Request, thread: Thread) -> Lineage | None:
    """A person's answer to a child does not make it any less a child."""
    lineage = thread.runs[-1].accepted.lineage if thread.runs else None
    return replace(lineage, is_inherited=True) if lineage and continues(request, thread) else None


def _with_kept_config(request: Request, thread: Thread) -> Request:
    """An answer or a retry with no config keeps the last run's, and what handlers have added."""
    if not (isinstance(request, Turn) and (request.resume or request.retry) and request.config):
        return request
    kept, _ = admit(SentConfig(request.config, [], {}, []), lambda _: True, thread.settings.config)
    return replace(request, config=replace(kept, tags=list(dict.fromkeys(kept.tags))))


def _record_for(thread: Thread, order: RunOrder, accepted: Accepted) -> Record:
    if not order.delay:
        return accepted
    if thread.runs:
        due = accepted.at + order.delay
        return Scheduled(run=order.run_id, at=accepted.at, due=due, accepted=accepted)
    first = new_first_run(CREATED, Turn(), accepted.identity)
    return empty_thread(thread, replace(first, temporary=order.temporary, expiry=accepted.expiry))


def _stored(thread: Thread, run_id: str) -> Accepted | None:
    run = thread.by_id.get(run_id) or thread.scheduled.get(run_id)
    return run.accepted if run else None


def _check_limits(thread: Thread, if_busy: IfBusy, max_queued: int) -> None:
    if thread.pending and if_busy == "reject":
        message = (
            f"The thread is busy with run {quote(thread.pending[0].id)}. Wait for it, or choose to"
            " enqueue, steer, interrupt or rollback: `if_busy` in AG-UI, else `multitask_strategy`."
        )
        raise Refusal(409, "thread_busy", message)
    queued = sum(run.claim is None and not run.abort_at for run in thread.pending)
    if if_busy in ("enqueue", "steer") and queued + len(thread.scheduled) >= max_queued:
        message = f"{max_queued} runs wait on this thread, which is the limit (--max-queued)."
        raise Refusal(429, "too_many_queued", message)

"""Accepting a run from any API: the limits, the thread that it may create, and its record."""

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec.structs import replace

from runwire.core.records import Accepted, Record, RunConfig, RunRequest, Scheduled
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire.project.user import assistant_id_of
from runwire.storage.usage import DAY
from runwire.telemetry.spans import sending
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.nats_guard import store_full, unavailable
from runwire_edge.runs.locate import empty_thread, remove_unbound
from runwire_edge.runs.thread_access import ThreadAccess, unknown_thread

IfBusy = Literal["enqueue", "reject", "interrupt", "rollback"]


@dataclass(frozen=True)
class NewRun:
    id: str
    size: int
    """The bytes of the request's body."""
    if_busy: IfBusy
    headers: dict[str, str]
    """The request headers that the project wants its graphs to see."""
    metadata: dict[str, Any]
    """Its metadata, as the project's handlers have left it."""
    request: Callable[[Thread], RunRequest]
    """Builds its request from the thread as it is. It may raise `Refusal`."""
    delay: float = 0
    temporary: bool = False
    is_child: bool = False
    assistant_id: str | None = None
    """It is set for a run of the LangGraph API."""


async def accept(access: ThreadAccess, new: NewRun) -> bool:
    """Store a run. Return False if the thread has one with this id, as after a repeated request."""
    edge, key = access.edge, secrets.token_hex(6)
    edge.authenticator.check_guarded(access.agent)
    first = await _if_first(access, new)
    async with edge.nats.guard():
        refusal = await _lack_of_budget(access, new.size)
        with sending(edge.bus.subjects, access.watch.log.thread, new.id) as trace:

            def build_record(thread: Thread) -> Record:
                _check_limits(thread, new.if_busy, edge.settings.max_queued)
                if refusal:
                    raise refusal
                record = _accepted(access, thread, new, key, trace)
                if not thread.runs:
                    if first is None:
                        raise unavailable("The thread was deleted just now.")
                    record = replace(record, temporary=new.temporary, **first)
                if not new.delay:
                    return record
                if not thread.runs:
                    return empty_thread(thread, record)
                return Scheduled(
                    run=new.id, at=record.at, due=record.at + new.delay, accepted=record
                )

            stored = await _store(access, new.id, build_record)
    if first and first["origin"]:
        edge.tasks.start(
            "remove a thread that has an agent now", remove_unbound(edge, access.thread.id)
        )
    return stored.key == key


def _stored(thread: Thread, run_id: str) -> Accepted | None:
    found = thread.by_id.get(run_id) or thread.scheduled.get(run_id)
    return found.accepted if found else None


async def _if_first(access: ThreadAccess, new: NewRun) -> dict[str, Any] | None:
    """What a run's record gets if it creates its thread. The project's handlers must allow that."""
    edge, allowed, thread_log = access.edge, access.caller.filter, access.watch.log
    names = {"graph_id": access.agent.name}
    names["assistant_id"] = new.assistant_id or assistant_id_of(access.agent.name)
    may_be_unbound = (edge.settings.langgraph_api or new.assistant_id) and not new.temporary
    if may_be_unbound and not thread_log.thread.runs:
        async with edge.nats.guard():
            unbound = await edge.threads.get(NO_AGENT, thread_log.thread.id).refresh()
        if unbound.runs:
            if not access.caller.sees(unbound):
                raise unknown_thread(unbound.id)
            return {"thread_metadata": unbound.metadata | names, "origin": unbound.origin}
    if allowed is None:
        metadata = storable(new.metadata) | (names if new.assistant_id else {})
        return {"thread_metadata": metadata, "origin": None}
    await access.refresh()
    if thread_log.thread.runs:
        return None
    value: dict[str, Any] = {"thread_id": as_uuid(thread_log.thread.id), "if_exists": "raise"}
    value["metadata"] = dict(new.metadata)
    await edge.authorize(access.caller, "create", value)
    metadata = storable(value["metadata"]) | names
    if not allowed.matches(metadata):
        message = "The project's handlers give a new thread metadata that their own filter hides."
        raise Refusal(403, "forbidden", message)
    return {"thread_metadata": metadata, "origin": None}


async def _lack_of_budget(access: ThreadAccess, size: int) -> Refusal | None:
    """The refusal for a new run. A request that repeats an accepted run is not refused."""
    edge, identity, now = access.edge, access.caller.identity, time.time()
    limit = edge.settings.daily_tokens
    if (
        limit
        and (spent := await edge.usage.tokens(identity.sub if identity else None, now)) > limit
    ):
        reset = (now // DAY + 1) * DAY
        message = (
            f"You have used {spent} tokens today, and the limit is {limit} (--daily-tokens)."
            f" It resets at {datetime.fromtimestamp(reset, UTC):%Y-%m-%dT%H:%M:%SZ}."
        )
        return Refusal(429, "daily_tokens", message, retry_after=math.ceil(reset - now))
    return None if await edge.capacity.fits(size) else store_full()


async def _store(access: ThreadAccess, run_id: str, build: Callable[[Thread], Record]) -> Accepted:
    refusal: Refusal | None = None

    def decide(thread: Thread) -> Record | None:
        # A refusal is kept, not raised, so that `append` decides again on a freshly read thread.
        nonlocal refusal
        refusal = None
        try:
            return None if _stored(access.intact_thread(), run_id) else build(thread)
        except Refusal as refused:
            refusal = refused
            return None

    while True:
        await access.watch.log.append(decide)
        if access.allowed and (stored := _stored(access.thread, run_id)):
            return stored
        if refusal:
            raise refusal


def _check_limits(thread: Thread, if_busy: IfBusy, max_queued: int) -> None:
    if thread.pending and if_busy == "reject":
        message = (
            f"The thread is busy with run {quote(thread.pending[0].id)}. Wait for it, or choose to"
            " enqueue, interrupt or rollback: `if_busy` in AG-UI, else `multitask_strategy`."
        )
        raise Refusal(409, "thread_busy", message)
    queued = sum(run.claim is None and not run.abort_at for run in thread.pending)
    if if_busy == "enqueue" and queued + len(thread.scheduled) >= max_queued:
        message = f"{max_queued} runs wait on this thread, which is the limit (--max-queued)."
        raise Refusal(429, "too_many_queued", message)


def _accepted(
    access: ThreadAccess, thread: Thread, new: NewRun, key: str, trace: dict[str, str]
) -> Accepted:
    settings, caller, now = access.edge.settings, access.caller, time.time()
    return Accepted(
        run=new.id,
        at=now,
        key=key,
        request=new.request(thread),
        metadata=storable(new.metadata) if caller.filter else {},
        headers=new.headers,
        metered=bool(settings.daily_tokens),
        notifies=bool(settings.webhook_url),
        start_by=now + settings.queue_timeout,
        trace=trace,
        supersedes=new.if_busy if new.if_busy in ("interrupt", "rollback") else None,
        identity=caller.identity,
        admin=caller.admin,
        by_project=caller.project_user is not None,
        is_child=new.is_child,
    )


def config_after_handlers(given: RunConfig | None, kwargs: dict[str, Any]) -> RunConfig | None:
    """The run's config, with any keys that the project's handlers have set or removed."""
    config = given or RunConfig()
    context = dict(config.context)
    for changed in (kwargs.get("config", {}).get("configurable", {}), kwargs.get("context") or {}):
        context = {
            key: value
            for key, value in context.items()
            if key in changed or key not in config.context
        }
        context |= {
            k: v for k, v in changed.items() if k not in config.context or config.context[k] != v
        }
    return given if context == config.context else replace(config, context=storable(context))


def describe_run(config: RunConfig, given: Any, **fields: Any) -> dict[str, Any]:
    """A run as the project's auth handlers see it, in the shape of the SDK's `RunsCreate`."""
    options = {"configurable": dict(config.context), "metadata": dict(config.metadata)}
    kwargs = {"input": given, "config": options, "context": dict(config.context)}
    return {"status": "pending", "metadata": dict(config.metadata), "kwargs": kwargs, **fields}

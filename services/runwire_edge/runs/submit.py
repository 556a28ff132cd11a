"""Submitting a run: storing its "accepted" record."""

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from runwire.agui.input import RunInput
from runwire.core.records import Accepted, RunConfig
from runwire.core.thread import Run, Thread
from runwire.errors import Refusal, quote
from runwire.project.user import assistant_id_of
from runwire.storage.usage import DAY
from runwire.telemetry.spans import sending
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.nats_guard import store_full, unavailable
from runwire_edge.runs.admission import CheckedState, admit
from runwire_edge.runs.thread_access import ThreadAccess

IfBusy = Literal["enqueue", "reject", "interrupt", "rollback"]

_LARGE_INPUT = 128 << 10


@dataclass(frozen=True)
class Submission:
    given: RunInput
    size: int
    """The bytes of the request's body."""
    if_busy: IfBusy
    legacy_interrupts: bool
    """The client answers interrupts through `forwardedProps`."""
    config: RunConfig | None
    headers: dict[str, str]
    """The request headers that the project wants its graphs to see."""
    details: dict[str, Any] = field(default_factory=dict)
    """The run as the project's auth handlers see it, and as they have changed it."""
    checked: CheckedState = field(default_factory=CheckedState)

    def describe(self, agent: str) -> dict[str, Any]:
        """Fill in `details`, in the shape of the SDK's `RunsCreate`."""
        config = self.config or RunConfig()
        messages = [{"role": m.role, "content": m.text} for m in self.given.messages[-1:]]
        options = {"configurable": dict(config.context), "metadata": dict(config.metadata)}
        self.details.update(
            assistant_id=as_uuid(assistant_id_of(agent)),
            run_id=as_uuid(self.given.run_id),
            status="pending",
            metadata=dict(config.metadata),
            multitask_strategy=self.if_busy,
            if_not_exists="create",
            after_seconds=0,
            kwargs={
                "input": {"messages": messages},
                "config": options,
                "context": dict(config.context),
            },
        )
        return self.details


class Submitted(NamedTuple):
    run: Run
    is_new: bool
    """False if the thread already had a run with this id, so that a request is safe to repeat."""


async def submit(access: ThreadAccess, submission: Submission) -> Submitted:
    edge, run_id, key = access.edge, submission.given.run_id, secrets.token_hex(6)
    edge.authenticator.check_guarded(access.agent)
    thread_metadata = await _metadata_if_new(access, submission)
    if submission.size > _LARGE_INPUT:
        await access.refresh()
        await submission.checked.check_ahead(access.agent, access.thread, submission.given)
    async with edge.nats.guard():
        refusal = await _lack_of_budget(access, submission.size)
        if len(submission.given.messages) > 1 and not access.watch.log.thread.runs:
            # The thread probably exists. For a new one, the first write finds that out for free.
            await access.watch.log.refresh()
        with sending(edge.bus.subjects, access.watch.log.thread, run_id) as trace:

            def build_record(thread: Thread) -> Accepted:
                _check_limits(thread, submission.if_busy, edge.settings.max_queued)
                if refusal:
                    raise refusal
                record = _accepted(access, thread, submission, key, trace)
                if thread.runs:
                    return record
                if thread_metadata is None:
                    raise unavailable("The thread was deleted just now.")
                return replace(record, thread_metadata=thread_metadata)

            run = await _store(access, run_id, build_record)
    return Submitted(run, run.key == key)


async def _metadata_if_new(access: ThreadAccess, submission: Submission) -> dict[str, Any] | None:
    """A first run also creates its thread, which the project's handlers must allow."""
    metadata, allowed = submission.details["metadata"], access.caller.filter
    if allowed is None:
        return storable(metadata)
    await access.refresh()
    if access.watch.log.thread.runs:
        return None
    names = {"graph_id": access.agent.name, "assistant_id": assistant_id_of(access.agent.name)}
    value = {
        "thread_id": submission.details["thread_id"],
        "metadata": dict(metadata),
        "if_exists": "raise",
    }
    await access.edge.authorize(access.caller, "create", value)
    metadata = storable(value["metadata"]) | names
    if not allowed.matches(metadata):
        message = "The project's handlers give a new thread metadata that their own filter hides."
        raise Refusal(403, "forbidden", message)
    return metadata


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


async def _store(access: ThreadAccess, run_id: str, build: Callable[[Thread], Accepted]) -> Run:
    refusal: Refusal | None = None

    def decide(thread: Thread) -> Accepted | None:
        # A refusal is kept, not raised, so that `append` decides again on a freshly read thread.
        nonlocal refusal
        refusal = None
        try:
            return None if run_id in access.intact_thread().by_id else build(thread)
        except Refusal as refused:
            refusal = refused
            return None

    while True:
        await access.watch.log.append(decide)
        if access.allowed and (run := access.thread.by_id.get(run_id)):
            return run
        if refusal:
            raise refusal


def _check_limits(thread: Thread, if_busy: IfBusy, max_queued: int) -> None:
    if thread.pending and if_busy == "reject":
        message = (
            f"The thread is busy with run {quote(thread.pending[0].id)}. Wait for it, or set"
            " `if_busy` to enqueue, interrupt or rollback."
        )
        raise Refusal(409, "thread_busy", message)
    queued = sum(run.claim is None and not run.abort_at for run in thread.pending)
    if if_busy == "enqueue" and queued >= max_queued:
        message = f"{queued} runs wait on this thread, which is the limit (--max-queued)."
        raise Refusal(429, "too_many_queued", message)


def _accepted(
    access: ThreadAccess, thread: Thread, submission: Submission, key: str, trace: dict[str, str]
) -> Accepted:
    settings, given, if_busy = access.edge.settings, submission.given, submission.if_busy
    now = time.time()
    return Accepted(
        run=given.run_id,
        at=now,
        key=key,
        request=admit(
            access.agent,
            thread,
            given,
            _config_of(submission),
            submission.legacy_interrupts,
            settings.max_depth,
            submission.checked,
        ),
        metadata=storable(submission.details["metadata"]) if access.caller.filter else {},
        headers=submission.headers,
        metered=bool(settings.daily_tokens),
        start_by=now + settings.queue_timeout,
        trace=trace,
        supersedes=if_busy if if_busy in ("interrupt", "rollback") else None,
        identity=access.caller.identity,
    )


def _config_of(submission: Submission) -> RunConfig | None:
    """The run's config, with any keys that the project's handlers have set or removed."""
    config, kwargs = submission.config or RunConfig(), submission.details["kwargs"]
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
    return (
        submission.config
        if context == config.context
        else replace(config, context=storable(context))
    )

"""What people add to a thread and its runs: a title, metadata, feedback, webhooks and so on."""

import time
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.core.chains import Chain
from runwire.core.expiry import Ttl
from runwire.core.records import Patched, Rated, WebhookSet
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.storage.outbox.feedback import publish_feedback
from runwire.storage.outbox.webhooks import queue_for_chain
from runwire.storage.room import making_room
from runwire_edge.access.permissions import Permission
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.value_checks import check_metadata

_MOST_WEBHOOKS = 10


async def patch_thread(
    access: ThreadAccess, title: str | None, metadata: dict[str, Any], ttl: Ttl | None = None
) -> Thread:
    access.grant.require(Permission.UPDATE_THREAD)

    def record(_: Thread) -> Patched | None:
        thread = access.existing_thread()
        merged = thread.metadata | metadata
        check_metadata(merged, access.resources.settings.max_depth)
        if not access.grant.allows(merged):
            raise Refusal(403, "forbidden", "With that `metadata` the thread would not be yours.")
        if title is None and ttl is None and merged == thread.metadata:
            return None
        now = time.time()
        expiry = ttl.starting(now) if ttl else None
        return Patched(at=now, title=title, metadata=metadata, expiry=expiry)

    await _admit(access, [title, metadata])
    await access.append(record)
    return access.existing_thread()


async def rate_run(
    access: ThreadAccess, run_id: str, score: float | None, comment: str | None
) -> Run:
    access.grant.require(Permission.UPDATE_THREAD)
    rated = Rated(run=run_id, at=time.time(), score=score, comment=comment)

    def record(_: Thread) -> Rated:
        if access.run(run_id).ended is None:
            raise Refusal(409, "run_not_ended", "Give feedback once the run has ended.")
        return rated

    await _admit(access, rated)
    await access.append(record)
    async with access.resources.nats.guard():
        await publish_feedback(access.resources.bus, access.thread, access.run(run_id), rated)
    return access.run(run_id)


async def set_webhook(access: ThreadAccess, webhook: WebhookSet) -> None:
    """Add, replace or remove a webhook of a chain. If no run is open, it is due at once."""
    access.grant.require(Permission.UPDATE_THREAD, Permission.CREATE_RUN)

    def record(_: Thread) -> WebhookSet | None:
        known = access.own_thread().webhooks.get(access.run(webhook.run).id, {})
        if webhook.url and len(known.keys() | {webhook.id}) > _MOST_WEBHOOKS:
            message = f"It has {_MOST_WEBHOOKS} webhooks, which is the limit. Remove one."
            raise Refusal(409, "too_many_webhooks", message)
        old = known.get(webhook.id, WebhookSet(run=webhook.run, id=webhook.id, at=0))
        return None if replace(old, at=webhook.at) == webhook else webhook

    await _admit(access, webhook)
    await access.append(record)
    chain = Chain.starting_with(access.thread, access.run(webhook.run))
    if webhook.url and chain.settled and not chain.open_run:
        async with access.resources.nats.guard():
            await queue_for_chain(access.resources.bus, chain.thread, chain.runs[-1], webhook)


async def unlist_run(access: ThreadAccess, run: Run) -> None:
    """Take an ended run out of the LangGraph API. What it did to the thread stays."""
    access.grant.require(Permission.DELETE_THREAD)
    if run.ended is None:
        raise Refusal(409, "run_not_ended", "Cancel the run before you delete it.")

    def record(thread: Thread) -> Patched | None:
        is_there = thread.by_id.get(run.id) is run and not run.unlisted
        return Patched(at=time.time(), unlisted_run=run.id) if is_there else None

    with making_room(access.resources.bus):
        await access.append(record)


async def _admit(access: ThreadAccess, annotation: object) -> None:
    async with access.resources.nats.guard():
        await access.resources.bus.capacity.admit_input(len(msgspec.json.encode(annotation)))

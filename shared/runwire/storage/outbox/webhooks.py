"""The webhooks that are due. Whoever stores a run's closing events first queues them here.

That can happen twice, and the receiver can tell by the delivery's id.
"""

import hashlib
from collections.abc import AsyncIterator

import msgspec

from runwire.core.chains import Chain
from runwire.core.records import WebhookSet
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.journal import Journal
from runwire.storage.bus import Bus


class DueWebhook(msgspec.Struct, frozen=True, kw_only=True):
    agent: str
    thread_id: str
    run_id: str
    run_key: str
    ended_at: float
    url: str | None
    """None for the operator's webhook."""
    of_chain: tuple[str, str] | None = None
    """For a `WebhookSet`, its run and its id."""

    @property
    def id(self) -> str:
        if self.of_chain:
            digest = hashlib.sha256(msgspec.json.encode([self.of_chain, self.url])).hexdigest()
            return f"msg_{self.run_key}_{digest[:16]}"
        return f"msg_{self.run_key}_{'run' if self.url else 'operator'}"


async def queue_webhooks(bus: Bus, thread: Thread, run: Run) -> None:
    urls: list[str | None] = [run.options.webhook] if run.options.webhook else []
    asks = any(interrupt not in run.before.interrupts for interrupt in run.after.interrupts)
    if run.accepted.notifies and (asks or run.status == "error"):
        urls.append(None)
    for url in urls:
        await _queue(bus, thread, run, url)
    for first, webhooks in list(thread.webhooks.items()):
        if webhooks and run in Chain.starting_with(thread, thread.by_id[first]).runs:
            for webhook in list(webhooks.values()):
                await queue_for_chain(bus, thread, run, webhook)


async def queue_for_chain(bus: Bus, thread: Thread, ended: Run, webhook: WebhookSet) -> None:
    await _queue(bus, thread, ended, webhook.url, (webhook.run, webhook.id))


async def _queue(
    bus: Bus, thread: Thread, run: Run, url: str | None, of_chain: tuple[str, str] | None = None
) -> None:
    assert run.ended is not None
    due = DueWebhook(
        agent=thread.agent,
        thread_id=thread.id,
        run_id=run.id,
        run_key=run.key,
        ended_at=run.ended.at,
        url=url,
        of_chain=of_chain,
    )
    subject = bus.subjects.of("webhooks", "due")
    await bus.store(subject, msgspec.json.encode(due), {"Nats-Msg-Id": due.id})


async def pending_webhooks(bus: Bus) -> AsyncIterator[tuple[int, DueWebhook]]:
    """Each with its sequence. A work queue allows no second consumer, so they are read singly."""
    journal, after = Journal.of_stream(bus, "webhooks"), 0
    while stored := await journal.next(after):
        yield (after := stored.seq), msgspec.json.decode(stored.data, type=DueWebhook)

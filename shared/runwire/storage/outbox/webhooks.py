"""The webhooks that are due. Whoever stores a run's closing events first queues them here.

That can happen twice, and the receiver can tell by the delivery's id.
"""

from collections.abc import AsyncIterator

import msgspec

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

    @property
    def id(self) -> str:
        return f"msg_{self.run_key}_{'run' if self.url else 'operator'}"


async def queue_webhooks(bus: Bus, thread: Thread, run: Run) -> None:
    assert run.ended is not None
    urls: list[str | None] = [run.options.webhook] if run.options.webhook else []
    asks = any(interrupt not in run.before.interrupts for interrupt in run.after.interrupts)
    if run.accepted.notifies and (asks or run.status == "error"):
        urls.append(None)
    for url in urls:
        due = DueWebhook(
            agent=thread.agent,
            thread_id=thread.id,
            run_id=run.id,
            run_key=run.key,
            ended_at=run.ended.at,
            url=url,
        )
        subject = bus.subjects.of("webhooks", "due")
        await bus.store(subject, msgspec.json.encode(due), {"Nats-Msg-Id": due.id})


async def pending_webhooks(bus: Bus) -> AsyncIterator[tuple[int, DueWebhook]]:
    """Each with its sequence. A work queue allows no second consumer, so they are read singly."""
    journal, after = Journal.of_stream(bus, "webhooks"), 0
    while stored := await journal.next(after):
        yield (after := stored.seq), msgspec.json.decode(stored.data, type=DueWebhook)

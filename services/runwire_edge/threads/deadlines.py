"""Closes the interrupts that nobody has answered in time, with a run that cancels them.

That run and a person's answer are both appended by compare-and-swap, and each is built only if the
other is not there. So exactly one wins, on any number of edges. `runs/answering.py` has the other.
"""

import asyncio
import logging
import secrets
import time
import uuid
from contextlib import suppress
from functools import partial

from runwire.agui.input import Answer
from runwire.core.deadlines import deadline_of, expired
from runwire.core.records import Accepted
from runwire.core.requests import RunOptions, Turn
from runwire.core.thread import Thread
from runwire.errors import NewerFormat, Refusal
from runwire.nats.connection import BrokerError, StoreFull
from runwire.settings import EdgeSettings
from runwire.telemetry.spans import new_trace
from runwire_edge.index.queries import past_deadline
from runwire_edge.threads.continuing import continued_run, in_name_of, settings_of_edge
from runwire_edge.threads.store import ThreadStore

log = logging.getLogger("runwire.edge")

_LOOK_EVERY = 0.5
# With no timeout of its own, an edge still honours the deadlines that were set before.
_LOOK_SELDOM = 30.0
_FIRST_RETRY = 60.0
_REASON = {"reason": "Nobody answered before the deadline."}


async def close_expired(store: ThreadStore, *, has_project_auth: bool) -> None:
    settings = store.resources.settings
    timeout = settings.approval_timeout
    closing = partial(closing_run, settings, has_project_auth=has_project_auth)
    while True:
        await asyncio.sleep(_LOOK_EVERY if timeout else _LOOK_SELDOM)
        now = time.time()
        overdue = partial(past_deadline, now=now, asked_before=now - timeout if timeout else 0)
        with suppress(Refusal):  # The index is not ready.
            for ids in await store.index.ask(overdue):
                try:
                    await store.logs.get(*ids).append(closing)
                except (BrokerError, StoreFull, NewerFormat) as error:
                    log.warning("An interrupt could not be closed at its deadline: %s", error)


def closing_run(
    settings: EdgeSettings, thread: Thread, *, has_project_auth: bool
) -> Accepted | None:
    now, timeout = time.time(), settings.approval_timeout
    if thread.pending or not (interrupts := expired(thread, timeout, now)):
        return None
    last = thread.runs[-1]
    if last.accepted.is_deadline and last.ended and interrupts[0] in last.asked:
        # That run has failed. Each further one waits as long as the thread has been overdue.
        overdue = last.ended.at - deadline_of(thread, interrupts[0], timeout)
        if now < last.ended.at + max(_FIRST_RETRY, overdue):
            return None
    asked = continued_run(thread) or last
    answers = [Answer(interrupt_id=i.id, status="cancelled", payload=_REASON) for i in interrupts]
    accepted = Accepted(
        run=str(uuid.uuid4()),
        at=now,
        key=secrets.token_hex(6),
        request=Turn(resume=answers, partial=True),
        options=RunOptions(assistant_id=asked.options.assistant_id),
        trace=new_trace(),
        metadata=asked.accepted.metadata,
        lineage=asked.accepted.lineage,
        is_deadline=True,
        **settings_of_edge(settings, now, asked.options.assistant_id),
    )
    return in_name_of(asked, accepted, has_project_auth=has_project_auth)

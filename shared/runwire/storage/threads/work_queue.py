"""An agent's work queue: a durable consumer on the logs of its threads.

A delivery is not a job. It only tells a worker to run `next_step` on that thread. So a consumer can
be deleted and created again at any time, as long as it starts before the oldest open run.
"""

import itertools
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

from runwire.errors import quote
from runwire.nats.connection import BrokerError, Connection, Unavailable
from runwire.nats.fast_client import Incoming
from runwire.nats.journal import Journal, StoredMessage, delivered, parse_reply
from runwire.nats.positions import Position, Reconnects, is_lost
from runwire.nats.pulling import Puller, consumer_info, delete_durable, ensure_durable, is_ahead
from runwire.nats.receipts import Receipt
from runwire.nats.subjects import subject_token
from runwire.storage.bus import Bus
from runwire.storage.headers import DUE_HEADER, THREAD_HEADER, WAKE_HEADER
from runwire.storage.threads.summary import summary_of

log = logging.getLogger("runwire.bus")

# A new consumer looks for open runs among this many of the newest records.
_RECORDS_SEARCHED = 200_000


def _consumer(agent: str) -> str:
    return f"workers_{subject_token(agent)}"


async def first_open(bus: Bus, agent: str) -> int | None:
    """The first sequence that an agent's workers have not acknowledged, or None."""
    info = await consumer_info(bus, "threads", _consumer(agent))
    if info is None or not (info["num_pending"] or info["num_ack_pending"]):
        return None
    return int(info["ack_floor"]["stream_seq"]) + 1


async def acknowledged_through(bus: Bus, agent: str) -> int:
    """The sequence up to which an agent's workers have acknowledged every record."""
    info = await consumer_info(bus, "threads", _consumer(agent))
    return int(info["ack_floor"]["stream_seq"]) if info else 0


async def forget_dead_pulls(connection: Connection, agent: str) -> None:
    """NATS 2.9 would send a redelivery to a dead process, until it is asked about the consumer."""
    stream = connection.subjects.stream("threads")
    with suppress(Unavailable, BrokerError):
        await connection.call(f"$JS.API.CONSUMER.INFO.{stream}.{_consumer(agent)}")


async def drop_if_ahead(bus: Bus, agent: str) -> None:
    """Delete a consumer that would skip new runs. A worker then creates it again."""
    info = await consumer_info(bus, "threads", _consumer(agent))
    if info and await is_ahead(bus, "threads", info):
        log.error(
            "NATS has lost the newest records of the thread log. The work queue of %s had come to"
            " sequence %d, which is past the end, so it is rebuilt. Runs that were accepted in the"
            " lost part are gone.",
            quote(agent),
            info["delivered"]["stream_seq"],
        )
        await delete_durable(bus, "threads", _consumer(agent))


async def drop_stranding(bus: Bus, agent: str) -> None:
    """Delete a consumer that has passed an open run. A worker then creates it again."""
    log.error(
        "NATS has lost the newest records of the thread log. The work queue of %s has passed a run"
        " that is still open, so it is rebuilt.",
        quote(agent),
    )
    await delete_durable(bus, "threads", _consumer(agent))


async def _start_of_open_runs(bus: Bus, agent: str) -> dict[str, Any]:
    own = bus.subjects.of("threads", agent) + "."
    if await Journal(bus, "threads", own + "*").next(0) is None:
        return {"deliver_policy": "all"}
    journal = Journal.of_stream(bus, "threads")
    last = await journal.last_seq()
    read, more = max(0, last - _RECORDS_SEARCHED), True
    busy_since: dict[str, int] = {}
    scheduled: defaultdict[str, dict[int, float]] = defaultdict(dict)
    """For each thread, when its runs for later are due, by sequence."""
    while more and read < last:
        page, more = await journal.page(read, bodies=False)
        for stored in page:
            read = stored.seq
            if stored.subject.startswith(own) and not stored.unfinished:
                if (summary := summary_of(stored)).queued or summary.running:
                    busy_since.setdefault(stored.subject, read)
                else:
                    busy_since.pop(stored.subject, None)
                if due := stored.headers.get(DUE_HEADER):
                    scheduled[stored.subject][read] = float(due)
                elif summary.queued and (waiting := scheduled.get(stored.subject)):
                    scheduled[stored.subject] = {
                        s: at for s, at in waiting.items() if at > summary.at
                    }
    first = min([last + 1, *busy_since.values(), *itertools.chain(*scheduled.values())])
    return {"deliver_policy": "by_start_sequence", "opt_start_seq": first}


@dataclass(frozen=True, eq=False)
class Delivery:
    agent: str
    stored: StoredMessage
    receipt: Receipt
    reconnects: Reconnects
    """Counted from the moment that the delivery came."""

    @classmethod
    def of(cls, bus: Bus, agent: str, stored: StoredMessage, reply: str) -> "Delivery":
        return cls(agent, stored, Receipt(bus, reply), Reconnects(bus))

    @property
    def thread_id(self) -> str:
        return unquote(self.stored.headers[THREAD_HEADER])

    @property
    def times_delivered(self) -> int:
        return parse_reply(self.receipt.reply).times_delivered

    async def is_void(self, bus: Bus) -> bool:
        """Whether NATS has lost the record since. Its sequence may then stand for another one."""
        journal = Journal.of_stream(bus, "threads")
        return self.reconnects.happened and await is_lost(journal, Position.of(self.stored))


def work_queue(
    bus: Bus, agent: str, lease: float, take: Callable[[Delivery], Awaitable[None]]
) -> Puller:
    async def receive(message: Incoming) -> None:
        delivery = Delivery.of(bus, agent, delivered(message), message.reply)
        if WAKE_HEADER in delivery.stored.headers and not delivery.stored.unfinished:
            await take(delivery)
        else:
            await delivery.receipt.acknowledge()

    config = {
        "durable_name": _consumer(agent),
        "filter_subject": bus.subjects.of("threads", agent) + ".*",
        "ack_policy": "explicit",
        "ack_wait": int(lease * 1e9),
        "max_ack_pending": -1,
        "max_waiting": 16384,
    }

    async def ensure() -> None:
        await drop_if_ahead(bus, agent)
        await ensure_durable(bus, "threads", config, partial(_start_of_open_runs, bus, agent))

    return Puller(bus, "threads", _consumer(agent), ensure, receive)

"""A durable group of event readers, in which each run's messages keep their order.

JetStream hands each message to whichever member pulls next. Every message names the one before it
on its subject. A member holds a message back until it has handed out that earlier one itself, or
the whole group has acknowledged it. The oldest unacknowledged message never waits, so the group
always makes progress.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal

from cachetools import LRUCache

from runwire.errors import SetupError, quote
from runwire.nats.connection import BrokerError
from runwire.nats.fast_client import Incoming
from runwire.nats.headers import AFTER_HEADER
from runwire.nats.journal import Journal, StoredMessage, check_format, delivered
from runwire.nats.positions import START, Position, is_lost
from runwire.nats.pulling import Puller, consumer_info, delete_durable, ensure_durable, is_ahead
from runwire.nats.receipts import Receipt
from runwire.nats.subjects import subject_token
from runwire.storage.bus import Bus
from runwire.tasks import Tasks

Start = Literal["beginning", "now"] | datetime

log = logging.getLogger("runwire.bus")

# After NATS has lost events, a group goes back this far, to be sure of those that came since.
_REWIND = timedelta(minutes=10)

_AHEAD = 64
_MOST_OPEN = 4096


class ConsumerGroup:
    """One member's part in a group, on one shard of the events."""

    def __init__(self, bus: Bus, shard: str, name: str, agent: str | None, lease: float) -> None:
        self._bus = bus
        self._shard = shard
        self._newest = START
        self._name = name
        self._durable = f"group_{subject_token(name)}"
        self._filter = bus.subjects.under(shard, agent) if agent else ""
        self._lease = lease
        self._journal = Journal.of_stream(bus, shard)
        self._receipts: dict[int, Receipt] = {}
        """By sequence, the receipt of each message that this member has not yet acknowledged."""
        self._waiting: dict[int, StoredMessage] = {}
        self._handed: LRUCache[str, int] = LRUCache(4 * _MOST_OPEN)
        self._floor = 0
        self._restart_after: int | None = None
        """Where the group begins if its consumer has to be created again."""
        self._arrived = asyncio.Event()
        self._wants_more = asyncio.Event()
        self._tasks = Tasks()
        self._puller: Puller | None = None

    async def open(self, start: Start) -> None:
        """`start` counts only for a group that does not exist yet."""
        ensure = partial(self._ensure, start)
        self._puller = Puller(self._bus, self._shard, self._durable, ensure, self._take)
        await self._puller.open()
        self._wants_more.set()
        self._tasks.start_loop("pull events", partial(self._pull, self._puller))
        self._tasks.start_loop("extend the deadlines of events", self._extend_deadlines)

    async def close(self) -> None:
        """What is not acknowledged goes to the other members at once."""
        await self._tasks.cancel()
        if self._puller:
            await self._puller.close()
        if self._receipts:
            # This makes the server drop our last pull. NATS 2.9 would lose a redelivery to it.
            with suppress(TimeoutError, BrokerError):
                async with asyncio.timeout(1):
                    await consumer_info(self._bus, self._shard, self._durable)
        for receipt in self._receipts.values():
            await receipt.give_back()

    def take_due(self) -> StoredMessage | None:
        """The next message, if one is here and need not wait for another."""
        stored = next(filter(self._is_due, self._waiting.values()), None)
        if stored:
            check_format(stored)
            del self._waiting[stored.seq]
            self._handed[stored.subject] = stored.seq
            if len(self._waiting) < _AHEAD:
                self._wants_more.set()
        return stored

    async def until_due(self) -> None:
        pause = 0.005
        while not any(map(self._is_due, self._waiting.values())):
            self._wants_more.set()
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._waiting else None):
                    await self._arrived.wait()
            if self._waiting and not any(map(self._is_due, self._waiting.values())):
                await self._read_floor(stuck=pause > 0.2)
                pause = min(2 * pause, 0.25)

    async def ack(self, seq: int) -> None:
        if receipt := self._receipts.pop(seq, None):
            await receipt.acknowledge()

    def _is_due(self, stored: StoredMessage) -> bool:
        after = int(stored.headers[AFTER_HEADER])
        return after <= self._floor or self._handed.get(stored.subject) == after

    async def _read_floor(self, *, stuck: bool) -> None:
        if info := await consumer_info(self._bus, self._shard, self._durable):
            self._floor = max(self._floor, info["ack_floor"]["stream_seq"])
        if stuck:
            # The floor does not pass a message that expired or was deleted before its delivery.
            oldest = self._waiting[min(self._waiting)]
            after = int(oldest.headers[AFTER_HEADER])
            if after and await self._journal.at(after) is None:
                self._handed[oldest.subject] = after

    async def _take(self, message: Incoming) -> None:
        stored = delivered(message)
        self._newest = max(self._newest, Position.of(stored))
        if stored.seq not in self._receipts:
            self._waiting[stored.seq] = stored
            self._arrived.set()
        self._receipts[stored.seq] = Receipt(self._bus, message.reply)
        if len(self._waiting) >= _AHEAD:
            self._wants_more.clear()

    async def _pull(self, puller: Puller) -> None:
        while True:
            await self._wants_more.wait()
            await puller.pull(_AHEAD)

    async def _extend_deadlines(self) -> None:
        while True:
            await asyncio.sleep(self._lease / 3)
            for receipt in list(self._receipts.values()):
                await receipt.extend()

    async def _ensure(self, start: Start) -> None:
        if await self._stream_went_back():
            log.error(
                "NATS has lost the newest events. The group %s goes back, and may get some again.",
                quote(self._name),
            )
            info = await consumer_info(self._bus, self._shard, self._durable)
            recent = await self._sequence_before(datetime.now(UTC) - _REWIND)
            self._restart_after = min(recent, info["ack_floor"]["stream_seq"]) if info else 0
            await delete_durable(self._bus, self._shard, self._durable)
            self._floor, self._newest, self._waiting, self._receipts = 0, START, {}, {}
            self._handed.clear()

        async def place() -> dict[str, Any]:
            after = self._restart_after
            after = await self._sequence_before(start) if after is None else after
            return {"deliver_policy": "by_start_sequence", "opt_start_seq": after + 1}

        config = {
            "durable_name": self._durable,
            "filter_subject": self._filter,
            "ack_policy": "explicit",
            "ack_wait": int(self._lease * 1e9),
            "max_ack_pending": _MOST_OPEN,
        }
        existing = await ensure_durable(self._bus, self._shard, config, place)
        if existing.get("filter_subject", "") != self._filter:
            raise SetupError(
                f"The group {quote(self._name)} exists with another `agent`. Use a new name."
            )
        self._floor = max(self._floor, existing["opt_start_seq"] - 1)
        self._restart_after = self._floor

    async def _stream_went_back(self) -> bool:
        info = await consumer_info(self._bus, self._shard, self._durable)
        if info and await is_ahead(self._bus, self._shard, info):
            return True
        return await is_lost(self._journal, self._newest, expires=True)

    async def _sequence_before(self, start: Start) -> int:
        if not isinstance(start, datetime):
            return 0 if start == "beginning" else await self._journal.last_seq()
        stream = self._bus.subjects.stream(self._shard)
        config = {
            "deliver_policy": "by_start_time",
            "opt_start_time": start.astimezone(UTC).isoformat(),
            "ack_policy": "none",
            "inactive_threshold": 10**9,
        }
        body = {"stream_name": stream, "config": config}
        info = await self._bus.api(f"CONSUMER.CREATE.{stream}", body)
        return int(info["delivered"]["stream_seq"])

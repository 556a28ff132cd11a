"""A durable group of event readers, in which each run's messages keep their order.

JetStream hands each message to whichever member pulls next. Every message names the one before it
on its subject. A member holds a message back until it has handed out that earlier one itself, or
the whole group has acknowledged it. The oldest unacknowledged message never waits, so the group
always makes progress.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from cachetools import LRUCache

from runwire.errors import SetupError, quote
from runwire.nats.connection import BrokerError
from runwire.nats.fast_client import Incoming
from runwire.nats.headers import AFTER_HEADER
from runwire.nats.journal import Journal, StoredMessage, check_format, delivered
from runwire.nats.pulling import Puller, consumer_info, create_durable
from runwire.nats.subjects import subject_token
from runwire.storage.bus import Bus
from runwire.tasks import Tasks

Start = Literal["beginning", "now"] | datetime

_AHEAD = 64
_MOST_OPEN = 4096


class ConsumerGroup:
    def __init__(self, bus: Bus, name: str, agent: str | None, lease: float) -> None:
        self._bus = bus
        self._name = name
        self._durable = f"group_{subject_token(name)}"
        self._filter = bus.subjects.under("events", agent) if agent else ""
        self._lease = lease
        self._journal = Journal(bus, "events", bus.subjects.under("events"))
        self._replies: dict[int, str] = {}
        """The reply subject of each message that this member has not yet acknowledged."""
        self._waiting: dict[int, StoredMessage] = {}
        self._handed: LRUCache[str, int] = LRUCache(4 * _MOST_OPEN)
        self._floor = 0
        self._arrived = asyncio.Event()
        self._wants_more = asyncio.Event()
        self._tasks = Tasks()
        self._puller: Puller | None = None

    async def open(self, start: Start) -> None:
        """`start` counts only for a group that does not exist yet."""
        config = await self._config(start)
        if config.get("filter_subject", "") != self._filter:
            raise SetupError(
                f"The group {quote(self._name)} exists with another `agent`. Use a new name."
            )
        self._floor = config["opt_start_seq"] - 1
        self._puller = Puller(self._bus, "events", config, self._take)
        await self._puller.open()
        self._wants_more.set()
        self._tasks.start_loop("pull events", partial(self._pull, self._puller))
        self._tasks.start_loop("extend the deadlines of events", self._extend_deadlines)

    async def close(self) -> None:
        """What is not acknowledged goes to the other members at once."""
        await self._tasks.cancel()
        if self._puller:
            await self._puller.close()
        if self._replies:
            # This makes the server drop our last pull. NATS 2.9 would lose a redelivery to it.
            with suppress(TimeoutError, BrokerError):
                async with asyncio.timeout(1):
                    await consumer_info(self._bus, "events", self._durable)
        for reply in self._replies.values():
            await self._bus.publish(reply, b"-NAK")

    async def next(self) -> StoredMessage:
        pause = 0.005
        while (stored := next(filter(self._is_due, self._waiting.values()), None)) is None:
            self._wants_more.set()
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._waiting else None):
                    await self._arrived.wait()
            if self._waiting and not any(map(self._is_due, self._waiting.values())):
                await self._read_floor(stuck=pause > 0.2)
                pause = min(2 * pause, 0.25)
        check_format(stored)
        del self._waiting[stored.seq]
        self._handed[stored.subject] = stored.seq
        if len(self._waiting) < _AHEAD:
            self._wants_more.set()
        return stored

    async def ack(self, seq: int) -> None:
        if reply := self._replies.pop(seq, None):
            await self._bus.publish(reply, b"+ACK")

    def _is_due(self, stored: StoredMessage) -> bool:
        after = int(stored.headers[AFTER_HEADER])
        return after <= self._floor or self._handed.get(stored.subject) == after

    async def _read_floor(self, *, stuck: bool) -> None:
        if info := await consumer_info(self._bus, "events", self._durable):
            self._floor = max(self._floor, info["ack_floor"]["stream_seq"])
        if stuck:
            # The floor does not pass a message that expired or was deleted before its delivery.
            oldest = self._waiting[min(self._waiting)]
            after = int(oldest.headers[AFTER_HEADER])
            if after and await self._journal.at(after) is None:
                self._handed[oldest.subject] = after

    async def _take(self, message: Incoming) -> None:
        stored = delivered(message)
        if stored.seq not in self._replies:
            self._waiting[stored.seq] = stored
            self._arrived.set()
        self._replies[stored.seq] = message.reply
        if len(self._waiting) >= _AHEAD:
            self._wants_more.clear()

    async def _pull(self, puller: Puller) -> None:
        while True:
            await self._wants_more.wait()
            await puller.pull(_AHEAD)

    async def _extend_deadlines(self) -> None:
        while True:
            await asyncio.sleep(self._lease / 3)
            for reply in list(self._replies.values()):
                await self._bus.publish(reply, b"+WPI")

    async def _config(self, start: Start) -> dict[str, Any]:
        """Members that begin together may each pick a start. The first to create it wins."""
        refusal = None
        while (info := await consumer_info(self._bus, "events", self._durable)) is None:
            if refusal:
                raise refusal
            try:
                await create_durable(self._bus, "events", await self._new_config(start))
            except BrokerError as error:
                refusal = error
        return {**info["config"], "ack_wait": int(self._lease * 1e9)}

    async def _new_config(self, start: Start) -> dict[str, Any]:
        return {
            "durable_name": self._durable,
            "filter_subject": self._filter,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": await self._sequence_before(start) + 1,
            "ack_policy": "explicit",
            "max_ack_pending": _MOST_OPEN,
        }

    async def _sequence_before(self, start: Start) -> int:
        if not isinstance(start, datetime):
            return 0 if start == "beginning" else (await self._journal.stream_state())["last_seq"]
        stream = self._bus.subjects.stream("events")
        config = {
            "deliver_policy": "by_start_time",
            "opt_start_time": start.astimezone(UTC).isoformat(),
            "ack_policy": "none",
            "inactive_threshold": 10**9,
        }
        body = {"stream_name": stream, "config": config}
        info = await self._bus.api(f"CONSUMER.CREATE.{stream}", body)
        return int(info["delivered"]["stream_seq"])

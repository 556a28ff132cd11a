"""An agent's work: a durable consumer on the thread logs. A delivery means "look at this"."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import msgspec

from runwire.bus import names
from runwire.bus.connection import NO_CONSUMER, BrokerError, Incoming, Unsubscribe, status
from runwire.bus.jetstream import Bus
from runwire.bus.journal import Stored, delivered

_PULL_SECONDS = 2


def _consumer(agent: str) -> str:
    return f"workers_{names.token(agent)}"


async def first_open(bus: Bus, agent: str) -> int | None:
    """No record of an agent before this sequence waits for a worker. None if none waits at all."""
    try:
        info = await bus.api(f"CONSUMER.INFO.{bus.names.stream('threads')}.{_consumer(agent)}")
    except BrokerError as error:
        if error.code != NO_CONSUMER:
            raise
        return None
    waits = info["num_pending"] or info["num_ack_pending"]
    return info["ack_floor"]["stream_seq"] + 1 if waits else None


@dataclass(frozen=True, eq=False)
class Delivery:
    agent: str
    stored: Stored
    reply: str

    @property
    def thread_id(self) -> str:
        return unquote(self.stored.headers[names.THREAD])

    async def ack(self, bus: Bus) -> None:
        await bus.publish(self.reply, b"+ACK")

    async def give_back(self, bus: Bus) -> None:
        await bus.publish(self.reply, b"-NAK")


class Queue:
    def __init__(
        self, bus: Bus, agent: str, lease: float, take: Callable[[Delivery], Awaitable[None]]
    ) -> None:
        self._bus = bus
        self._agent = agent
        self._lease = lease
        self._take = take
        self._stream = bus.names.stream("threads")
        self._name = _consumer(agent)
        self._inbox = bus.new_inbox()
        self._credit = 0
        self._healthy = True
        self._spent = asyncio.Event()
        self._unsubscribe: Unsubscribe | None = None

    async def open(self) -> None:
        await self._create()
        self._unsubscribe = await self._bus.subscribe(self._inbox, self._receive)
        self._bus.on_reconnect.add(self._spent.set)

    async def close(self) -> None:
        self._bus.on_reconnect.discard(self._spent.set)
        if self._unsubscribe:
            await self._unsubscribe()

    async def pull(self, count: int) -> None:
        """Ask for deliveries, and wait until they have come or the request has lapsed.

        One subscription outlives all pulls, so a delivery that comes late is still taken.
        """
        if not self._healthy:
            await asyncio.sleep(0.1)
            await self._create()
        self._credit, self._healthy = count, False
        self._spent.clear()
        request = msgspec.json.encode({"batch": count, "expires": _PULL_SECONDS * 10**9})
        subject = f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{self._name}"
        await self._bus.publish(subject, request, self._inbox)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PULL_SECONDS + 1):
                await self._spent.wait()

    async def _create(self) -> None:
        config = {
            "durable_name": self._name,
            "filter_subject": self._bus.names.subject("threads", self._agent) + ".*",
            "deliver_policy": "all",
            "ack_policy": "explicit",
            "ack_wait": int(self._lease * 1e9),
            "max_ack_pending": -1,
            "max_waiting": 16384,
        }
        body = {"stream_name": self._stream, "config": config}
        await self._bus.api(f"CONSUMER.DURABLE.CREATE.{self._stream}.{self._name}", body)

    async def _receive(self, message: Incoming) -> None:
        if code := status(message):
            self._healthy = code == "408"
            self._spent.set()
            return
        delivery = Delivery(self._agent, delivered(message), message.reply)
        if names.WAKE in delivery.stored.headers and not delivery.stored.unfinished:
            await self._take(delivery)
        else:
            await delivery.ack(self._bus)
        self._credit -= 1
        self._healthy = True
        if self._credit <= 0:
            self._spent.set()

"""Pulling from a durable consumer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from runwire.nats.connection import BrokerError
from runwire.nats.fast_client import Incoming, Receive, Unsubscribe
from runwire.nats.jetstream import JetStream
from runwire.nats.journal import Journal, parse_reply

_PULL_SECONDS = 2
_NO_CONSUMER = 10014


async def consumer_info(bus: JetStream, kind: str, name: str) -> dict[str, Any] | None:
    try:
        return await bus.api(f"CONSUMER.INFO.{bus.subjects.stream(kind)}.{name}")
    except BrokerError as error:
        if error.code != _NO_CONSUMER:
            raise
        return None


async def _create_durable(bus: JetStream, kind: str, config: dict[str, Any]) -> None:
    stream = bus.subjects.stream(kind)
    body = {"stream_name": stream, "config": config}
    await bus.api(f"CONSUMER.DURABLE.CREATE.{stream}.{config['durable_name']}", body)


async def is_ahead(bus: JetStream, kind: str, info: dict[str, Any]) -> bool:
    """Whether a stream has lost messages that a consumer was given. It would skip as many."""
    return bool(info["delivered"]["stream_seq"] > await Journal.of_stream(bus, kind).last_seq())


async def delete_durable(bus: JetStream, kind: str, name: str) -> None:
    try:
        await bus.api(f"CONSUMER.DELETE.{bus.subjects.stream(kind)}.{name}")
    except BrokerError as error:
        if error.code != _NO_CONSUMER:
            raise


async def ensure_durable(
    bus: JetStream,
    kind: str,
    config: dict[str, Any],
    start: Callable[[], Awaitable[dict[str, Any]]],
) -> dict[str, Any]:
    """Create or update a consumer, and return its configuration.

    `start` gives the fields that say where a new one begins. Processes that create it together may
    each pick another start, and the first wins.
    """
    refusal = None
    while (info := await consumer_info(bus, kind, config["durable_name"])) is None:
        if refusal:
            raise refusal
        try:
            await _create_durable(bus, kind, config | await start())
        except BrokerError as error:
            refusal = error
    existing: dict[str, Any] = info["config"]
    if existing["ack_wait"] != config["ack_wait"]:
        await _create_durable(bus, kind, existing | {"ack_wait": config["ack_wait"]})
    return existing


class Puller:
    def __init__(
        self,
        bus: JetStream,
        kind: str,
        name: str,
        ensure: Callable[[], Awaitable[None]],
        take: Receive,
    ) -> None:
        """`ensure` makes sure that the consumer exists. It is called again after any trouble."""
        self.backlog = 0
        """How many messages waited behind the last one that came."""
        self._bus = bus
        self._ensure = ensure
        self._take = take

        self._path = f"{bus.subjects.stream(kind)}.{name}"
        self._inbox = bus.new_inbox()
        self._credit = 0
        self._healthy = True
        self._spent = asyncio.Event()
        self._unsubscribe: Unsubscribe | None = None

    async def open(self) -> None:
        await self._ensure()
        self._unsubscribe = await self._bus.subscribe(self._inbox, self._receive)
        self._bus.on_reconnect.add(self._reconnected)

    async def close(self) -> None:
        self._bus.on_reconnect.discard(self._reconnected)
        if self._unsubscribe:
            await self._unsubscribe()

    async def pull(self, count: int) -> None:
        """Ask for messages, and wait until they have come or the request has expired.

        All pulls share one subscription, so a message that arrives late is still handled.
        """
        if not self._healthy:
            await asyncio.sleep(0.1)
            await self._ensure()
        self._credit, self._healthy = count, False
        self._spent.clear()
        request = msgspec.json.encode({"batch": count, "expires": _PULL_SECONDS * 10**9})
        await self._bus.publish(f"$JS.API.CONSUMER.MSG.NEXT.{self._path}", request, self._inbox)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PULL_SECONDS + 1):
                await self._spent.wait()

    def _reconnected(self) -> None:
        self._healthy = False
        self._spent.set()

    async def _receive(self, message: Incoming) -> None:
        if code := message.status:
            self._healthy, self.backlog = code == "408", 0
            self._spent.set()
            return
        self.backlog = parse_reply(message.reply).pending
        await self._take(message)
        self._credit -= 1
        self._healthy = True
        if self._credit <= 0:
            self._spent.set()

"""Pulling from a durable consumer."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec

from runwire.nats.connection import BrokerError
from runwire.nats.fast_client import Incoming, Receive, Unsubscribe
from runwire.nats.jetstream import JetStream
from runwire.nats.journal import parse_reply

_PULL_SECONDS = 2
_NO_CONSUMER = 10014


async def consumer_info(bus: JetStream, kind: str, name: str) -> dict[str, Any] | None:
    try:
        return await bus.api(f"CONSUMER.INFO.{bus.subjects.stream(kind)}.{name}")
    except BrokerError as error:
        if error.code != _NO_CONSUMER:
            raise
        return None


async def create_durable(bus: JetStream, kind: str, config: dict[str, Any]) -> None:
    stream = bus.subjects.stream(kind)
    body = {"stream_name": stream, "config": config}
    await bus.api(f"CONSUMER.DURABLE.CREATE.{stream}.{config['durable_name']}", body)


class Puller:
    def __init__(self, bus: JetStream, kind: str, config: dict[str, Any], take: Receive) -> None:
        self.backlog = 0
        """How many messages waited behind the last one that came."""
        self._bus = bus
        self._config = config
        self._take = take
        self._kind = kind
        self._path = f"{bus.subjects.stream(kind)}.{config['durable_name']}"
        self._inbox = bus.new_inbox()
        self._credit = 0
        self._healthy = True
        self._spent = asyncio.Event()
        self._unsubscribe: Unsubscribe | None = None

    async def open(self) -> None:
        await create_durable(self._bus, self._kind, self._config)
        self._unsubscribe = await self._bus.subscribe(self._inbox, self._receive)
        self._bus.on_reconnect.add(self._spent.set)

    async def close(self) -> None:
        self._bus.on_reconnect.discard(self._spent.set)
        if self._unsubscribe:
            await self._unsubscribe()

    async def pull(self, count: int) -> None:
        """Ask for messages, and wait until they have come or the request has expired.

        All pulls share one subscription, so a message that arrives late is still handled.
        """
        if not self._healthy:
            await asyncio.sleep(0.1)
            await create_durable(self._bus, self._kind, self._config)
        self._credit, self._healthy = count, False
        self._spent.clear()
        request = msgspec.json.encode({"batch": count, "expires": _PULL_SECONDS * 10**9})
        await self._bus.publish(f"$JS.API.CONSUMER.MSG.NEXT.{self._path}", request, self._inbox)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PULL_SECONDS + 1):
                await self._spent.wait()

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

"""Passes a client's message to whichever edge serves another request of that client.

Nothing is stored, so a message is lost if no edge listens for its key. All edges get each message,
which keeps listening free of cost. Such messages are rare.
"""

import asyncio
import hashlib
from collections.abc import Callable
from functools import partial

from runwire.errors import Refusal
from runwire.nats.fast_client import Incoming
from runwire_edge.nats_guard import NatsGuard

Receiver = Callable[[bytes], object]


class Relay:
    def __init__(self, nats: NatsGuard) -> None:
        self._nats = nats
        self._receivers: dict[str, list[Receiver]] = {}
        self._subscribing = asyncio.Lock()
        self._is_subscribed = False

    async def listen(self, key: str, receive: Receiver) -> Callable[[], None]:
        """Call the result once, to stop listening."""
        if not self._is_subscribed:
            await self._subscribe()
        self._receivers.setdefault(subject := self._subject(key), []).append(receive)
        return partial(self._remove, subject, receive)

    async def send(self, key: str, body: bytes) -> None:
        if len(body) > (most := self._nats.bus.max_body):
            raise Refusal(413, "too_large", f"This message can take at most {most} bytes.")
        async with self._nats.guard():
            await self._nats.bus.publish(self._subject(key), body)

    async def _subscribe(self) -> None:
        async with self._subscribing, self._nats.guard():
            if not self._is_subscribed:
                bus = self._nats.bus
                await bus.subscribe(bus.subjects.under("relay"), self._receive)
                self._is_subscribed = True

    async def _receive(self, message: Incoming) -> None:
        for receive in list(self._receivers.get(message.subject, ())):
            receive(message.data)

    def _remove(self, subject: str, receive: Receiver) -> None:
        self._receivers[subject].remove(receive)
        if not self._receivers[subject]:
            del self._receivers[subject]

    def _subject(self, key: str) -> str:
        return self._nats.bus.subjects.of("relay", hashlib.sha256(key.encode()).hexdigest())

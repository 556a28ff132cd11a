"""Keeps trouble with NATS from making an HTTP request hang."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runwire.errors import NewerFormat, Refusal
from runwire.nats.connection import BrokerError, StoreFull
from runwire.storage.bus import Bus
from runwire.storage.runs.streams import EventsGone

_TIMEOUT = 4.0


def unavailable(cause: str) -> Refusal:
    return Refusal(503, "unavailable", f"{cause} It is safe to send the same request again.")


def store_full() -> Refusal:
    message = (
        "The store of NATS is full, but for the room that running work needs."
        " Delete threads or store items, or give JetStream more storage."
    )
    return Refusal(503, "store_full", message, retry_after=30)


def cursor_expired() -> Refusal:
    message = (
        "These events are no longer stored. Reload the thread from its /events, with no cursor."
    )
    return Refusal(410, "cursor_expired", message)


class NatsGuard:
    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self._opened = False

    @property
    def available(self) -> bool:
        return self._opened and self.bus.connected

    async def open(self) -> None:
        await self.bus.open()
        self._opened = True

    @asynccontextmanager
    async def guard(self, timeout: float = _TIMEOUT) -> AsyncIterator[None]:
        """Wrap NATS calls that a client waits for. A timeout or a failure becomes a `Refusal`."""
        if not self.available:
            raise unavailable("This edge is not connected to NATS.")
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError:
            raise unavailable("NATS did not answer in time.") from None
        except StoreFull:
            raise store_full() from None
        except BrokerError as error:
            raise unavailable(f"NATS refused the request: {error}.") from None
        except EventsGone:
            raise cursor_expired() from None
        except NewerFormat as error:
            raise Refusal(503, "newer_format", str(error)) from None

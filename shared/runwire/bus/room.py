"""Whether the store has room for another run, and for the end of those in progress.

JetStream does not tell a client how large the server's store is. But it refuses to reserve more
than that for a stream, so an empty stream reserves what is in use plus a margin.
"""

import asyncio
import time
from contextlib import suppress

import msgspec

from runwire.bus.connection import BrokerError, Unavailable
from runwire.bus.jetstream import NO_STREAM, Bus

_FRESH_FOR = 0.1
_PATIENCE = 0.25
_LEAST_MARGIN, _MOST_MARGIN = 128 << 10, 256 << 20
# An input is stored in the log, in the events and in checkpoints.
_COPIES = 6


class Room:
    def __init__(self, bus: Bus, replicas: int) -> None:
        self._bus = bus
        self._replicas = replicas
        self._needed = self._reserved = 0
        self._refused: int | None = None
        self._looked = (0.0, 0)
        self._looking: asyncio.Task[None] | None = None

    async def fits(self, size: int) -> bool:
        """Only a refusal counts. Without an answer, the write itself will tell."""
        extra = _COPIES * size
        at, connects = self._looked
        stale = time.monotonic() > at + _FRESH_FOR or connects != self._bus.connects
        if stale or self._needed + extra > self._reserved:
            if self._looking is None or self._looking.done():
                self._looking = asyncio.create_task(self._look(extra))
            await asyncio.wait([self._looking], timeout=_PATIENCE)
        if self._refused is not None and self._needed + extra >= self._refused:
            return False
        self._needed += extra
        return True

    async def _look(self, extra: int) -> None:
        if self._looked[1] != self._bus.connects:
            self._reserved = 0
        self._looked, self._refused = (time.monotonic(), self._bus.connects), None
        with suppress(Unavailable, BrokerError):
            used = (await self._bus.call("$JS.API.INFO"))["storage"] // self._replicas
            self._needed = used + min(max(used // 2, _LEAST_MARGIN), _MOST_MARGIN)
            wanted = self._needed + extra
            if wanted > self._reserved and not (
                await self._reserve(wanted + wanted // 8) or await self._reserve(wanted)
            ):
                self._refused = wanted

    async def _reserve(self, size: int, verb: str = "UPDATE") -> bool:
        names = self._bus.names
        config = {
            "name": names.stream("reserve"),
            "subjects": [names.subject("reserve")],
            "storage": "file",
            "num_replicas": self._replicas,
            "max_bytes": size,
        }
        try:
            subject = f"$JS.API.STREAM.{verb}.{config['name']}"
            await self._bus.call(subject, msgspec.json.encode(config))
        except BrokerError as error:
            if error.code == NO_STREAM and verb == "UPDATE":
                return await self._reserve(size, "CREATE")
            if "insufficient storage" not in str(error):
                raise
            return False
        self._reserved = size
        return True

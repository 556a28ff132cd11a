"""Checks that JetStream has room for another run, and for the runs in progress to end.

JetStream does not tell a client how large the server's store is. But it refuses a stream whose
`max_bytes` would not fit. So Runwire keeps one empty stream, and sets its `max_bytes` to the bytes
in use plus a margin. If the server refuses that, the store is nearly full.
"""

import asyncio
import time
from contextlib import suppress

import msgspec

from runwire.nats.connection import BrokerError, Unavailable
from runwire.nats.jetstream import NO_STREAM, JetStream

_FRESH_FOR = 0.1
_PATIENCE = 0.25
_LEAST_MARGIN, _MOST_MARGIN = 128 << 10, 256 << 20
# An input is stored in the log, in the events and in checkpoints.
_COPIES = 6

_INSUFFICIENT_STORAGE = 10047


class Capacity:
    def __init__(self, bus: JetStream, replicas: int) -> None:
        self._bus = bus
        self._replicas = replicas
        self._needed = self._reserved = 0
        self._refused: int | None = None
        self._checked = (0.0, 0)
        self._checking: asyncio.Task[None] | None = None

    async def fits(self, size: int) -> bool:
        """Whether an input of `size` bytes fits. If NATS does not answer in time, assume so."""
        extra = _COPIES * size
        at, connects = self._checked
        stale = time.monotonic() > at + _FRESH_FOR or connects != self._bus.connects
        if stale or self._needed + extra > self._reserved:
            if self._checking is None or self._checking.done():
                self._checking = asyncio.create_task(self._check(extra))
            await asyncio.wait([self._checking], timeout=_PATIENCE)
        if self._refused is not None and self._needed + extra >= self._refused:
            return False
        self._needed += extra
        return True

    async def _check(self, extra: int) -> None:
        if self._checked[1] != self._bus.connects:
            self._reserved = 0
        self._checked, self._refused = (time.monotonic(), self._bus.connects), None
        with suppress(Unavailable, BrokerError):
            used = (await self._bus.call("$JS.API.INFO"))["storage"] // self._replicas
            self._needed = used + min(max(used // 2, _LEAST_MARGIN), _MOST_MARGIN)
            wanted = self._needed + extra
            if wanted > self._reserved and not (
                await self._reserve(wanted + wanted // 8) or await self._reserve(wanted)
            ):
                self._refused = wanted

    async def _reserve(self, size: int, verb: str = "UPDATE") -> bool:
        names = self._bus.subjects
        config = {
            "name": names.stream("reserve"),
            "subjects": [names.of("reserve")],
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
            if error.code != _INSUFFICIENT_STORAGE:
                raise
            return False
        self._reserved = size
        return True

"""Checks that JetStream has room for another run, and for the runs in progress to end.

JetStream does not tell a client how large the server's store is. But it refuses a stream whose
`max_bytes` would not fit. So Runwire keeps one empty stream, and sets its `max_bytes` to the bytes
in use plus a margin. If the server refuses that, the store is nearly full. The reservation is given
up at once, since it would count against other deployments on the same server.
"""

import asyncio
import math
import random
import time
from contextlib import suppress

import msgspec

from runwire.nats.connection import BrokerError, Unavailable
from runwire.nats.jetstream import NO_STREAM, JetStream
from runwire.nats.positions import Reconnects

_FRESH_FOR = 0.1
# Until then a request with plenty of room does not wait for a new check.
_USABLE_FOR = 2.0
_TRIES = 3
_PATIENCE = 0.25
_LEAST_MARGIN, _MOST_MARGIN = 128 << 10, 256 << 20
# An input is stored in the log, in the events and in checkpoints.
_COPIES = 6

_INSUFFICIENT_STORAGE = 10047


class Capacity:
    def __init__(self, bus: JetStream, replicas: int) -> None:
        self._bus = bus
        self._replicas = replicas
        self._needed = self._proven = 0
        self._refused: int | None = None
        self._checked_at = -math.inf
        self._reconnects = Reconnects(bus)
        self._checking: asyncio.Task[None] | None = None

    async def fits(self, size: int) -> bool:
        """Whether an input of `size` bytes fits. If NATS does not answer in time, assume so."""
        extra = _COPIES * size
        age = math.inf if self._reconnects.happened else time.monotonic() - self._checked_at
        tight = self._needed + extra > self._proven
        if tight or age > _FRESH_FOR:
            if self._checking is None or self._checking.done():
                self._checking = asyncio.create_task(self._check(extra))
            if tight or age > _USABLE_FOR:
                await asyncio.wait([self._checking], timeout=_PATIENCE)
        if self._refused is not None and self._needed + extra >= self._refused:
            return False
        self._needed += extra
        return True

    async def _check(self, extra: int) -> None:
        if self._reconnects.reset():
            self._proven = 0
        self._checked_at, self._refused = time.monotonic(), None
        with suppress(Unavailable, BrokerError):
            used = (await self._bus.call("$JS.API.INFO"))["storage"] // self._replicas
            self._needed = used + min(max(used // 2, _LEAST_MARGIN), _MOST_MARGIN)
            wanted = self._needed + extra
            if wanted > self._proven and not await self._has_room(wanted):
                self._refused = wanted

    async def _has_room(self, wanted: int) -> bool:
        """Whether the server would store this many bytes.

        A refusal is tried again, in case another process held its reservation just then.
        """
        for size in (wanted + wanted // 8, *[wanted] * _TRIES):
            if await self._reserve(size):
                self._proven = size
                await self._reserve(1)
                return True
            await asyncio.sleep(random.uniform(0.002, 0.02))
        return False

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
        return True

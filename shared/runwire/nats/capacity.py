"""Keeps JetStream's store from filling up, by refusing the writes that can wait or fail alone.

The margin is half of what is in use, and at most 256 MiB. It is for the runs in progress to end.

| Write                              | Must leave free                                          |
|------------------------------------|----------------------------------------------------------|
| An item, an assistant or a cron    | One and a half margins, so that runs can still start     |
| A new run or thread                | The margin                                               |
| What a run stores as it goes       | The margin, and twice what the run has stored            |
| The same, for a small run          | A quarter of the margin, and four times what it has      |

A run's "ended" record can be as large as all that it has stored before. So a run that never stops
takes two thirds of the room at most, and new runs still start after it.

JetStream does not tell a client how large its store is. But it refuses a stream whose `max_bytes`
would not fit. So an edge finds the size by trying reservations on one empty stream, each of which
it gives up at once. It leaves the result in that stream's description, where workers read it.
"""

import asyncio
import logging
import math
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from runwire.nats.connection import BrokerError, StoreFull, Unavailable
from runwire.nats.jetstream import NO_STREAM, JetStream

log = logging.getLogger("runwire.bus")

_LEAST_MARGIN, _MOST_MARGIN = 128 << 10, 256 << 20
# An input is stored in the log, the events, the frames and the checkpoints. Its run must then
# leave twice as much.
_COPIES = 14
# Seconds for which the figures are used. With this much room to spare, they are used for longer.
_FRESH_FOR, _FRESH_WITH_PLENTY, _PLENTY = 0.05, 2.0, 1 << 30
_PATIENCE = 0.25
_WATCH_EVERY, _MEASURE_EVERY = 5.0, 300.0
_WARNING_SHARE = 0.8

_SMALLEST, _LARGEST, _PRECISION = 1 << 16, 1 << 50, 1.01
# Another deployment on the same server may hold a reservation just then.
_TRIES = 3
_INSUFFICIENT_STORAGE = 10047
_SIZE = "size="


def margin_for(used: int) -> int:
    return min(max(used // 2, _LEAST_MARGIN), _MOST_MARGIN)


def spare_for_run(margin: int, stored: int) -> int:
    """What must stay free, for a run to go on that has stored this many bytes."""
    return min(margin + 2 * stored, margin // 4 + 4 * stored)


def is_nearly_full(used: int, size: int) -> bool:
    return used + 2 * margin_for(used) > size or used > _WARNING_SHARE * size


class Capacity:
    """Until NATS has given the figures, everything fits."""

    def __init__(self, bus: JetStream) -> None:
        self.used = 0
        """Bytes in use at the last reading, and those that were admitted since."""
        self.size: int | None = None
        self._bus = bus
        self._replicas = 1
        self._measures = False
        self._read_at = self._size_read_at = -math.inf
        self._reading: asyncio.Task[None] | None = None

    async def admit_input(self, size: int) -> None:
        """Raise `StoreFull` unless a new run or thread with this many bytes fits."""
        await self._admit(_COPIES * size, lambda margin: margin)

    async def admit_copy(self, size: int) -> None:
        await self._admit(size, lambda margin: margin + size)

    async def admit_item(self, size: int) -> None:
        await self._admit(size, lambda margin: margin + margin // 2)

    async def admit_for_run(self, size: int, stored: int) -> None:
        """`stored` is all that the run has stored, with these bytes."""
        await self._admit(size, lambda margin: spare_for_run(margin, stored))

    async def is_nearly_full(self) -> bool:
        await self._read(with_size=True)
        return self.size is not None and is_nearly_full(self.used, self.size)

    async def excess(self) -> int:
        """How many bytes the store holds beyond its size, as far as that is known."""
        await self._read()
        return 0 if self.size is None else max(0, self.used - self.size)

    async def watch(self, replicas: int) -> None:
        """Keep the size and the bytes in use current, and log when the store is nearly full."""
        self._replicas, self._measures = replicas, True
        measured_at, connects, has_warned = 0.0, 0, False

        async def step() -> float:
            nonlocal measured_at, connects, has_warned
            with suppress(Unavailable, BrokerError):
                # An operator who is told that the store is full may give it more room.
                is_due = has_warned or time.monotonic() > measured_at + _MEASURE_EVERY
                if is_due or connects != self._bus.connects:
                    await self._measure()
                    measured_at, connects = time.monotonic(), self._bus.connects
            is_near = await self.is_nearly_full()
            if is_near and not has_warned:
                message = "The store of NATS is nearly full: %d of %d bytes. Delete some threads."
                log.warning(message, self.used, self.size)
            has_warned = is_near
            return _WATCH_EVERY if connects == self._bus.connects else _PATIENCE

        await self._bus.repeat(step)

    async def _admit(self, size: int, spare_for: Callable[[int], int]) -> None:
        def room() -> float:
            used = self.used + size
            return math.inf if self.size is None else self.size - used - spare_for(margin_for(used))

        age, has_plenty = time.monotonic() - self._read_at, _PLENTY < room() < math.inf
        if room() < 0 or age > (_FRESH_WITH_PLENTY if has_plenty else _FRESH_FOR):
            if self._reading is None or self._reading.done():
                self._reading = asyncio.create_task(self._read(with_size=room() < 0))
            if not has_plenty or age > 2 * _WATCH_EVERY:
                await asyncio.wait([self._reading], timeout=_PATIENCE)
        if room() < 0:
            raise StoreFull
        self.used += size

    async def _read(self, *, with_size: bool = False) -> None:
        self._read_at = now = time.monotonic()
        with suppress(Unavailable, BrokerError):
            is_due = with_size or self.size is None or now > self._size_read_at + _WATCH_EVERY
            if is_due and not self._measures:
                stream = self._bus.subjects.stream("reserve")
                config = (await self._bus.call(f"$JS.API.STREAM.INFO.{stream}"))["config"]
                if match := re.search(rf"{_SIZE}(\d+)", config.get("description", "")):
                    self.size, self._size_read_at = int(match[1]), now
                self._replicas = config["num_replicas"]
            self.used = (await self._bus.call("$JS.API.INFO"))["storage"] // self._replicas

    async def _measure(self) -> None:
        """Bisect, unless the size is still what it was."""
        fits, too_large = _SMALLEST, _LARGEST
        if self.size and await self._would_fit(self.size):
            fits, more = self.size, int(self.size * _PRECISION**2)
            if not await self._would_fit(more):
                return
        while too_large > fits * _PRECISION:
            middle = math.isqrt(fits * too_large)
            fits, too_large = (
                (middle, too_large) if await self._would_fit(middle) else (fits, middle)
            )
        self.size = fits
        await self._reserve(1)

    async def _would_fit(self, size: int) -> bool:
        for _ in range(_TRIES):
            if await self._reserve(size):
                await self._reserve(1)
                return True
            await asyncio.sleep(random.uniform(0.001, 0.01))
        return False

    async def _reserve(self, size: int, verb: str = "UPDATE") -> bool:
        names = self._bus.subjects
        config = {
            "name": names.stream("reserve"),
            "description": f"{_SIZE}{self.size}" if self.size else "",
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
                # A cluster refuses a new stream that is too large with another error.
                return await self._reserve(1, "CREATE") and await self._reserve(size)
            if error.code != _INSUFFICIENT_STORAGE:
                raise
            return False
        return True


class RunAllowance:
    """Counts what one attempt at a run stores. Once it has refused a write, it refuses all."""

    _CHECK_EVERY = 32 << 10

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._stored = self._unchecked = 0
        self._refusal: StoreFull | None = None

    async def admit(self, size: int) -> None:
        """Raises `StoreFull`."""
        self._stored, self._unchecked = self._stored + size, self._unchecked + size
        if self._unchecked >= self._CHECK_EVERY and not self._refusal:
            unchecked, self._unchecked = self._unchecked, 0
            try:
                await self._capacity.admit_for_run(unchecked, self._stored)
            except StoreFull as refusal:
                self._refusal = refusal
        if self._refusal:
            raise self._refusal

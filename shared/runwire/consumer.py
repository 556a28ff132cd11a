"""Reading every run's events from NATS, as a named and durable group."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Self

from runwire.agui import events
from runwire.agui.view import View
from runwire.core.cursor import Cursor
from runwire.nats.headers import KEY_HEADER, PIECE_HEADER
from runwire.nats.journal import StoredMessage
from runwire.settings import ConnectionSettings
from runwire.storage.bus import Bus
from runwire.storage.runs.consumer_group import ConsumerGroup, Start
from runwire.storage.runs.streams import Batch, Batcher, batches_until, ids_of
from runwire.tasks import until_first_ends

__all__ = ["Consumer", "Received", "events"]


@dataclass(frozen=True, slots=True)
class Received:
    agent: str
    thread_id: str
    run_id: str
    cursor: str
    """Unique to this event. An edge takes it as `Last-Event-ID`."""
    event: events.Event
    withdrawn: frozenset[str]
    """For a MESSAGES_SNAPSHOT, the ids of the run's messages that it removes."""
    ack: Callable[[], Awaitable[None]] = field(repr=False)
    """Acknowledge this event, and all that this process received before it."""


class Consumer:
    """An async context manager, and an endless iterator of events. Each comes at least once."""

    def __init__(
        self,
        group: str,
        *,
        agent: str | None = None,
        start: Start = "beginning",
        lease: float = 10,
        **settings: Any,
    ) -> None:
        if not isinstance(start, datetime) and start not in ("beginning", "now"):
            raise ValueError(f'start must be "beginning", "now" or a datetime, not {start!r}')
        if lease < 0.5:
            raise ValueError(f"lease must be at least 0.5 seconds, not {lease!r}")
        self._bus = Bus(ConnectionSettings(**settings), "analytics")
        self._join = partial(ConsumerGroup, self._bus, name=group, agent=agent, lease=lease)
        self._groups: deque[ConsumerGroup] = deque()
        """One for each shard. They take turns."""
        self._start = start
        self._ready: deque[Received] = deque()
        self._open: deque[tuple[int, ConsumerGroup, int]] = deque()
        """For each message not yet acknowledged: the number of its last event, and its sequence."""
        self._count = 0
        self._reading: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        try:
            await self._bus.open()
            self._groups += map(self._join, self._bus.shards["events"])
            for group in self._groups:
                await group.open(self._start)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        if self._reading:
            self._reading.cancel()
        await asyncio.gather(*(group.close() for group in self._groups))
        await self._bus.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Received:
        """Return the next event. Cancelling the call, as a timeout does, loses no event."""
        while not self._ready or self._reading:
            if self._reading is None:
                self._reading = asyncio.create_task(self._read())
            await asyncio.shield(self._reading)
            self._reading = None
        return self._ready.popleft()

    async def _next_message(self) -> tuple[ConsumerGroup, StoredMessage]:
        while True:
            for _ in range(len(self._groups)):
                self._groups.rotate()
                if stored := self._groups[0].take_due():
                    return self._groups[0], stored
            await until_first_ends(*(group.until_due() for group in self._groups))

    async def _read(self) -> None:
        group, stored = await self._next_message()
        key, batch = stored.headers[KEY_HEADER], await self._batch_of(stored)
        lines = batch.lines.split(b"\n")[:-1] if batch else []
        before, ids = self._count, ids_of(stored)
        for number, line in enumerate(lines, 1):
            assert batch is not None
            cursor = Cursor(key, batch.first - 1, batch.offset + number)
            for event in events.decode_known(line):
                snapshot = isinstance(event, events.MessagesSnapshot)
                gone = await self._withdrawn(stored, cursor.seen) if snapshot else frozenset()
                self._count += 1
                ack = partial(self._ack, self._count)
                self._ready.append(Received(*ids, str(cursor), event, gone, ack))
        if self._count == before:
            await group.ack(stored.seq)
        else:
            self._open.append((self._count, group, stored.seq))

    async def _batch_of(self, stored: StoredMessage) -> Batch | None:
        """Decode a message. For the last piece of a long write, fetch the other pieces too."""
        if PIECE_HEADER not in stored.headers or stored.unfinished:
            return Batcher(stored.headers[KEY_HEADER]).feed(stored)
        return next(
            (b for b in await batches_until(self._bus, stored) if b.seq == stored.seq), None
        )

    async def _withdrawn(self, stored: StoredMessage, count: int) -> frozenset[str]:
        batches = await batches_until(self._bus, stored)
        if batches[0].offset:
            return frozenset()
        lines = b"".join(batch.lines for batch in batches).split(b"\n")[:count]
        *earlier, snapshot = events.decode_known(b"\n".join(lines))
        view = View().apply_all(earlier)
        view.withdrawn.clear()
        return frozenset(view.apply_all([snapshot]).withdrawn)

    async def _ack(self, count: int) -> None:
        while self._open and self._open[0][0] <= count:
            _, group, seq = self._open.popleft()
            await group.ack(seq)

"""Decides when a run's events are written to NATS.

The first token of a message's text or reasoning is written at once. Other events wait for a tick
that all runs share, and a run has one write in flight at a time. The cost of storing is mostly per
NATS message, so the tick decides how much CPU a token takes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

_Batch = TypeVar("_Batch", covariant=True)
_Written = TypeVar("_Written")


class Ticker:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: list[asyncio.Event] = []

    def set_on_tick(self, event: asyncio.Event) -> None:
        if not self._due:
            loop = asyncio.get_running_loop()
            loop.call_later(self._seconds - loop.time() % self._seconds, self._tick)
        self._due.append(event)

    def _tick(self) -> None:
        due, self._due = self._due, []
        for event in due:
            event.set()


class Unwritten(Protocol[_Batch]):
    """Events or frames that wait to be stored."""

    urgent: bool

    @property
    def waiting(self) -> bool: ...

    def take(self) -> _Batch: ...


class WriteSchedule:
    def __init__(
        self,
        unwritten: Unwritten[_Written],
        store: Callable[[_Written], Awaitable[None]],
        ticker: Ticker,
    ) -> None:
        self._unwritten = unwritten
        self._store: Callable[[], Awaitable[None]] = lambda: store(unwritten.take())
        self._ticker = ticker
        self._due = asyncio.Event()
        self._scheduled = False
        self._closed = False
        self.task = asyncio.create_task(self._write())

    def schedule(self) -> None:
        """Arrange for the waiting events to be written."""
        if self._unwritten.urgent:
            self._due.set()
        elif not self._scheduled and self._unwritten.waiting:
            self._scheduled = True
            self._ticker.set_on_tick(self._due)

    async def close(self) -> None:
        """Wait for the write in flight. Later events stay unwritten."""
        self._closed = True
        self._due.set()
        await self.task

    async def _write(self) -> None:
        while True:
            await self._due.wait()
            if self._closed:
                return
            self._due.clear()
            self._scheduled = False
            await self._store()

"""Decides when a run's events are written to NATS.

The first token of a message's text or reasoning is written at once. Other events wait for a tick
that all runs share, and a run has one write in flight at a time. The cost of storing is mostly per
NATS message, so the tick decides how much CPU a token takes.
"""

import asyncio

from runwire.storage.run_events import EventWriter
from runwire_worker.translation.transcript import Transcript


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


class EventBuffer:
    def __init__(self, transcript: Transcript, writer: EventWriter, ticker: Ticker) -> None:
        self._transcript = transcript
        self._writer = writer
        self._ticker = ticker
        self._due = asyncio.Event()
        self._scheduled = False
        self._closed = False
        self.task = asyncio.create_task(self._write())

    def schedule(self) -> None:
        """Arrange for the transcript's waiting events to be written."""
        if self._transcript.urgent:
            self._due.set()
        elif not self._scheduled and self._transcript.waiting:
            self._scheduled = True
            self._ticker.set_on_tick(self._due)

    async def close(self) -> None:
        """Wait for the write in flight. Later events stay in the transcript."""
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
            await self._writer.write(self._transcript.take())

"""Stores what each model call is sent, for `--record-prompts`. That never fails a run."""

import asyncio
import logging
import time
from collections import deque

from cachetools import LRUCache

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import quote
from runwire.nats.connection import BrokerError
from runwire.storage.bus import Bus
from runwire.storage.diagnostics.prompts import PromptLog

log = logging.getLogger("runwire.worker")

_CACHE_BYTES, _LOG_OVERHEAD = 64 << 20, 16 << 10
# A graph does not wait for its prompts to be stored. Its run may be this many bytes ahead.
_MOST_UNSTORED = 128 << 20


class PromptRecorder:
    """It keeps the newest prompts of recent threads, which their next ones are compared with."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._logs: LRUCache[str, PromptLog] = LRUCache(
            _CACHE_BYTES, lambda prompts: min(prompts.chain.size + _LOG_OVERHEAD, _CACHE_BYTES)
        )

    def begin(self, thread: Thread, run: Run) -> "Recording":
        prompts = self._logs.pop(thread.incarnation, None) or PromptLog(self._bus, thread)
        return Recording(prompts, thread, run)

    async def finish(self, recording: "Recording") -> None:
        await recording.flush()
        self._logs[recording.thread.incarnation] = recording.prompts


class Recording:
    """The prompts of one attempt. Implements `PromptSink`."""

    def __init__(self, prompts: PromptLog, thread: Thread, run: Run) -> None:
        self.prompts, self.thread, self._run = prompts, thread, run
        self._unstored: deque[tuple[bytes, str, float]] = deque()
        self._writing: asyncio.Task[None] | None = None
        self._is_open = True

    def add(self, prompt: bytes, lane: str) -> None:
        if self._is_open and sum(len(data) for data, _, _ in self._unstored) > _MOST_UNSTORED:
            self._give_up("they come faster than NATS takes them")
        if not self._is_open:
            return
        self._unstored.append((prompt, lane, time.time()))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write())

    async def flush(self) -> None:
        self._is_open = False
        if self._writing:
            await self._writing

    def abandon(self) -> None:
        self._is_open = False
        if self._writing:
            self._writing.cancel()

    async def _write(self) -> None:
        try:
            while self._unstored:
                await self.prompts.append(self.thread, self._run, *self._unstored.popleft())
        except BrokerError as error:
            self._give_up(str(error))

    def _give_up(self, cause: str) -> None:
        log.warning("No more prompts of run %s are recorded: %s", quote(self._run.id), cause)
        self._is_open = False

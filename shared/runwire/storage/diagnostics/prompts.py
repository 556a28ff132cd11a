"""The log of a thread's prompts. `core/prompts.py` has their format."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

import msgspec

from runwire.core.prompts import PromptChain, StoredPrompt
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.differences.rope import Rope
from runwire.nats.headers import AFTER_HEADER
from runwire.nats.journal import Assembler, Conflict
from runwire.storage.bus import DIAGNOSTICS_SLACK, Bus
from runwire.storage.diagnostics.journals import PROMPTS, diagnostics_journal

EachRead = Callable[[], AbstractAsyncContextManager[None]]
"""A caller's time limit, which goes around each request to NATS."""

_decode = msgspec.msgpack.Decoder(StoredPrompt).decode


class PromptLog:
    def __init__(self, bus: Bus, thread: Thread) -> None:
        self.chain = PromptChain()
        self._bus = bus
        self._journal = diagnostics_journal(
            bus, thread.agent, thread.id, thread.incarnation, PROMPTS
        )
        self._seq = 0

    async def append(self, thread: Thread, run: Run, prompt: bytes, lane: str, at: float) -> None:
        """Raises `StoreFull`, also while there is still the room that running work needs."""
        max_age = self._bus.retention * DIAGNOSTICS_SLACK
        while True:
            stored = self.chain.encode(prompt, lane, thread, run, at, max_age)
            await self._bus.capacity.admit_item(len(data := msgspec.msgpack.encode(stored)))
            with suppress(Conflict):
                self._seq = await self._journal.append(data, self._seq, {})
                self.chain.apply(stored, thread, run)
                return
            seq = self._seq
            async for _ in self._read_on(thread, nullcontext):
                pass
            if self._seq == seq:  # All that it had read has expired, or NATS has lost it.
                self.chain, self._seq = PromptChain(), 0

    async def prompts_of(
        self, thread: Thread, run: Run, each_read: EachRead
    ) -> AsyncIterator[tuple[float, bytes]]:
        """When each model call of a run began, and what it was sent, as JSON."""
        async for stored, prompt in self._read_on(thread, each_read):
            if stored.run_key == run.key and zlib.crc32(data := bytes(prompt)) == stored.checksum:
                yield stored.at, data

    async def _read_on(
        self, thread: Thread, each_read: EachRead
    ) -> AsyncIterator[tuple[StoredPrompt, Rope]]:
        runs, assembler, more = {run.key: run for run in thread.runs}, Assembler(), True
        while more:
            async with each_read():
                page, more = await self._journal.page(self._seq)
            for message in page:
                if int(message.headers[AFTER_HEADER]) != self._seq:
                    self.chain = PromptChain()
                self._seq = message.seq
                if entry := assembler.feed(message):
                    run = runs.get((stored := _decode(entry.data)).run_key)
                    if run is None:  # It began after the thread was read, or NATS has lost it.
                        self.chain = PromptChain()
                    elif prompt := self.chain.apply(stored, thread, run):
                        yield stored, prompt
                    await asyncio.sleep(0)

"""Reads and writes the events of one run.

A run has one subject. Each message on it is a batch of JSON lines, with a header that counts the
events before it, so that a reader notices a gap.

A run of the LangGraph API has a second subject, in the stream of frames, that works alike.
Each line there is the name of an SSE event, a tab, and its JSON data.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

import msgspec

from runwire.agui.events import Event, decode_lines, encode_lines
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.fencing import FencedWriter
from runwire.nats.headers import EPOCH_HEADER, KEY_HEADER, escape_header
from runwire.nats.journal import Assembler, Conflict, Journal, StoredMessage
from runwire.storage.bus import Bus
from runwire.storage.headers import (
    ACCEPTED_HEADER,
    AGENT_HEADER,
    EXCEPTION_HEADER,
    IMPORTED_HEADER,
    OFFSET_HEADER,
    RUN_HEADER,
    THREAD_HEADER,
    USER_HEADER,
    VERSION_HEADER,
)
from runwire.storage.summary import summary_of
from runwire.storage.usage import record_usage
from runwire.storage.webhook_queue import queue_webhooks

_TERMINALS = (b'{"type":"RUN_FINISHED"', b'{"type":"RUN_ERROR"')

# Characters of a user, a version or an exception's type. Headers have little room.
_LONGEST = 256


class Batch(msgspec.Struct, frozen=True, gc=False):
    """Whole lines that were stored together."""

    offset: int
    """How many of the run's events come before them."""
    end: int
    first: int
    seq: int
    lines: bytes

    @property
    def ends_run(self) -> bool:
        return self.lines.startswith(_TERMINALS, self.lines.rfind(b"\n", 0, -1) + 1)


class EventsGone(Exception):
    """Some of a run's events have expired or were lost."""


class Batcher:
    """Turns the messages on a run's subject into batches."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._assembler = Assembler()

    def feed(self, stored: StoredMessage) -> Batch | None:
        entry = self._assembler.feed(stored)
        if entry is None or not entry.data or entry.headers[KEY_HEADER] != self._key:
            return None
        offset = int(entry.headers[OFFSET_HEADER])
        return Batch(offset, offset + entry.data.count(b"\n"), entry.first, entry.seq, entry.data)


def ids_of(stored: StoredMessage) -> tuple[str, str, str]:
    """The agent, thread and run of a message of events."""
    headers = stored.headers
    return (
        unquote(headers[AGENT_HEADER]),
        unquote(headers[THREAD_HEADER]),
        unquote(headers[RUN_HEADER]),
    )


async def batches_until(bus: Bus, last: StoredMessage) -> list[Batch]:
    """What is still stored of a run, up to one of its messages."""
    batcher = Batcher(last.headers[KEY_HEADER])
    journal = Journal(bus, last.subject.split(".")[1], last.subject)
    earlier = [stored for stored in await journal.read(0) if stored.seq < last.seq]
    return [batch for stored in (*earlier, last) if (batch := batcher.feed(stored))]


def pack(lines: bytes, size: int) -> Iterator[bytes]:
    """Cut lines into writes of at most `size`. Only a longer line makes a longer write."""
    start = 0
    while len(lines) - start > size:
        end = lines.rfind(b"\n", start, start + size) + 1 or lines.index(b"\n", start) + 1
        yield lines[start:end]
        start = end
    if start < len(lines):
        yield lines[start:]


class RunEvents:
    def __init__(self, bus: Bus, thread: Thread, run: Run, kind: str = "events") -> None:
        ids = (thread.agent, thread.id, run.id)
        self.run = run
        self.thread = thread
        self._log = Journal(bus, "threads", bus.subjects.of("threads", *ids[:2]))
        self.bus, self.journal = bus, bus.journal(kind, *ids)
        self.headers = dict(
            zip((AGENT_HEADER, THREAD_HEADER, RUN_HEADER), map(escape_header, ids), strict=True)
        )
        self.headers[ACCEPTED_HEADER] = str(int(run.accepted.at * 1000))
        self.headers["traceparent"] = run.accepted.trace["traceparent"]

    def count_at(self, stored: StoredMessage | None) -> int:
        """How many whole events the run has up to and including a message."""
        if stored is None or stored.headers[KEY_HEADER] != self.run.key:
            return 0
        return int(stored.headers[OFFSET_HEADER]) + stored.data.count(b"\n")

    async def count(self) -> int:
        return self.count_at(await self.journal.last())

    async def page(self, after: int) -> list[Batch]:
        """Read some batches after a sequence. An empty list means that there are no more."""
        batcher, more = Batcher(self.run.key), True
        batches: list[Batch] = []
        while more and not batches:
            messages, more = await self.journal.page(after)
            batches = [batch for stored in messages if (batch := batcher.feed(stored))]
            after = messages[-1].seq if messages else after
        return batches

    async def read(self) -> tuple[list[Event], Batch | None]:
        """All events so far, and the last batch."""
        batcher = Batcher(self.run.key)
        events: list[Event] = []
        last = None
        for stored in await self.journal.read(0):
            if batch := batcher.feed(stored):
                if batch.offset != len(events):
                    raise EventsGone(self.journal.subject)
                events += decode_lines(batch.lines)
                last = batch
        return events, last

    async def close(self, known: tuple[int, int] | None = None) -> None:
        """Store the closing events of an ended run that are not stored yet.

        Any process may do this at any time. `known` is the subject's last sequence and the run's
        event count, if the caller has them.
        """
        ended, total = self.run.ended, self.run.event_count
        assert ended is not None and total is not None
        if time.time() - ended.at > self.bus.retention / 2:
            return
        after, count = known or await self._closing_start()
        if count < total:
            await record_usage(self.bus, self.run)
            await queue_webhooks(self.bus, self.thread, self.run)
        while count < total:
            if not count and await self._was_deleted():
                return
            # Events that were lost cannot be made up for: readers see the gap by the offsets.
            count = max(count, ended.stored)
            rest = encode_lines(ended.closing[count - ended.stored :])
            lines = next(pack(rest, self.bus.max_body))
            try:
                after = await self.journal.append(lines, after, self._closing_headers(count))
                count += lines.count(b"\n")
            except Conflict:
                after, count = await self._closing_start()

    async def _was_deleted(self) -> bool:
        last = await self._log.last()
        return last is None or summary_of(last).incarnation != self.thread.incarnation

    async def _closing_start(self) -> tuple[int, int]:
        last = await self.journal.last()
        while last and last.unfinished:
            # The writer of this long line may still be at work, so wait. If no further piece comes,
            # a marker makes readers drop the line.
            await asyncio.sleep(random.uniform(0.2, 0.5))
            with contextlib.suppress(Conflict):
                await self.journal.append(b"", last.seq, self._closing_headers(self.count_at(last)))
            last = await self.journal.last()
        return last.seq if last else 0, self.count_at(last)

    def _closing_headers(self, count: int) -> dict[str, str]:
        own = {
            KEY_HEADER: self.run.key,
            EPOCH_HEADER: str(self.run.epoch),
            OFFSET_HEADER: str(count),
        }
        about = {
            USER_HEADER: self.run.user,
            VERSION_HEADER: self.run.version,
            EXCEPTION_HEADER: self.run.ended.exception if self.run.ended else None,
            IMPORTED_HEADER: "1" if self.run.is_import else None,
        }
        own |= {name: escape_header(text[:_LONGEST]) for name, text in about.items() if text}
        return self.headers | own


class EventWriter:
    """Stores a run's events for its owner. One write at a time."""

    def __init__(self, events: RunEvents, epoch: int) -> None:
        self.events = events
        self.count = 0
        self._writer = FencedWriter(events.journal, events.run.key, epoch, exclusive=True)

    async def fence(self) -> None:
        def headers(last: StoredMessage | None) -> dict[str, str]:
            self.count = self.events.count_at(last)
            return self._headers()

        await self._writer.fence(headers)

    async def write(self, events: Sequence[Event]) -> None:
        await self.write_lines(encode_lines(events))

    async def write_lines(self, data: bytes) -> None:
        for lines in pack(data, self.events.bus.max_body):
            await self._writer.write(lines, self._headers())
            self.count += lines.count(b"\n")

    async def close(self) -> None:
        await self.events.close((self._writer.last, self.count))

    def _headers(self) -> dict[str, str]:
        return self.events.headers | {OFFSET_HEADER: str(self.count)}


def kinds_of(run: Run) -> tuple[str, ...]:
    """The streams that a run writes lines to."""
    return ("events", "frames") if run.graph and run.graph.stream_mode else ("events",)


def frame_writer(bus: Bus, thread: Thread, run: Run, epoch: int) -> EventWriter | None:
    has_frames = "frames" in kinds_of(run)
    return EventWriter(RunEvents(bus, thread, run, "frames"), epoch) if has_frames else None

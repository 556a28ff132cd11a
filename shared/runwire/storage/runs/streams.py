"""Reads and writes the streams of one run: its events, and its frames if it has any.

Each stream is one subject. Each message on it is a batch of lines, with a header that counts the
lines before it, so that a reader notices a gap.

| Stream | A line is                                    | It is complete                          |
|--------|----------------------------------------------|-----------------------------------------|
| Events | An AG-UI event, as JSON                      | With its terminal event                 |
| Frames | The name of an SSE event, a tab, and JSON    | With the run's "ended" record           |

In format 3, a large frame is a difference. `frame_differences.py` has its line.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Iterator
from enum import Enum
from urllib.parse import unquote

import msgspec

from runwire.agui.events import Event, decode_lines, encode_lines
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.headers import (
    EPOCH_HEADER,
    FORMAT_HEADER,
    KEY_HEADER,
    PUBLIC_FORMAT,
    escape_header,
)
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
from runwire.storage.outbox.usage import record_usage
from runwire.storage.outbox.webhooks import queue_webhooks
from runwire.storage.threads.summary import summary_of

_TERMINALS = (b'{"type":"RUN_FINISHED"', b'{"type":"RUN_ERROR"')

# Characters of a user, a version or an exception's type. Headers have little room.
_LONGEST = 256


class Batch(msgspec.Struct, frozen=True, gc=False):
    """Whole lines that were stored together."""

    offset: int
    """How many lines of the stream come before them."""
    end: int
    """How many lines the stream has with them."""
    first: int
    seq: int
    """These two are the NATS sequences of its first and its last piece."""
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


class StreamKind(Enum):
    """Each value names a JetStream stream, and the subjects that it is republished on."""

    EVENTS = "events", "live"
    FRAMES = "frames", "liveframes"

    def live_subject(self, bus: Bus, thread: Thread, run_id: str) -> str:
        return bus.subjects.of(self.value[1], thread.agent, thread.id, run_id)


class RunStream:
    """The lines of one kind that a run has stored."""

    def __init__(self, bus: Bus, thread: Thread, run: Run, kind: StreamKind) -> None:
        ids = (thread.agent, thread.id, run.id)
        self.run, self.thread, self.kind = run, thread, kind
        self.bus, self.journal = bus, bus.journal(kind.value[0], *ids)
        self.headers = dict(
            zip((AGENT_HEADER, THREAD_HEADER, RUN_HEADER), map(escape_header, ids), strict=True)
        )
        self.headers[ACCEPTED_HEADER] = str(int(run.accepted.at * 1000))
        self.headers["traceparent"] = run.accepted.trace["traceparent"]

    @property
    def length(self) -> int | None:
        """How many lines the stream has in all, if the thread's log says so."""
        return self.run.ended.frames if self.run.ended else None

    @property
    def is_complete(self) -> bool:
        """Whether no line can be added, as far as the thread's log shows."""
        return self.run.ended is not None

    def count_at(self, stored: StoredMessage | None) -> int:
        """How many whole lines the stream has up to and including a message."""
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


class RunEvents(RunStream):
    """A run's events. The last of them are stored after its "ended" record, by any process."""

    def __init__(self, bus: Bus, thread: Thread, run: Run) -> None:
        super().__init__(bus, thread, run, StreamKind.EVENTS)
        self.headers[FORMAT_HEADER] = str(PUBLIC_FORMAT)

    @property
    def length(self) -> int | None:
        return self.run.event_count

    @property
    def is_complete(self) -> bool:
        """Always false. Events end with their terminal event, which comes after the record."""
        return False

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
        if self.run.is_rewritten or time.time() - ended.at > self.bus.retention / 2:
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
        last = await self.bus.thread_log(self.thread.agent, self.thread.id).last()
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


def stream_of(bus: Bus, thread: Thread, run: Run, kind: StreamKind) -> RunStream:
    is_events = kind is StreamKind.EVENTS
    return RunEvents(bus, thread, run) if is_events else RunStream(bus, thread, run, kind)


def kinds_of(run: Run) -> list[StreamKind]:
    """The streams that a run writes."""
    return (
        [StreamKind.EVENTS, StreamKind.FRAMES] if run.options.stream_modes else [StreamKind.EVENTS]
    )

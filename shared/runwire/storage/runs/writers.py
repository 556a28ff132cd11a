"""Stores a run's events and frames for its owner, under the owner's epoch."""

from collections.abc import Sequence

from runwire.agui.events import Event, encode_lines
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.fencing import Admit, Fenced, FencedWriter
from runwire.nats.journal import StoredMessage
from runwire.storage.bus import Bus
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.headers import OFFSET_HEADER
from runwire.storage.runs.streams import (
    EventsGone,
    RunEvents,
    RunStream,
    StreamKind,
    kinds_of,
    pack,
)


class LineWriter:
    """It takes one write at a time. Each raises `Fenced` once the run has another owner."""

    def __init__(self, stream: RunStream, epoch: int, admit: Admit | None) -> None:
        self.count = 0
        """How many lines the stream has."""
        self._stream = stream
        self._writer = FencedWriter(
            stream.journal, stream.run.key, epoch, exclusive=True, admit=admit
        )

    @property
    def last_seq(self) -> int:
        return self._writer.last

    async def fence(self) -> None:
        def headers(last: StoredMessage | None) -> dict[str, str]:
            self.count = self._stream.count_at(last)
            return self._headers()

        await self._writer.fence(headers)

    async def write(self, data: bytes) -> None:
        for lines in pack(data, self._stream.bus.max_body):
            await self._writer.write(lines, self._headers())
            self.count += lines.count(b"\n")

    def _headers(self) -> dict[str, str]:
        return self._stream.headers | {OFFSET_HEADER: str(self.count)}


class RunOutput:
    """All that the owner of a run writes, apart from its checkpoints and its records."""

    def __init__(
        self, bus: Bus, thread: Thread, run: Run, epoch: int, admit: Admit | None = None
    ) -> None:
        self._stored = RunEvents(bus, thread, run)
        self._epoch = epoch
        self.events = LineWriter(self._stored, epoch, admit)
        self.frames: LineWriter | None = None
        if StreamKind.FRAMES in kinds_of(run):
            self.frames = LineWriter(RunStream(bus, thread, run, StreamKind.FRAMES), epoch, admit)

    async def write_events(self, events: Sequence[Event]) -> None:
        await self.events.write(encode_lines(events))

    async def take_over(self) -> list[Event]:
        """Fence out every earlier owner of the run, and return the events that they stored."""
        bus, thread = self._stored.bus, self._stored.thread
        await self.events.fence()
        if self.frames:
            await self.frames.fence()
        checkpoints = FencedWriter(
            checkpoint_journal(bus, thread), thread.checkpoint_key, self._epoch
        )
        await checkpoints.fence(lambda _: {})
        events, _ = await self._stored.read()
        if self.events.count and not events:
            raise EventsGone(self._stored.journal.subject)
        if len(events) != self.events.count:
            raise Fenced(self._stored.journal.subject)
        return events

    async def close(self) -> None:
        """Store the closing events, once the run's "ended" record is stored."""
        await self._stored.close((self.events.last_seq, self.events.count))

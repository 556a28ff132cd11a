"""Stores an attempt's events, and the record that ends the attempt."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.agui.approvals import CheckedAnswers
from runwire.core.ending import call_notes, end_again, end_started, end_unchanged, end_unstarted
from runwire.core.records import CheckpointPosition, Ended, Record, Released
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.fencing import Fenced
from runwire.storage.run_events import EventWriter, RunEvents, frame_writer
from runwire.storage.takeover import close_ended
from runwire.storage.thread_log import ThreadLog
from runwire_worker.graphs.interface import GraphSession
from runwire_worker.translation.transcript import Transcript

# A last batch up to this size goes into the "ended" record, which saves a write.
_SMALL_TAIL = 2048
# A run's end waits this long for its factory to close.
_CLOSE_TIMEOUT = 0.5


class RunWriter:
    """Each way to end raises `Fenced` if the run is lost to another owner."""

    def __init__(
        self, thread_log: ThreadLog, run: Run, epoch: int, answers: CheckedAnswers | None
    ) -> None:
        bus, thread = thread_log.bus, thread_log.thread
        self.events = EventWriter(RunEvents(bus, thread, run), epoch)
        self.frames = frame_writer(bus, thread, run, epoch)
        self.session: GraphSession | None = None
        """The open graph, which is closed before the attempt's last record is stored."""
        self.exception: str | None = None
        """The class of the exception that failed the run."""
        self.raised_calls: set[str] = set()
        self._log, self._thread, self._run, self._epoch = thread_log, thread, run, epoch
        self._answers = answers

    async def end(
        self,
        transcript: Transcript,
        terminal: ev.Terminal,
        position: CheckpointPosition | None,
        calls: Sequence[reports.ModelCall],
    ) -> None:
        """End the run, and give the thread what the run has shown."""
        terminal.usage = reports.total_usage(calls)
        view, tail = transcript.view, await self._unstored_tail(transcript)
        stored = self.events.count
        await self._append(
            lambda thread: end_started(
                thread, self._run, view, terminal, stored=stored, unstored=tail, position=position
            )
        )
        await self.events.close()
        self._thread.mark_closed(self._run)

    async def end_unchanged(self, transcript: Transcript, terminal: ev.Terminal) -> None:
        """End a run that has stored events, and leave the thread as it was."""
        tail = await self._unstored_tail(transcript)
        await self._append(lambda _: end_unchanged(self._run, self.events.count, [*tail, terminal]))
        await close_ended(self._log)

    async def end_unstarted(self, terminal: ev.Terminal, stored: int = 0) -> None:
        """End a run that has shown nothing, or whose `stored` events cannot be read."""
        await self._append(lambda thread: end_unstarted(thread, self._run, terminal, stored))
        await close_ended(self._log)

    async def end_again(self, events: list[ev.Event]) -> None:
        """Write the record anew for a run whose events have ended."""
        await self._append(lambda thread: end_again(thread, self._run, events))
        await close_ended(self._log)

    async def release(self, events: list[ev.Event]) -> None:
        """Leave the run to another worker."""
        await self.events.write(events)
        await self._append(lambda _: Released(run=self._run.id, at=time.time()))

    async def _unstored_tail(self, transcript: Transcript) -> list[ev.Event]:
        tail = transcript.take()
        if len(ev.encode_lines(tail)) <= _SMALL_TAIL:
            return tail
        await self.events.write(tail)
        return []

    async def _append(self, record: Callable[[Thread], Record]) -> None:
        def decide(thread: Thread) -> Record | None:
            made = record(thread) if thread.is_open_at(self._run, self._epoch) else None
            if isinstance(made, Ended):
                frames = self.frames.count if self.frames else None
                answers = None if self._run.discard else self._answers
                failed = self.raised_calls if self.exception else ()
                calls = call_notes(answers.calls if answers else (), failed)
                return replace(made, exception=self.exception, frames=frames, calls=calls)
            return made

        if self.session:
            await self.session.close(_CLOSE_TIMEOUT)
        if await self._log.append(decide) is None:
            raise Fenced(self._run.id)

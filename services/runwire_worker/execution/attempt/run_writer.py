"""Stores how an attempt ends: its last events, and then its record in the thread log."""

import time
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.agui.approvals import Decision
from runwire.core.ending import call_notes, end_again, end_started, end_unchanged, end_unstarted
from runwire.core.records import CallPaused, CallStarted, Ended, Record, Released, StoredValues
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.fencing import Admit, Fenced
from runwire.storage.diagnostics.failures import store_failure
from runwire.storage.runs.takeover import close_ended
from runwire.storage.runs.writers import RunOutput
from runwire.storage.threads.log import ThreadLog
from runwire_worker.execution.attempt.ending import (
    Changed,
    EndedBefore,
    Ending,
    HandOver,
    Outcome,
    Unchanged,
    Unstarted,
)
from runwire_worker.translation.transcript import Transcript

# A last batch up to this size goes into the "ended" record, which saves a write.
_SMALL_TAIL = 2048


class RunWriter:
    def __init__(
        self,
        thread_log: ThreadLog,
        run: Run,
        epoch: int,
        decisions: Sequence[Decision],
        admit: Admit,
    ) -> None:
        """`decisions` is what people decided about the calls that the run goes on with."""
        self.output = RunOutput(thread_log.bus, thread_log.thread, run, epoch, admit)
        self._log, self._thread, self._run, self._epoch = thread_log, thread_log.thread, run, epoch
        self._decisions = decisions

    async def store(self, ending: Ending) -> None:
        """Raises `Fenced` if the run is lost to another owner."""
        run, events = self._run, self.output.events
        match ending:
            case HandOver(unstored, wait):
                await self.output.write_events(unstored)
                await self._append(lambda _: Released(run=run.id, at=time.time(), wait=wait))
                return
            case Changed():
                await self._store_change(ending)
                return
            case Unchanged(outcome, transcript):
                closing = [*await self._small_tail(transcript), outcome.terminal]
                await self._end(lambda _: end_unchanged(run, events.count, closing), outcome)
            case Unstarted(outcome):
                terminal, stored = outcome.terminal, events.count
                await self._end(
                    lambda thread: end_unstarted(thread, run, terminal, stored), outcome
                )
            case EndedBefore(earlier):
                await self._end(lambda thread: end_again(thread, run, earlier), None)
        await close_ended(self._log)

    async def note_call(self, record: CallStarted | CallPaused) -> None:
        await self._append(lambda _: record)

    async def _store_change(self, ending: Changed) -> None:
        outcome, view = ending.outcome, ending.transcript.view
        terminal = replace(outcome.terminal, usage=reports.total_usage(ending.model_calls))
        tail = await self._small_tail(ending.transcript)
        stored, position = self.output.events.count, ending.position

        def build(thread: Thread) -> Ended:
            record = end_started(
                thread, self._run, view, terminal, stored=stored, unstored=tail, position=position
            )
            return replace(record, model_calls=reports.usage_by_call(ending.model_calls))

        values = None
        if ending.values:
            values = ending.values.stored_after(self._thread.values.json_before(self._run.number))
        await self._end(build, outcome, ending.raised_calls if outcome.exception else (), values)
        await self.output.close()
        self._thread.mark_closed(self._run)

    async def _small_tail(self, transcript: Transcript) -> list[ev.Event]:
        """Return the unstored events if they fit into the record. Otherwise store them."""
        tail = transcript.take()
        if len(ev.encode_lines(tail)) <= _SMALL_TAIL:
            return tail
        await self.output.write_events(tail)
        return []

    async def _end(
        self,
        build: Callable[[Thread], Ended],
        outcome: Outcome | None,
        raised_calls: Collection[str] = (),
        values: StoredValues | None = None,
    ) -> None:
        failure_seq = failed_node = None
        if outcome and outcome.failure:
            failed_node = next(iter(outcome.failure.path), None)
            failure_seq = await store_failure(
                self._log.bus, self._thread, self._run, outcome.failure
            )

        def with_details(thread: Thread) -> Ended:
            return replace(
                build(thread),
                exception=outcome.exception if outcome else None,
                exception_text=outcome.exception_text if outcome else None,
                failure_seq=failure_seq,
                failed_node=failed_node,
                version=self._run.earlier_version if outcome and outcome.lacks_step else None,
                frames=self.output.frames.count if self.output.frames else None,
                calls=call_notes(() if self._run.discard else self._decisions, raised_calls),
                values=None if self._run.discard else values,
            )

        await self._append(with_details)

    async def _append(self, build: Callable[[Thread], Record]) -> None:
        def if_still_owner(thread: Thread) -> Record | None:
            return build(thread) if thread.is_open_at(self._run, self._epoch) else None

        if await self._log.append(if_still_owner) is None:
            raise Fenced(self._run.id)

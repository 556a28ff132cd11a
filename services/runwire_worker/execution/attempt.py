"""An attempt: one worker's work on one run, from its claim to the run's end or its release."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.agui.closing import waiting_outcome
from runwire.agui.messages import Interrupt
from runwire.agui.view import View
from runwire.core.ending import (
    cancelled,
    store_damaged,
)
from runwire.core.graph_plan import plan_run
from runwire.core.lifecycle import reason_to_end
from runwire.core.plan import Plan, empty_position
from runwire.core.records import CheckpointPosition
from runwire.core.run import Run
from runwire.errors import NewerFormat, quote
from runwire.nats.fencing import Fenced
from runwire.settings import WorkerSettings
from runwire.storage.run_events import EventsGone
from runwire.storage.takeover import checkpoint_journal, fence
from runwire.storage.thread_log import ThreadLog
from runwire_worker.execution.conclusion import Conclusion, GraphEnd, conclude
from runwire_worker.execution.event_buffer import EventBuffer, Ticker
from runwire_worker.execution.failures import error_event, exception_name, log_failure
from runwire_worker.execution.frame_buffer import FrameBuffer
from runwire_worker.execution.graph_runner import GraphRunner
from runwire_worker.execution.ignored_input import warn_of_ignored_input
from runwire_worker.execution.invocations import Dismissed, Done
from runwire_worker.execution.run_writer import RunWriter
from runwire_worker.execution.snapshots import SNAPSHOT_EVERY
from runwire_worker.graphs.interface import (
    Drained,
    Graph,
    GraphSession,
    InvalidInput,
)
from runwire_worker.graphs.parts import Part
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints
from runwire_worker.telemetry.observer import Observer, observing
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.translator import Translator

log = logging.getLogger("runwire.worker")

# The push of an "abort" record can be lost, so the owner also reads its thread's log this often.
_REFRESH_EVERY = 5.0
# A graph that has not stopped this long after a cancel is abandoned.
_CANCEL_TIMEOUT = 0.5
_CLOSE_TIMEOUT = 30.0

_GraphTask = asyncio.Task[Done | Dismissed]


@dataclass(frozen=True)
class AttemptResources:
    """What the worker provides for an attempt."""

    graph: Graph
    ticker: Ticker
    checkpoints: LoadedCheckpoints
    checkpoints_current: bool
    """Nobody has written a checkpoint since these were loaded."""
    settings: WorkerSettings


class Attempt:
    def __init__(
        self,
        thread_log: ThreadLog,
        run: Run,
        epoch: int,
        resources: AttemptResources,
        wake: asyncio.Event,
    ) -> None:
        """`wake` is set whenever the thread log gets a new record."""
        self.checkpoints_reusable = False
        """The checkpoints in memory are exactly those stored."""
        self._log = thread_log
        self._thread = thread = thread_log.thread
        self._run = run
        self._epoch = epoch
        self._resources = resources
        self._wake = wake
        self._draining = self._giving_up = False
        self._plan = plan_run(thread, run)
        self._before = thread.view_before(run)
        self._opened = self._before.fork().apply_all(self._plan.opening)
        self._earlier: list[ev.Event] = []
        """The events that earlier owners stored."""
        self._writer = RunWriter(thread_log, run, epoch, self._plan.answers)
        journal = checkpoint_journal(thread_log.bus, thread)
        self._checkpoints = CheckpointLog(journal, thread.incarnation, epoch, resources.checkpoints)
        self._session: GraphSession | None = None

    def hand_over(self, *, now: bool) -> None:
        """Release the run to another worker: once its running nodes have finished, or at once."""
        self._draining, self._giving_up = True, now
        if self._session:
            self._session.drain()
        self._wake.set()

    async def run(self) -> None:
        """Raises `Fenced` if the run is lost to another owner.

        Raises `NewerFormat` if only a later release can read the thread's checkpoints.
        """
        try:
            with observing(self._thread, self._run) as observer:
                await self._attempt(observer)
        finally:
            self._checkpoints.refuse_writes()
            if self._session:
                await self._session.close(_CLOSE_TIMEOUT)

    async def _attempt(self, observer: Observer | None) -> None:
        """Start the run, or continue it from the events that an earlier owner stored."""
        plan, had_owner = self._plan, self._epoch != self._run.first_epoch
        if had_owner and not await self._take_over():
            return None
        if plan.refusal:
            return await self._end_without_graph(
                ev.RunError(code="invalid_input", message=plan.refusal)
            )
        if not self._resources.checkpoints_current:
            await self._load_checkpoints()
        if not plan.runs_graph:
            transcript = await self._write_opening()
            finished = self._finished(transcript.view, plan.still_open)
            return await self._end(transcript, finished, plan.position)
        if not await self._checkpoints.reaches(plan.position):
            log.error("%s: NATS has lost the thread's newest checkpoints", self._name())
            plan = Plan(plan.opening, empty_position(self._opened), True, direct=plan.direct)
            if self._plan.answers or (self._run.graph and self._run.graph.continues):
                lost = store_damaged("the step that this run was to continue")
                return await self._end(await self._write_opening(), lost, plan.position)
        if (session := await self._open_session()) is None:
            return None
        runner = GraphRunner(session, self._thread, self._run, plan, self._opened)
        if not self._earlier and (error := await self._check_start(session, runner)):
            return await self._end_without_graph(error)
        # The checkpoint is prepared before the first event, so a stored event proves that it was.
        failure = None if self._earlier else await self._prepare(runner)
        if failure and plan.direct and failure.code == "invalid_input":
            return await self._end_without_graph(failure)
        transcript, artifacts = await self._write_opening(), self._resources.settings.artifacts
        translator = Translator(transcript, session.shape, runner.provenance(), artifacts=artifacts)
        if failure:
            return await self._end_early(runner, translator, failure, stopped=False)
        if had_owner:
            transcript.emit(reports.report(ev.TAKEOVER, {"attempt": len(self._run.starts)}))
        if self._earlier:
            translator.models.reports += reports.model_calls(self._earlier)
            await runner.recover(translator)
        return await self._run_graph(session, runner, translator, observer)

    async def _load_checkpoints(self) -> None:
        try:
            await self._checkpoints.load(from_snapshot=self._run.number >= SNAPSHOT_EVERY)
        except NewerFormat:
            # A run that is released does not use up one of its attempts.
            await self._writer.release([])
            raise

    async def _take_over(self) -> bool:
        """Fence out earlier owners and read their events. With False, the attempt is over."""
        writer = self._writer
        try:
            self._earlier = await fence(self._thread, writer.events, self._epoch, writer.frames)
        except EventsGone:
            log.error("%s: NATS has lost some of its events", self._name())
            lost = store_damaged("some of this run's events")
            await writer.end_unstarted(lost, writer.events.count)
            return False
        if self._earlier and isinstance(self._earlier[-1], ev.Terminal):
            log.error("%s: NATS has lost the record of its end", self._name())
            await writer.end_again(self._earlier)
            return False
        return True

    async def _open_session(self) -> GraphSession | None:
        """Get the graph, which a factory may be slow to build. With None, the attempt is over."""
        opening = asyncio.create_task(
            self._resources.graph.open(self._thread, self._run, self._checkpoints)
        )
        try:
            stop = await self._supervise(opening)
        finally:
            is_built = not opening.cancel()
            if is_built and not opening.cancelled() and opening.exception() is None:
                self._session = self._writer.session = opening.result()
        if self._session:
            warn_of_ignored_input(self._thread.agent, self._session.shape, self._run)
            if self._draining:
                self._session.drain()
        elif is_built:
            await self._end_without_graph(self._failure(_error_of(opening)))
        elif stop:
            await self._end_without_graph(stop)
        else:
            await self._writer.release([])
        return self._session

    async def _check_start(self, session: GraphSession, runner: GraphRunner) -> ev.RunError | None:
        """Return the error that keeps the run from starting, if there is one."""
        try:
            await runner.check()
            if not await session.has_foreign_thread():
                return None
        except Exception as error:
            return self._failure(error)
        message = "This thread id is not available. Use another, or have the thread imported."
        return ev.RunError(code="thread_not_imported", message=message)

    async def _prepare(self, runner: GraphRunner) -> ev.RunError | None:
        try:
            await runner.prepare()
        except Exception as error:
            return self._failure(error)
        return None

    async def _write_opening(self) -> Transcript:
        earlier, opening = self._earlier, self._plan.opening
        opening[0].timestamp = int(time.time() * 1000)
        rest = opening[len(earlier) :]
        await self._writer.events.write(rest)
        return Transcript(
            self._before.apply_all(earlier + rest) if earlier else self._opened.fork()
        )

    async def _run_graph(
        self,
        session: GraphSession,
        runner: GraphRunner,
        translator: Translator,
        observer: Observer | None,
    ) -> None:
        self._writer.raised_calls = translator.raised_calls
        buffer = EventBuffer(
            translator.transcript, self._writer.events.write, self._resources.ticker
        )
        buffer.schedule()
        buffers, frames = [buffer], FrameBuffer()
        if self._writer.frames:
            buffers.append(
                EventBuffer(frames, self._writer.frames.write_lines, self._resources.ticker)
            )
            frames.added = buffers[-1].schedule
            session.stream_to(frames, show_errors=self._resources.settings.show_errors)
            if self._writer.frames.count:
                frames.announce_takeover(self._run)

        def receive(part: Part) -> None:
            translator.feed(part)
            buffer.schedule()

        graph = asyncio.create_task(
            runner.run(translator, receive, observer, continues=bool(self._earlier))
        )
        try:
            stop = await self._supervise(graph, *(one.task for one in buffers))
            if not graph.done():
                graph.cancel()
                await asyncio.wait([graph], timeout=_CANCEL_TIMEOUT)
            for one in buffers:
                await one.close()
            if self._writer.frames:
                await self._writer.frames.write_lines(frames.take())
        finally:
            for one in buffers:
                one.task.cancel()
            graph.cancel()
            graph.add_done_callback(lambda task: task.cancelled() or task.exception())
        await self._conclude(session, runner, translator, graph, stop)

    async def _supervise(self, *tasks: asyncio.Task[Any]) -> ev.Terminal | None:
        """Wait until a task is done or the run must stop. For a stop, return its terminal event."""
        loop, run = asyncio.get_running_loop(), self._run
        assert run.end_by is not None
        for task in tasks:
            task.add_done_callback(lambda _: self._wake.set())
        refreshed = loop.time()
        while not (any(task.done() for task in tasks) or self._giving_up):
            self._wake.clear()
            if not self._log.thread.is_open_at(run, self._epoch):
                raise Fenced(run.id)
            if reason := reason_to_end(self._thread, run, time.time()):
                return reason
            if self._log.behind or loop.time() >= refreshed + _REFRESH_EVERY:
                await self._log.refresh()
                refreshed = loop.time()
                continue
            timer = loop.call_later(min(_REFRESH_EVERY, run.end_by - time.time()), self._wake.set)
            await self._wake.wait()
            timer.cancel()
        return None

    async def _conclude(
        self,
        session: GraphSession,
        runner: GraphRunner,
        translator: Translator,
        graph: _GraphTask,
        stop: ev.Terminal | None,
    ) -> None:
        await self._checkpoints.flush()
        (end, result), transcript = _end_of(graph), translator.transcript
        if end is GraphEnd.STILL_RUNNING:
            self._checkpoints.refuse_writes()
        terminal = stop or cancelled(self._thread, self._run)
        match conclude(end, must_stop=stop is not None, giving_up=self._giving_up), result:
            case Conclusion.FAIL, InvalidInput() as error if self._is_update:
                # Ending with no checkpoint of its own would drop the thread's open interrupts.
                await self._writer.end_unchanged(transcript, self._failure(error))
            case Conclusion.FINISH, Done(interrupts):
                finished = self._finished(transcript.view, interrupts)
                finished.result = (
                    None
                    if interrupts and not self._is_update
                    else session.result(transcript.view.state)
                )
                position = await runner.position(translator)
                await self._end(transcript, finished, position, translator.models.reports)
            case Conclusion.FAIL, BaseException() as error:
                await self._end_early(runner, translator, self._failure(error), stopped=False)
            case Conclusion.HAND_OVER, _:
                await self._writer.release(transcript.take())
            case Conclusion.ABANDON, _:
                translator.models.close_all()
                await self._end(transcript, terminal, None, translator.models.reports)
            case _:
                await self._end_early(runner, translator, terminal, stopped=True)

    async def _end_early(
        self, runner: GraphRunner, translator: Translator, terminal: ev.Terminal, *, stopped: bool
    ) -> None:
        position = None
        try:
            position = await runner.salvage(translator, stopped=stopped)
        except Exception:
            await self._checkpoints.flush()
            log.exception("%s: its checkpoints are set aside", self._name())
        await self._end(translator.transcript, terminal, position, translator.models.reports)

    async def _end_without_graph(self, terminal: ev.Terminal) -> None:
        """If the run has shown nothing yet, this leaves the thread as it was."""
        if self._earlier:
            calls = reports.model_calls(self._earlier)
            return await self._end(await self._write_opening(), terminal, None, calls)
        return await self._writer.end_unstarted(terminal)

    async def _end(
        self,
        transcript: Transcript,
        terminal: ev.Terminal,
        position: CheckpointPosition | None,
        calls: Sequence[reports.ModelCall] = (),
    ) -> None:
        await self._writer.end(transcript, terminal, position, calls)
        self.checkpoints_reusable = self._checkpoints.failure is None

    @property
    def _is_update(self) -> bool:
        return bool(self._run.graph and self._run.graph.supersteps)

    def _finished(self, view: View, interrupts: list[Interrupt]) -> ev.RunFinished:
        outcome = waiting_outcome(view, interrupts)
        return ev.RunFinished(thread_id=self._thread.id, run_id=self._run.id, outcome=outcome)

    def _failure(self, error: BaseException) -> ev.RunError:
        if self._checkpoints.failure:
            raise self._checkpoints.failure
        if not isinstance(error, InvalidInput):
            log_failure(self._name(), error)
            self._writer.exception = exception_name(error)
        return error_event(error, show_errors=self._resources.settings.show_errors)

    def _name(self) -> str:
        return f"Run {quote(self._run.id)} of thread {quote(self._thread.id)}"


def _error_of(task: asyncio.Task[Any]) -> BaseException:
    return (None if task.cancelled() else task.exception()) or asyncio.CancelledError()


def _end_of(graph: _GraphTask) -> tuple[GraphEnd, Done | BaseException | None]:
    if not graph.done():
        return GraphEnd.STILL_RUNNING, None
    if graph.cancelled() or graph.exception():
        error = _error_of(graph)
        return GraphEnd.DRAINED if isinstance(error, Drained) else GraphEnd.FAILED, error
    result = graph.result()
    return (GraphEnd.DONE, result) if isinstance(result, Done) else (GraphEnd.DISMISSED, None)

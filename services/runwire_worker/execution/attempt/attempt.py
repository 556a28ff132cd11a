"""An attempt: one worker's work on one run, from its claim to the run's end or its release.

| Step     | Does                                                        | Gives                |
|----------|-------------------------------------------------------------|----------------------|
| `_begin` | Takes over, opens the graph, and stores the opening events  | `_Begun`, or an end  |
| `_drive` | Runs the graph until it ends or must stop                   | An `Ending`          |
| `_end`   | Stores the ending. No other step writes to the thread log   |                      |
"""

import asyncio
import dataclasses
import logging
import math
import time
from dataclasses import dataclass
from typing import Any

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.agui.closing import waiting_outcome
from runwire.agui.messages import Interrupt
from runwire.agui.view import View
from runwire.core.deadlines import with_deadlines
from runwire.core.ending import cancelled, store_damaged, undoing
from runwire.core.lifecycle import reason_to_end
from runwire.core.planning.planner import plan_run
from runwire.core.planning.plans import GraphPlan, Refuse, Show, UpdateState
from runwire.core.planning.turns import empty_position
from runwire.core.records import CheckpointPosition
from runwire.core.run import Run
from runwire.errors import NewerFormat, quote
from runwire.nats.capacity import RunAllowance
from runwire.nats.fencing import Fenced
from runwire.prices import Prices
from runwire.settings import WorkerSettings
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.outbox.usage import DailyUsage
from runwire.storage.runs.streams import EventsGone
from runwire.storage.threads.log import ThreadLog
from runwire_worker.execution.attempt.ending import (
    Changed,
    Conclusion,
    EndedBefore,
    Ending,
    GraphEnd,
    HandOver,
    Outcome,
    Unchanged,
    Unstarted,
    conclude,
)
from runwire_worker.execution.attempt.failures import failure_of, log_failure, too_much_output
from runwire_worker.execution.attempt.frame_buffer import FrameBuffer
from runwire_worker.execution.attempt.ignored_input import warn_of_ignored_input
from runwire_worker.execution.attempt.limits import LimitReached, RunLimits
from runwire_worker.execution.attempt.prompt_recorder import PromptRecorder
from runwire_worker.execution.attempt.run_writer import RunWriter
from runwire_worker.execution.attempt.write_schedule import Ticker, WriteSchedule
from runwire_worker.execution.resume.invocations import Dismissed, Done
from runwire_worker.execution.runners.choice import runner_for
from runwire_worker.execution.runners.runner import Listeners, Runner, RunnerInputs
from runwire_worker.graphs.guards import RunGuards
from runwire_worker.graphs.interface import (
    Drained,
    Graph,
    GraphSession,
    InvalidInput,
    UpdateRefused,
)
from runwire_worker.graphs.parts import Part
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints
from runwire_worker.persistence.checkpoint_snapshots import SNAPSHOT_EVERY
from runwire_worker.telemetry.observer import Observer, observing
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.translator import Translator

log = logging.getLogger("runwire.worker")

# The push of an "abort" record can be lost, so the owner also reads its thread's log this often.
_REFRESH_EVERY = 5.0
# A graph that has not stopped this long after a cancel is abandoned.
_CANCEL_TIMEOUT = 0.5
# How long a factory may take to release its graph: before the run's end, and in all.
_SHORT_CLOSE_TIMEOUT, _CLOSE_TIMEOUT = 0.5, 30.0

# A tool that emits custom events does not wait for NATS. Its run may be this many bytes ahead.
_MOST_UNSTORED = 256 << 20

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
    prompts: PromptRecorder | None
    prices: Prices
    usage: DailyUsage


@dataclass(frozen=True)
class _Begun:
    """A run whose opening is stored, and whose graph is ready."""

    session: GraphSession
    runner: Runner[GraphPlan]
    translator: Translator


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
        self._plan = plan = plan_run(thread, run)
        self._before = thread.view_before(run)
        self._opened = self._before.fork().apply_all(plan.opening)
        self._earlier: list[ev.Event] = []
        """The events that earlier owners stored."""
        answers = plan.answers if isinstance(plan, GraphPlan) else None
        admit = RunAllowance(thread_log.bus.capacity).admit
        self._writer = RunWriter(thread_log, run, epoch, answers.calls if answers else (), admit)
        self._output = self._writer.output
        journal = checkpoint_journal(thread_log.bus, thread)
        self._checkpoints = CheckpointLog(
            journal, thread.checkpoint_key, epoch, resources.checkpoints, admit
        )
        self._session: GraphSession | None = None
        self._limits = RunLimits(
            run, resources.settings, resources.prices, resources.usage, wake.set
        )
        self._limits.inherit(thread)
        self._recording = resources.prompts.begin(thread, run) if resources.prompts else None

    def hand_over(self, *, now: bool) -> None:
        """Release the run to another worker: once its running nodes have finished, or at once."""
        self._draining, self._giving_up = True, now
        if self._session:
            self._session.drain()
        self._wake.set()

    async def run(self) -> None:
        """Raises `Fenced` if the run is lost to another owner.

        Raises `NewerFormat` if only a later release can read the thread's checkpoints, and
        `StoreFull` if the run may store no more.
        """
        try:
            with observing(self._thread, self._run) as observer:
                try:
                    begun = await self._begin()
                except NewerFormat:
                    # A run that is released does not use up one of its attempts.
                    await self._end(HandOver())
                    raise
                ending = await self._drive(begun, observer) if isinstance(begun, _Begun) else begun
                await self._end(ending)
        finally:
            self._checkpoints.refuse_writes()
            if self._recording:
                self._recording.abandon()
            if self._session:
                await self._session.close(_CLOSE_TIMEOUT)

    async def _begin(self) -> _Begun | Ending:
        plan = self._plan
        if self._had_owner and (ending := await self._take_over()):
            return ending
        if isinstance(plan, Refuse):
            refusal = ev.RunError(code="invalid_input", message=plan.reason)
            return await self._without_graph(Outcome(refusal))
        if not self._resources.checkpoints_current:
            await self._checkpoints.load(from_snapshot=self._run.number >= SNAPSHOT_EVERY)
        if isinstance(plan, Show):
            transcript = await self._write_opening()
            finished = self._finished(transcript.view, plan.still_open)
            return Changed(finished, transcript, plan.position)
        if not await self._checkpoints.reaches(plan.position):
            log.error("%s: NATS has lost the thread's newest checkpoints", self._name)
            plan = dataclasses.replace(plan, position=empty_position(self._opened))
            if plan.needs_checkpoint:
                lost = Outcome(store_damaged("the step that this run was to continue"))
                return Changed(lost, await self._write_opening(), plan.position)
        if ending := await self._open_session():
            return ending
        assert self._session is not None
        inputs = RunnerInputs(self._session, self._thread, self._run, self._opened)
        return await self._begin_graph(self._session, runner_for(plan, inputs))

    async def _take_over(self) -> Ending | None:
        """Fence out earlier owners and read their events. Those can show that the run is over."""
        try:
            self._earlier = await self._output.take_over()
        except EventsGone:
            log.error("%s: NATS has lost some of its events", self._name)
            return Unstarted(Outcome(store_damaged("some of this run's events")))
        if self._earlier and isinstance(self._earlier[-1], ev.Terminal):
            log.error("%s: NATS has lost the record of its end", self._name)
            return EndedBefore(self._earlier)
        return None

    async def _open_session(self) -> Ending | None:
        """Get the graph. A factory can be slow to build it, so the run can end meanwhile."""
        guards = RunGuards(self._limits, self._writer.note_call)
        opening = asyncio.create_task(
            self._resources.graph.open(self._thread, self._run, self._checkpoints, guards)
        )
        try:
            stop = await self._supervise(opening)
        finally:
            is_built = not opening.cancel()
            if is_built and not opening.cancelled() and opening.exception() is None:
                self._session = opening.result()
        if self._session:
            warn_of_ignored_input(self._thread.agent, self._session.shape, self._run)
            if self._draining:
                self._session.drain()
            return None
        if is_built:
            return await self._without_graph(self._failure(_error_of(opening)))
        return await self._without_graph(Outcome(stop)) if stop else HandOver()

    async def _begin_graph(
        self, session: GraphSession, runner: Runner[GraphPlan]
    ) -> _Begun | Ending:
        failure = None
        # The checkpoint is prepared before the first event, so a stored event proves that it was.
        if not self._earlier and (refusal := await self._check_start(session, runner)):
            return Unstarted(refusal)
        try:
            await (runner.check_takeover() if self._earlier else runner.prepare())
            await runner.find_replaced()
        except Exception as error:
            failure = self._failure(error)
            if isinstance(error, InvalidInput) and not self._earlier:
                return Unstarted(failure)
        transcript, artifacts = await self._write_opening(), self._resources.settings.artifacts
        translator = Translator(transcript, session.shape, runner.provenance(), artifacts=artifacts)
        begun = _Begun(session, runner, translator)
        if failure and await self._leaves_questions_open(session, transcript, failure):
            transcript.emit_all(undoing(self._thread, transcript.view))
            return Unchanged(failure, transcript)
        if failure:
            return await self._cut_short(begun, failure, stopped=False)
        if self._had_owner and not self._run.wait:
            transcript.emit(reports.report(ev.TAKEOVER, {"attempt": len(self._run.starts)}))
        if self._earlier:
            translator.models.reports += reports.model_calls(self._earlier)
            await runner.recover(translator)
            self._limits.count(translator.models.reports)
        return begun

    async def _leaves_questions_open(
        self, session: GraphSession, transcript: Transcript, failure: Outcome
    ) -> bool:
        """Whether a version without its node has taken over an answer that had no effect yet."""
        before, view, opened = self._thread.state, transcript.view, self._opened
        shows_no_more = (view.messages, view.state) == (opened.messages, opened.state)
        if not (failure.lacks_step and before.interrupts and shows_no_more):
            return False
        return (await session.position()).checkpoint_id == before.position.checkpoint_id

    async def _check_start(
        self, session: GraphSession, runner: Runner[GraphPlan]
    ) -> Outcome | None:
        """Return the error that keeps the run from starting, if there is one."""
        try:
            await runner.check()
            if not isinstance(self._plan, UpdateState):
                await self._limits.check_start()
            if not await session.has_foreign_thread():
                return None
        except Exception as error:
            return self._failure(error)
        message = "This thread id is not available. Use another, or have the thread imported."
        return Outcome(ev.RunError(code="thread_not_imported", message=message))

    async def _write_opening(self) -> Transcript:
        earlier, opening = self._earlier, self._plan.opening
        opening[0].timestamp = int(time.time() * 1000)
        rest = opening[len(earlier) :]
        await self._output.write_events(rest)
        return Transcript(
            self._before.apply_all(earlier + rest) if earlier else self._opened.fork()
        )

    async def _drive(self, begun: _Begun, observer: Observer | None) -> Ending:
        translator, ticker = begun.translator, self._resources.ticker
        event_writes = WriteSchedule(translator.transcript, self._output.write_events, ticker)
        event_writes.schedule()
        schedules, frames = [event_writes], None
        if frame_writer := self._output.frames:
            thread_values = self._thread.values.json_before(self._run.number)
            frames = FrameBuffer(frame_writer, ticker, thread_values)
            schedules.append(frames.writes)
            begun.session.stream_to(
                frames,
                show_errors=self._resources.settings.show_errors,
                takes_over=frame_writer.count > 0,
            )

        if self._recording:
            begun.session.record_prompts(self._recording)
        overflow: ev.Terminal | None = None

        def receive(part: Part) -> None:
            nonlocal overflow
            translator.feed(part)
            event_writes.schedule()
            if translator.transcript.custom_bytes > _MOST_UNSTORED and not overflow:
                overflow = too_much_output(_MOST_UNSTORED)
                graph.cancel()

        listeners = Listeners(translator, receive, observer)
        begun.session.steer(wanted=self._thread.is_steered)
        graph = asyncio.create_task(begun.runner.run(listeners, takes_over=bool(self._earlier)))
        beside = [schedule.task for schedule in schedules]
        if self._run.accepted.daily_tokens and not isinstance(self._plan, UpdateState):
            beside.append(asyncio.create_task(self._limits.share_usage()))
        try:
            stop = await self._supervise(graph, *beside)
            if not graph.done():
                graph.cancel()
                await asyncio.wait([graph], timeout=_CANCEL_TIMEOUT)
            for schedule in schedules:
                await schedule.close()
            if frames and frame_writer:
                await frame_writer.write(frames.take())
        finally:
            for task in beside:
                task.cancel()
            graph.cancel()
            graph.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await self._conclude(begun, graph, stop or overflow)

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
            cancel_at = self._limits.cancel_at or math.inf
            if self._limits.stop and time.time() >= cancel_at:
                return self._failure(self._limits.stop).terminal
            if self._session:
                self._session.steer(wanted=self._thread.is_steered)
            if self._log.behind or loop.time() >= refreshed + _REFRESH_EVERY:
                await self._log.refresh()
                refreshed = loop.time()
                continue
            seconds = min(_REFRESH_EVERY, min(run.end_by, cancel_at) - time.time())
            timer = loop.call_later(seconds, self._wake.set)
            await self._wake.wait()
            timer.cancel()
        return None

    async def _conclude(self, begun: _Begun, graph: _GraphTask, stop: ev.Terminal | None) -> Ending:
        await self._checkpoints.flush()
        (end, result), translator = _end_of(graph), begun.translator
        if end is GraphEnd.STILL_RUNNING:
            self._checkpoints.refuse_writes()
        stopped = Outcome(stop or cancelled(self._thread, self._run))
        view = translator.transcript.view
        match conclude(end, must_stop=stop is not None, giving_up=self._giving_up), result:
            case Conclusion.FINISH, Done() as done:
                finished = self._finished(view, done.interrupts, begun.runner.result(done, view))
                position = await begun.runner.position(translator, done.interrupts)
                changed = _changed(translator, finished, position)
                return await self._with_values(begun, changed, finished=not done.interrupts)
            case Conclusion.FAIL, UpdateRefused() as error:
                return Unchanged(self._failure(error), translator.transcript)
            case Conclusion.FAIL, BaseException() as error:
                return await self._cut_short(begun, self._failure(error), stopped=False)
            case Conclusion.HAND_OVER, _:
                if wait := self._limits.wait:
                    translator.transcript.emit(reports.report(ev.WAITING, wait.shown))
                return HandOver(translator.transcript.take(), wait)
            case Conclusion.ABANDON, _:
                translator.models.close_all()
                return _changed(translator, stopped, None)
        return await self._cut_short(begun, stopped, stopped=True)

    async def _cut_short(self, begun: _Begun, outcome: Outcome, *, stopped: bool) -> Changed:
        """End a run whose graph did not finish, and keep the work that did."""
        position = None
        try:
            position = await begun.runner.salvage(begun.translator, stopped=stopped)
        except Exception:
            await self._checkpoints.flush()
            log.exception("%s: its checkpoints are set aside", self._name)
        changed = _changed(begun.translator, outcome, position)
        return await self._with_values(begun, changed, finished=False)

    async def _with_values(self, begun: _Begun, changed: Changed, *, finished: bool) -> Changed:
        """If the values cannot be read, the run ends all the same. An edge then asks a worker."""
        position = changed.position
        if not (self._run.accepted.stores_values and position and position.checkpoint_id):
            return changed
        try:
            return dataclasses.replace(
                changed, values=await begun.session.values(finished=finished)
            )
        except Exception:
            log.exception("%s: its values cannot be read", self._name)
            return changed

    async def _without_graph(self, outcome: Outcome) -> Ending:
        """End a run whose graph this attempt never ran. An earlier owner may have shown a part."""
        if not self._earlier:
            return Unstarted(outcome)
        model_calls = reports.model_calls(self._earlier)
        return Changed(outcome, await self._write_opening(), None, model_calls)

    async def _end(self, ending: Ending) -> None:
        if self._session:
            await self._session.close(_SHORT_CLOSE_TIMEOUT)
        if self._resources.prompts and self._recording:
            await self._resources.prompts.finish(self._recording)
        await self._writer.store(ending)
        self.checkpoints_reusable = isinstance(ending, Changed) and not self._checkpoints.failure

    @property
    def _had_owner(self) -> bool:
        return self._epoch != self._run.first_epoch

    @property
    def _name(self) -> str:
        return f"Run {quote(self._run.id)} of thread {quote(self._thread.id)}"

    def _finished(self, view: View, interrupts: list[Interrupt], result: Any = None) -> Outcome:
        timeout, before = self._run.accepted.approval_timeout, self._thread.state.interrupts
        deadline = time.time() + timeout if timeout else None
        outcome = waiting_outcome(view, with_deadlines(interrupts, before, deadline))
        finished = ev.RunFinished(
            thread_id=self._thread.id, run_id=self._run.id, outcome=outcome, result=result
        )
        return Outcome(finished)

    def _failure(self, error: BaseException) -> Outcome:
        if self._checkpoints.failure:
            raise self._checkpoints.failure
        if isinstance(error, LimitReached):
            log.warning("%s ends: %s", self._name, error)
        elif not isinstance(error, InvalidInput):
            log_failure(self._name, error)
        path = self._session.path_of_failure(error) if self._session else []
        return failure_of(error, path, show_errors=self._resources.settings.show_errors)


def _changed(
    translator: Translator, outcome: Outcome, position: CheckpointPosition | None
) -> Changed:
    model_calls, raised_calls = translator.models.reports, translator.raised_calls
    return Changed(outcome, translator.transcript, position, model_calls, raised_calls)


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

"""An attempt: one worker's work on one run, from its claim to the run's end or its release."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from runwire.agui import events as ev
from runwire.agui.closing import waiting_outcome
from runwire.agui.messages import Interrupt
from runwire.agui.reports import model_calls, report, total_usage
from runwire.agui.view import View
from runwire.core.ending import cancelled, end_started, end_unstarted
from runwire.core.lifecycle import reason_to_end
from runwire.core.plan import plan_run
from runwire.core.records import CheckpointPosition, Record, Released
from runwire.core.thread import Run, Thread
from runwire.errors import quote
from runwire.nats.fencing import Fenced
from runwire.settings import WorkerSettings
from runwire.storage.run_events import EventWriter, RunEvents
from runwire.storage.takeover import checkpoint_journal, close_ended, fence
from runwire.storage.thread_log import ThreadLog
from runwire_worker.execution.conclusion import Conclusion, GraphEnd, conclude, run_result
from runwire_worker.execution.event_buffer import EventBuffer, Ticker
from runwire_worker.execution.graph_runner import GraphRunner
from runwire_worker.execution.invocations import Dismissed, Done
from runwire_worker.graphs.interface import Drained, Graph, InvalidInput, StepLimitReached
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
# A last batch up to this size goes into the "ended" record, which saves a write.
_SMALL_TAIL = 2048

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
        self._giving_up = False
        self._plan = plan_run(thread, run)
        self._before = thread.view_before(run)
        self._opened = self._before.fork().apply_all(self._plan.opening)
        self._writer = EventWriter(RunEvents(thread_log.bus, thread, run), epoch)
        journal, graph = checkpoint_journal(thread_log.bus, thread), resources.graph
        self._checkpoints = CheckpointLog(journal, thread.incarnation, epoch, resources.checkpoints)
        self._session = graph.open(thread, run, self._checkpoints)
        self._runner = GraphRunner(
            self._session, graph.shape, thread, run, self._plan, self._opened
        )

    def hand_over(self, *, now: bool) -> None:
        """Release the run to another worker: after the current model or tool call, or at once."""
        self._session.drain()
        self._giving_up = now
        self._wake.set()

    async def run(self) -> None:
        """Raises `Fenced` if the run is lost to another owner."""
        try:
            with observing(self._thread, self._run) as observer:
                await self._attempt(observer)
        finally:
            self._checkpoints.refuse_writes()

    async def _attempt(self, observer: Observer | None) -> None:
        """Start the run, or continue it from the events that an earlier owner stored."""
        plan, had_owner = self._plan, self._epoch != self._run.first_epoch
        earlier = await fence(self._thread, self._writer, self._epoch) if had_owner else []
        if not earlier and (error := await self._check_start()):
            await self._append(lambda thread: end_unstarted(thread, self._run, error))
            return await close_ended(self._log)
        if not self._resources.checkpoints_current:
            await self._checkpoints.load()
        # The checkpoint is prepared before the first event, so a stored event proves that it was.
        failure = await self._prepare() if plan.runs_graph and not earlier else None
        opening = plan.opening[len(earlier) :]
        plan.opening[0].timestamp = int(time.time() * 1000)
        await self._writer.write(opening)
        view = self._before.apply_all(earlier + opening) if earlier else self._opened.fork()
        translator = Translator(
            Transcript(view),
            self._resources.graph.shape,
            self._runner.provenance(),
            artifacts=self._resources.settings.artifacts,
        )
        if not plan.runs_graph:
            return await self._end(translator, self._finished(view, plan.still_open), plan.position)
        if failure:
            return await self._end(
                translator, failure, await self._salvage(translator, stopped=False)
            )
        if had_owner:
            translator.transcript.emit(report(ev.TAKEOVER, {"attempt": len(self._run.starts)}))
        if earlier:
            translator.models.reports += model_calls(earlier)
            await self._runner.recover(translator)
        return await self._run_graph(translator, observer, continues=bool(earlier))

    async def _check_start(self) -> ev.RunError | None:
        """Return the error that keeps the run from starting, if there is one."""
        try:
            self._runner.check()
            if not await self._resources.graph.has_foreign_thread(self._thread):
                return None
        except Exception as error:
            return self._failure(error)
        message = "This thread id is not available. Use another, or have the thread imported."
        return ev.RunError(code="thread_not_imported", message=message)

    async def _prepare(self) -> ev.RunError | None:
        try:
            await self._runner.prepare()
        except Exception as error:
            return self._failure(error)
        return None

    async def _run_graph(
        self, translator: Translator, observer: Observer | None, continues: bool
    ) -> None:
        buffer = EventBuffer(translator.transcript, self._writer, self._resources.ticker)
        buffer.schedule()

        def receive(part: Part) -> None:
            translator.feed(part)
            buffer.schedule()

        graph = asyncio.create_task(
            self._runner.run(translator, receive, observer, continues=continues)
        )
        try:
            stop = await self._supervise(graph, buffer)
            if not graph.done():
                graph.cancel()
                await asyncio.wait([graph], timeout=_CANCEL_TIMEOUT)
            await buffer.close()
        finally:
            buffer.task.cancel()
            graph.cancel()
            graph.add_done_callback(lambda task: task.cancelled() or task.exception())
        await self._conclude(translator, graph, stop)

    async def _supervise(self, graph: _GraphTask, buffer: EventBuffer) -> ev.Terminal | None:
        """Wait until the graph is done or must stop. For a stop, return its terminal event."""
        loop, run = asyncio.get_running_loop(), self._run
        assert run.end_by is not None
        for task in (graph, buffer.task):
            task.add_done_callback(lambda _: self._wake.set())
        refreshed = loop.time()
        while not (graph.done() or buffer.task.done() or self._giving_up):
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
        self, translator: Translator, graph: _GraphTask, stop: ev.Terminal | None
    ) -> None:
        await self._checkpoints.flush()
        end, result = _end_of(graph)
        if end is GraphEnd.STILL_RUNNING:
            self._checkpoints.refuse_writes()
        match conclude(end, must_stop=stop is not None, giving_up=self._giving_up), result:
            case Conclusion.FINISH, Done(interrupts):
                finished = self._finished(translator.transcript.view, interrupts)
                if not interrupts:
                    finished.result = run_result(
                        translator.transcript.view.state, self._resources.graph.shape
                    )
                await self._end(translator, finished, await self._runner.position(translator))
            case Conclusion.FAIL, BaseException() as error:
                await self._end(
                    translator, self._failure(error), await self._salvage(translator, stopped=False)
                )
            case Conclusion.HAND_OVER, _:
                await self._release(translator)
            case conclusion, _:
                position = (
                    None
                    if conclusion is Conclusion.ABANDON
                    else await self._salvage(translator, stopped=True)
                )
                await self._end(translator, stop or cancelled(self._thread, self._run), position)

    async def _salvage(self, translator: Translator, *, stopped: bool) -> CheckpointPosition | None:
        try:
            return await self._runner.salvage(translator, stopped=stopped)
        except Exception:
            await self._checkpoints.flush()
            log.exception("%s: its checkpoints are set aside", self._name())
            return None

    async def _end(
        self, translator: Translator, terminal: ev.Terminal, position: CheckpointPosition | None
    ) -> None:
        translator.models.close_all()
        terminal.usage = total_usage(translator.models.reports)
        view, tail = translator.transcript.view, translator.transcript.take()
        if len(ev.encode_lines(tail)) > _SMALL_TAIL:
            await self._writer.write(tail)
            tail = []
        stored = self._writer.count
        await self._append(
            lambda thread: end_started(
                thread, self._run, view, terminal, stored=stored, unstored=tail, position=position
            )
        )
        self.checkpoints_reusable = self._checkpoints.failure is None
        await self._writer.close()
        self._thread.mark_closed(self._run)

    async def _release(self, translator: Translator) -> None:
        await self._writer.write(translator.transcript.take())
        await self._append(lambda _: Released(run=self._run.id, at=time.time()))

    async def _append(self, record: Callable[[Thread], Record]) -> None:
        def decide(thread: Thread) -> Record | None:
            return record(thread) if thread.is_open_at(self._run, self._epoch) else None

        if await self._log.append(decide) is None:
            raise Fenced(self._run.id)

    def _finished(self, view: View, interrupts: list[Interrupt]) -> ev.RunFinished:
        outcome = waiting_outcome(view, interrupts)
        return ev.RunFinished(thread_id=self._thread.id, run_id=self._run.id, outcome=outcome)

    def _failure(self, error: BaseException) -> ev.RunError:
        """The error's text can hold a key or a password, so only the log gets it."""
        if self._checkpoints.failure:
            raise self._checkpoints.failure
        if isinstance(error, InvalidInput):
            return ev.RunError(code="invalid_input", message=f"{str(error)[:500]}.")
        log.error("%s failed", self._name(), exc_info=error)
        if isinstance(error, StepLimitReached):
            return ev.RunError(code="recursion_limit", message="The agent took too many steps.")
        message = f"The agent failed with {type(error).__name__}. The worker's log has the details."
        return ev.RunError(code="agent_error", message=message)

    def _name(self) -> str:
        return f"Run {quote(self._run.id)} of thread {quote(self._thread.id)}"


def _end_of(graph: _GraphTask) -> tuple[GraphEnd, Done | BaseException | None]:
    if not graph.done():
        return GraphEnd.STILL_RUNNING, None
    if error := asyncio.CancelledError() if graph.cancelled() else graph.exception():
        return GraphEnd.DRAINED if isinstance(error, Drained) else GraphEnd.FAILED, error
    result = graph.result()
    return (GraphEnd.DONE, result) if isinstance(result, Done) else (GraphEnd.DISMISSED, None)

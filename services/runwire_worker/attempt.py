"""One worker's attempt at one run, from its claim to its end or its hand-over."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.store.base import BaseStore

from runwire.bus.events import EventWriter, RunEvents
from runwire.bus.fence import Fenced
from runwire.bus.seize import checkpoint_journal, close_ended, fence, unchanged
from runwire.bus.threads import ThreadLog
from runwire.protocol import events as ev
from runwire.protocol.closing import waiting_outcome
from runwire.protocol.ending import cancelled, end_started, end_unstarted, reason_to_end
from runwire.protocol.errors import quote
from runwire.protocol.messages import Interrupt
from runwire.protocol.plan import plan_run
from runwire.protocol.records import Mark, Record, Released
from runwire.protocol.reports import model_calls, report, total_usage
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View
from runwire_worker.agent import Agent
from runwire_worker.driver import Driver
from runwire_worker.observer import Observer, observing
from runwire_worker.outlet import Outlet, Ticker
from runwire_worker.persistence.log import CheckpointLog, Loaded
from runwire_worker.persistence.own import NOT_IMPORTED, is_foreign
from runwire_worker.tap import Tap
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.translator import Translator

log = logging.getLogger("runwire.worker")

# A signal can be lost, so the owner also reads its thread's log this often.
_LOOK_EVERY = 5.0
# A graph that has not stopped this long after a cancel is left behind.
_CANCEL_WAIT = 0.5
# A last batch up to this size rides in the "ended" record, which saves a write.
_SMALL_TAIL = 2048


@dataclass(frozen=True)
class Means:
    """What a worker lends an attempt."""

    agent: Agent
    store: BaseStore
    ticker: Ticker
    loaded: Loaded
    current: bool
    """Nobody has written a checkpoint since `loaded`."""


class Attempt:
    def __init__(
        self, thread_log: ThreadLog, run: Run, epoch: int, means: Means, changed: asyncio.Event
    ) -> None:
        self.reusable = False
        """The checkpoints in memory are exactly those stored."""
        self._log = thread_log
        self._thread = thread = thread_log.thread
        self._run = run
        self._epoch = epoch
        self._means = means
        self._changed = changed
        self._giving_up = False
        self._plan = plan_run(thread, run)
        self._before = thread.view_before(run)
        self._opened = self._before.fork().apply_all(self._plan.opening)
        self._writer = EventWriter(RunEvents(thread_log.bus, thread, run), epoch)
        journal = checkpoint_journal(thread_log.bus, thread)
        self._checkpoints = CheckpointLog(journal, thread.incarnation, epoch, means.loaded)
        self._driver = Driver(means.agent, thread, run, self._plan, self._checkpoints, means.store)

    def hand_over(self, *, now: bool) -> None:
        """Let another worker go on: after the current model or tool call, or at once."""
        self._driver.control.request_drain()
        self._giving_up = now
        self._changed.set()

    async def run(self) -> None:
        """Raises `Fenced` if the run is lost to another owner."""
        try:
            with observing(self._thread, self._run) as observer:
                await self._attempt(observer)
        finally:
            self._checkpoints.close()

    async def _attempt(self, observer: Observer | None) -> None:
        plan, again = self._plan, self._epoch != self._run.first_epoch
        stored = await fence(self._thread, self._writer, self._epoch) if again else []
        if not stored and (refusal := await self._refusal()):
            await self._append(lambda thread: end_unstarted(thread, self._run, refusal))
            return await close_ended(self._log)
        if not self._means.current:
            await self._checkpoints.load()
        # The checkpoint is aligned before the first event, so a stored event proves that it was.
        failure = await self._align() if plan.runs_graph and not stored else None
        opening = plan.opening[len(stored) :]
        plan.opening[0].timestamp = int(time.time() * 1000)
        await self._writer.write(opening)
        view = self._before.apply_all(stored + opening) if stored else self._opened.fork()
        agent = self._means.agent
        translator = Translator(Transcript(view), agent.keys, agent.tool_nodes)
        if not plan.runs_graph:
            return await self._finish(translator, self._finished(view, plan.restated), plan.mark)
        if failure:
            return await self._finish(translator, failure, await self._settle(translator))
        if again:
            translator.out.emit(report(ev.TAKEOVER, {"attempt": len(self._run.starts)}))
        if stored:
            translator.models.reports += model_calls(stored)
            await self._driver.recover(translator, self._opened)
        return await self._drive(translator, observer, again=bool(stored))

    async def _refusal(self) -> ev.RunError | None:
        saver = self._means.agent.own_saver
        try:
            if saver is None or not await is_foreign(saver, self._thread):
                return None
        except Exception as error:
            return self._failure(error)
        message = "This thread id is not available. Use another, or have the thread imported."
        return ev.RunError(code=NOT_IMPORTED, message=message)

    async def _align(self) -> ev.RunError | None:
        try:
            await self._driver.align(self._opened)
        except Exception as error:
            return self._failure(error)
        return None

    async def _drive(self, translator: Translator, observer: Observer | None, again: bool) -> None:
        outlet = Outlet(translator.out, self._writer, self._means.ticker)
        outlet.emitted()
        tap = Tap(translator, outlet.emitted, observer)
        graph = asyncio.create_task(self._driver.drive(translator, self._opened, again, tap))
        try:
            stop = await self._watch(graph, outlet)
            if not graph.done():
                graph.cancel()
                await asyncio.wait([graph], timeout=_CANCEL_WAIT)
            await outlet.close()
        finally:
            outlet.task.cancel()
            graph.cancel()
            graph.add_done_callback(lambda task: task.cancelled() or task.exception())
        await self._conclude(translator, graph, stop)

    async def _watch(
        self, graph: "asyncio.Task[list[Interrupt] | None]", outlet: Outlet
    ) -> ev.Terminal | None:
        """Wait until the graph is done or must stop, and give the reason if there is one."""
        loop, run = asyncio.get_running_loop(), self._run
        assert run.end_by is not None
        for task in (graph, outlet.task):
            task.add_done_callback(lambda _: self._changed.set())
        looked = loop.time()
        while not (graph.done() or outlet.task.done() or self._giving_up):
            self._changed.clear()
            if not unchanged(self._log.thread, run, self._epoch):
                raise Fenced(run.id)
            if reason := reason_to_end(self._thread, run, time.time()):
                return reason
            if self._log.behind or loop.time() >= looked + _LOOK_EVERY:
                await self._log.refresh()
                looked = loop.time()
                continue
            timer = loop.call_later(min(_LOOK_EVERY, run.end_by - time.time()), self._changed.set)
            await self._changed.wait()
            timer.cancel()
        return None

    async def _conclude(
        self,
        translator: Translator,
        graph: "asyncio.Task[list[Interrupt] | None]",
        stop: ev.Terminal | None,
    ) -> None:
        await self._checkpoints.flush()
        if not graph.done():
            self._checkpoints.close()
            return await (
                self._finish(translator, stop, None) if stop else self._release(translator)
            )
        error = asyncio.CancelledError() if graph.cancelled() else graph.exception()
        if error is None and (interrupts := graph.result()) is not None:
            mark = await self._driver.mark()
            return await self._finish(
                translator, self._finished(translator.out.view, interrupts), mark
            )
        if stop is None and (self._giving_up or isinstance(error, GraphDrained)):
            return await self._release(translator)
        terminal = stop or (self._failure(error) if error else cancelled(self._thread, self._run))
        return await self._finish(translator, terminal, await self._settle(translator))

    async def _settle(self, translator: Translator) -> Mark | None:
        try:
            return await self._driver.settle(translator, self._opened)
        except Exception:
            await self._checkpoints.flush()
            log.exception("%s: its checkpoints are set aside", self._name())
            return None

    async def _finish(
        self, translator: Translator, terminal: ev.Terminal, mark: Mark | None
    ) -> None:
        translator.models.close_all()
        terminal.usage = total_usage(translator.models.reports)
        view, tail = translator.out.view, translator.out.take()
        if len(ev.encode_lines(tail)) > _SMALL_TAIL:
            await self._writer.write(tail)
            tail = []
        stored = self._writer.count
        await self._append(
            lambda thread: end_started(
                thread, self._run, view, terminal, stored=stored, unstored=tail, mark=mark
            )
        )
        self.reusable = self._checkpoints.failure is None
        await self._writer.close()
        self._thread.closed(self._run)

    async def _release(self, translator: Translator) -> None:
        await self._writer.write(translator.out.take())
        await self._append(lambda _: Released(run=self._run.id, at=time.time()))

    async def _append(self, record: Callable[[Thread], Record]) -> None:
        def decide(thread: Thread) -> Record | None:
            return record(thread) if unchanged(thread, self._run, self._epoch) else None

        if await self._log.append(decide) is None:
            raise Fenced(self._run.id)

    def _finished(self, view: View, interrupts: list[Interrupt]) -> ev.RunFinished:
        outcome = waiting_outcome(view, interrupts)
        return ev.RunFinished(thread_id=self._thread.id, run_id=self._run.id, outcome=outcome)

    def _failure(self, error: BaseException) -> ev.RunError:
        """The error's text can hold a key or a password, so only the log gets it."""
        if self._checkpoints.failure:
            raise self._checkpoints.failure
        log.error("%s failed", self._name(), exc_info=error)
        if isinstance(error, GraphRecursionError):
            return ev.RunError(code="recursion_limit", message="The agent took too many steps.")
        message = f"The agent failed with {type(error).__name__}. The worker's log has the details."
        return ev.RunError(code="agent_error", message=message)

    def _name(self) -> str:
        return f"Run {quote(self._run.id)} of thread {quote(self._thread.id)}"

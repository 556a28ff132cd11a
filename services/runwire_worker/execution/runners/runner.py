"""What every runner does: keep the graph's checkpoints in step with the thread log."""

import itertools
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.approvals import CheckedAnswers, Decision
from runwire.agui.messages import Interrupt
from runwire.agui.reports import report
from runwire.agui.view import View
from runwire.core.planning.plans import GraphPlan
from runwire.core.records import CheckpointPosition
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_worker.execution.resume.attachments import strikes_after, strikes_before, to_leave_out
from runwire_worker.execution.resume.binding import declined_nodes
from runwire_worker.execution.resume.deploy import Resumption, plan_resumption, step_gone
from runwire_worker.execution.resume.invocations import Dismissed, Done
from runwire_worker.graphs.interface import (
    CallObserver,
    GraphSession,
    PromptRejected,
    SessionInput,
    StepChanges,
    StepGone,
)
from runwire_worker.graphs.parts import Part, SavedWrite
from runwire_worker.translation.recovery import salvage, take_over
from runwire_worker.translation.retention import Provenance
from runwire_worker.translation.translator import Translator

log = logging.getLogger("runwire.worker")

_Plan = TypeVar("_Plan", bound=GraphPlan, covariant=True)


@dataclass(frozen=True)
class RunnerInputs:
    session: GraphSession
    thread: Thread
    run: Run
    opened: View
    """The view after the run's opening events."""


@dataclass(frozen=True)
class Listeners:
    """Who is told of what a graph does."""

    translator: Translator
    receive: Callable[[Part], None]
    observer: CallObserver | None


class Runner(ABC, Generic[_Plan]):
    """An attempt calls `check` and `prepare`, or `check_takeover` and `recover`, and then `run`."""

    def __init__(self, plan: _Plan, inputs: RunnerInputs) -> None:
        self._plan = plan
        self._session, self._shape = inputs.session, inputs.session.shape
        self._thread, self._run, self._opened = inputs.thread, inputs.run, inputs.opened
        self._missing = plan.position.missing_messages if self._shape.takes_messages else []
        """The ids of the messages that viewers have and the graph does not."""
        self._replaced: set[str] = set()
        """The ids of the messages that leave the thread if the graph turns out to lack them."""
        self._resumption = self._plan_resumption(StepChanges())
        self._strikes = strikes_before(self._thread, self._opened.messages)
        self._rejection: PromptRejected | None = None
        self._is_dismissed = False
        """Its step was cancelled, so nothing may ever go on with that."""
        self._session.leave_out_attachments(to_leave_out(self._strikes))

    @abstractmethod
    async def prepare(self) -> None:
        """Bring the checkpoint to the plan's position and state. This is safe to repeat."""

    async def check_takeover(self) -> None:
        """In place of `prepare`. Raises `StepGone` if this version cannot go on with the run."""
        if (await self._session.position()).checkpoint_id == self._plan.position.checkpoint_id:
            await self._compare_step()
        elif self._run.earlier_version:
            changes = await self._session.step_changes()
            if changes.gone_nodes:
                raise StepGone(step_gone(changes.gone_nodes, waits=False))

    async def find_replaced(self) -> None:
        """Find the messages that the request replaces. Unlike `prepare`, a takeover does it too."""

    @abstractmethod
    async def run(self, listeners: Listeners, *, takes_over: bool) -> Done | Dismissed:
        """With `takes_over`, an earlier owner of the run has stored events."""

    def provenance(self) -> Provenance:
        """What is known of the agent's messages as the run opens."""
        position = self._plan.position
        return Provenance(
            doubtful={*position.unread, *position.waiting, *self._replaced},
            opened={message.id for message in self._opened.messages},
            turn_over=set() if self._plan.answers or self._replaced else set(position.unread),
            replaced=self._replaced,
            saved=set(position.unread),
        )

    async def check(self) -> None:
        """Raise `InvalidInput` if the graph cannot take what the client sent."""
        await self._session.check_state(self._missing_state())

    async def recover(self, translator: Translator) -> None:
        """Bring what viewers have in line with what an earlier owner's graph saved."""
        take_over(translator, self._opened, await self._writes(), await self._session.read_state())

    def result(self, done: Done, view: View) -> Any:
        """The run's result, as JSON. A graph that waits for an answer has none yet."""
        return None if done.interrupts else self._session.result(view.state)

    async def position(
        self, translator: Translator, interrupts: Sequence[Interrupt] = ()
    ) -> CheckpointPosition:
        """Where the next run starts from, once the graph has stopped at these interrupts."""
        history, view = translator.history, translator.transcript.view
        placed = {*history.ids, *self._missing}
        node_asks = any(interrupt.tool_call_id is None for interrupt in interrupts)
        return replace(
            await self._session.position(),
            missing_messages=self._missing,
            unread=[message_id for message_id in history.unread() if view.get(message_id)],
            waiting=[
                m.id
                for m in view.messages
                if m.for_model and m.id in history.waiting and m.id not in placed
            ],
            decisions=[d for d in self._resumption.answers.calls if self._may_still_run(d, view)],
            fingerprint=self._shape.fingerprint,
            asking_code=await self._session.asking_code() if node_asks else {},
        )

    async def salvage(self, translator: Translator, *, stopped: bool) -> CheckpointPosition:
        """After a stop or a failure, keep and show the work that finished.

        The unfinished tasks stay in the checkpoint, for a retry. Any other run drops them.
        """
        await self._settle_unfinished(translator, stopped=stopped)
        if self._is_dismissed:
            await self._session.seal()
            return await self.position(translator)
        position, before = await self.position(translator), self._plan.position
        retry = self._plan.retry_point(self._run, self._missing, from_head=False)
        if position.checkpoint_id == before.checkpoint_id and (declined := self._declined_code()):
            retry = replace(retry, declined=declined)
        position = replace(position, needs_seal=True, retry=retry)
        if self._rejection is None:
            return position
        messages, by_provider = translator.transcript.view.messages, self._rejection.by_provider
        return replace(
            position, rejected=strikes_after(self._strikes, messages, by_provider=by_provider)
        )

    def _declined_code(self) -> dict[str, str | None]:
        position = self._plan.position
        if position.retry:
            return position.retry.declined
        interrupts, answers = self._thread.state.interrupts, self._resumption.answers
        declined = declined_nodes(interrupts, answers, self._opened)
        return {source: position.asking_code.get(source) for source in declined}

    @property
    @abstractmethod
    def _continues_step(self) -> bool:
        """Whether the run needs the tasks that are open at the plan's checkpoint."""

    async def _compare_step(self) -> None:
        """Raises `StepGone` if a deploy has removed a node that the run needs."""
        position = self._plan.position
        is_same_code = position.fingerprint == self._shape.fingerprint and not position.retry
        if self._continues_step and (self._run.earlier_version or not is_same_code):
            self._resumption = self._plan_resumption(await self._session.step_changes())
        if self._resumption.refusal:
            raise StepGone(self._resumption.refusal)

    def _plan_resumption(self, changes: StepChanges) -> Resumption:
        plan, interrupts = self._plan, self._thread.state.interrupts
        answers = plan.answers or CheckedAnswers()
        resumption = plan_resumption(
            interrupts, answers, plan.position, self._shape, self._opened, changes
        )
        if plan.answers:
            self._session.restrict(resumption.permissions)
        return resumption

    async def _invoke_graph(
        self, session_input: SessionInput, name: str, listeners: Listeners, *, pauses: bool = False
    ) -> None:
        receive, observer = listeners.receive, listeners.observer
        try:
            await self._session.invoke(
                session_input, name, receive, observer, pause_before_model=pauses
            )
        except PromptRejected as rejection:
            self._rejection, error = rejection, rejection.__cause__ or rejection
        else:
            return
        raise error

    def _report_left_out(self, translator: Translator) -> None:
        if ids := sorted(to_leave_out(self._strikes)):
            log.warning("The model gets notes for the attachments of %d messages", len(ids))
            translator.transcript.emit(report(ev.LEFT_OUT, {"messageIds": ids}))

    def _may_still_run(self, decision: Decision, view: View) -> bool:
        """Whether a decided call has no result yet. Viewers do not know a hidden graph's calls."""
        if decision.call_id is None or view.call(decision.call_id) is None:
            return decision.value["type"] != "approve" or self._resumption.may_ask_otherwise
        return decision.call_id in view.open_calls

    async def _settle_unfinished(self, translator: Translator, *, stopped: bool) -> None:
        translator.close_invocation()
        saved, state = await self._writes(), await self._session.read_state()
        kept = salvage(translator, saved, state, stopped=stopped)
        due = kept.union(self._missing) - translator.history.known.saved - {*translator.history.ids}
        messages = translator.transcript.view.messages
        self._missing = [
            message.id for message in messages if message.for_model and message.id in due
        ]

    async def _writes(self) -> list[SavedWrite]:
        """The run's saved writes. Those of an earlier run's unfinished step can be among them."""
        writes = await self._session.writes_since(self._plan.position)
        for write in writes:
            write.written.messages = [
                message
                for message in write.written.messages
                if self._opened.get(message.id) or not self._thread.knows(message.id)
            ]
        return writes

    async def _rewind(self) -> None:
        await self._session.rewind(self._plan.position)
        if self._plan.position.needs_seal:
            await self._session.seal()

    async def _update_state(self) -> None:
        """Set what the graph's input cannot. This would drop an open interrupt."""
        values = {k: v for k, v in self._missing_state().items() if k not in self._shape.input_keys}
        try:
            if overtaken := self._overtaken_results():
                await self._session.insert_results(self._opened.messages, overtaken)
            await self._session.write_notes()
            if values:
                await self._session.update_state(values)
        except Exception:
            await self._rewind()
            raise

    def _overtaken_results(self) -> list[str]:
        """The missing tool results that a state update has put other messages after.

        At the end of the graph's messages, a provider would refuse them.
        """
        missing, messages = set(self._missing), self._opened.messages
        later = itertools.dropwhile(
            lambda m: m.id in missing or m.role == "tool" or not m.for_model, reversed(messages)
        )
        return [m.id for m in later if m.role == "tool" and m.id in missing]

    def _missing_input(self) -> dict[str, Any]:
        """The part of `_missing_state` that the graph's input can set."""
        return {k: v for k, v in self._missing_state().items() if k in self._shape.input_keys}

    def _missing_state(self) -> dict[str, Any]:
        """The thread log's value of each public key that the checkpoint lacks."""
        keys = set(self._plan.position.missing_keys).intersection(self._shape.keys.own or ())
        return {key: value for key, value in self._opened.state.items() if key in keys}

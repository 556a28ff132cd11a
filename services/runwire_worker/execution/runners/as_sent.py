"""The runners for the requests that a graph gets just as their client sent them."""

import itertools
from typing import Any, TypeVar

from runwire.agui.view import View
from runwire.core.planning.plans import RunAsSent, UpdateState
from runwire.core.requests import GraphCommand, goes_on
from runwire_worker.execution.resume.deploy import step_gone
from runwire_worker.execution.resume.invocations import Done
from runwire_worker.execution.runners.runner import Listeners, Runner
from runwire_worker.graphs.interface import AsSent, Resume, SessionInput, StepGone

_Plan = TypeVar("_Plan", RunAsSent, UpdateState)


class _RequestRunner(Runner[_Plan]):
    async def find_replaced(self) -> None:
        """Messages that waited for the graph, and that this plan does not give it, are dropped."""
        self._replaced = {*self._thread.state.position.missing_messages}.difference(self._missing)

    async def _compare_step(self) -> None:
        await super()._compare_step()
        if self._resumption.repeats_gates:  # Only an answer can go on from there.
            raise StepGone(step_gone([], waits=True))

    async def _drop_messages_after(self, checkpoint: dict[str, Any]) -> set[str]:
        """Drop the end of the history that a checkpoint lacks, and return the ids that it has."""
        has_state = self._plan.forks or self._plan.position.checkpoint_id
        if not self._plan.forks:  # After a takeover, the newest checkpoint can be this run's.
            checkpoint = {"checkpoint_id": self._plan.position.checkpoint_id}
        kept = {*await self._session.message_ids_at(checkpoint)} if has_state else set()
        newest_first = (message.id for message in reversed(self._opened.messages))
        self._replaced.update(itertools.takewhile(lambda later: later not in kept, newest_first))
        return kept


class AsSentRunner(_RequestRunner[RunAsSent]):
    @property
    def _continues_step(self) -> bool:
        request = self._plan.request
        jumps = isinstance(request, GraphCommand) and request.goto
        return goes_on(request) and not (self._plan.forks or jumps)

    async def prepare(self) -> None:
        await self._rewind()
        await self._compare_step()
        if not (self._plan.forks or goes_on(self._plan.request)):
            await self._update_state()

    async def find_replaced(self) -> None:
        await super().find_replaced()
        if self._plan.forks:
            await self._drop_messages_after(self._plan.request.checkpoint)

    async def run(self, listeners: Listeners, *, takes_over: bool) -> Done:
        plan, translator, name = self._plan, listeners.translator, self._run.id
        translator.history.touch(self._missing)
        history = translator.transcript.view.messages
        session_input: SessionInput = AsSent(
            plan.request, history, self._missing, self._missing_input(), plan.forks
        )
        if takes_over and (await self._session.read_state()).invocation == name:
            session_input = Resume({}, {})  # The graph has taken the request already.
        if not (takes_over or plan.forks or goes_on(plan.request)):
            self._report_left_out(translator)
        await self._invoke_graph(session_input, name, listeners)
        self._session.end_stream()
        self._missing = []
        return Done(translator.finish_invocation())


class UpdateRunner(_RequestRunner[UpdateState]):
    _checkpoint: dict[str, Any] | None = None

    @property
    def _continues_step(self) -> bool:
        """An update would drop a question whose node is gone."""
        return bool(self._thread.state.interrupts) and not self._plan.forks

    async def prepare(self) -> None:
        await self._rewind()
        await self._compare_step()

    async def find_replaced(self) -> None:
        await super().find_replaced()
        # An update can remove any message, and not only those at the end.
        kept = await self._drop_messages_after(self._plan.request.checkpoint)
        self._replaced.update(kept)

    async def run(self, listeners: Listeners, *, takes_over: bool) -> Done:
        self._checkpoint = await self._session.apply_update(
            self._plan.request, self._run.id, listeners.receive, forks=self._plan.forks
        )
        return Done(listeners.translator.finish_invocation())

    def result(self, done: Done, view: View) -> Any:
        """The new checkpoint, also if the graph still has steps to take from there."""
        return self._checkpoint

"""Runs a plan on a graph session, and keeps the checkpoints in step with the thread log."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.approvals import CheckedAnswers, Decision, by_source, origin
from runwire.agui.closing import missing_results, stand_in_id
from runwire.agui.messages import Interrupt
from runwire.agui.view import View
from runwire.core.graph_plan import is_fork
from runwire.core.plan import Plan
from runwire.core.records import CheckpointPosition
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_worker.execution.binding import (
    answered_questions,
    call_rules,
    cancels_a_node,
    declined_calls,
    left_to_ask,
    only_cancels,
)
from runwire_worker.execution.invocations import (
    Dismissed,
    Done,
    Invocation,
    SendAnswers,
    SendMessages,
    Stage,
    may_ask_otherwise,
    next_invocation,
    stage_after_takeover,
)
from runwire_worker.execution.omissions import invoke_with_omissions
from runwire_worker.graphs.interface import (
    CallObserver,
    Direct,
    GraphInput,
    GraphSession,
    Permissions,
    PromptRejected,
    Resume,
    Start,
)
from runwire_worker.graphs.parts import Part, SavedWrite
from runwire_worker.translation.recovery import salvage, take_over
from runwire_worker.translation.retention import Provenance
from runwire_worker.translation.translator import Translator

_STEP_GONE = "The agent has changed, and no longer has the step that asked. Send a new message."
_STEP_CANCELLED = "The agent has changed, and another question of this step was cancelled."
_QUESTION_GONE = "The agent has changed, and went on without asking this again."


class GraphRunner:
    def __init__(
        self, session: GraphSession, thread: Thread, run: Run, plan: Plan, opened: View
    ) -> None:
        """`opened` is the view after the run's opening events."""
        self._session = session
        self._shape = shape = session.shape
        self._thread = thread
        self._run = run
        self._plan = plan
        self._opened = opened
        self._answers = plan.answers or CheckedAnswers()
        self._missing = plan.position.missing_messages if shape.takes_messages else []
        """The ids of the messages that viewers have and the graph does not."""
        self._name = run.id
        """The name of the invocations that give the graph no messages."""
        self._changed = may_ask_otherwise(thread.state.interrupts, plan.position, shape)
        self._deployed = plan.position.fingerprint not in (None, shape.fingerprint)
        self._step_gone = False
        self._step_cancelled = self._deployed and cancels_a_node(
            thread.state.interrupts, self._answers, opened
        )
        self._forks = run.graph is not None and is_fork(thread, run.graph)
        self._replaced: set[str] = set()
        """The messages that go if the graph lacks them after a fork, an update or a direct run."""

    def provenance(self) -> Provenance:
        """What is known of the agent's messages as the run opens."""
        position = self._plan.position
        return Provenance(
            doubtful={*position.unread, *position.waiting, *self._replaced},
            opened={message.id for message in self._opened.messages},
            turn_over=set() if self._plan.answers or self._replaced else set(position.unread),
            saved=set(position.unread),
        )

    async def check(self) -> None:
        """Raise `InvalidInput` if the graph cannot take what the client sent."""
        await self._session.check_state(self._missing_state())

    async def prepare(self) -> None:
        """Bring the checkpoint to the plan's position and state. This is safe to repeat."""
        await self._rewind()
        if self._plan.direct:
            await self._prepare_direct()
        elif self._plan.answers is None:
            await self._update_state()
        elif (
            self._changed
            and not self._plan.retry
            and not (await self._session.read_state()).has_next
        ):
            if self._shape.has_model_node and self._opened.pending_calls:
                await self._session.repeat_after_model()
            else:
                self._step_gone = True

    async def recover(self, translator: Translator) -> None:
        take_over(translator, self._opened, await self._writes(), await self._session.read_state())

    async def run(
        self,
        translator: Translator,
        receive: Callable[[Part], None],
        observer: CallObserver | None,
        *,
        continues: bool,
    ) -> Done | Dismissed:
        self._restrict()
        if self._plan.direct:
            return await self._run_direct(translator, receive, observer)
        stage, asked = await self._first_stage(continues), self._thread.state.interrupts
        waiting = asked if stage is Stage.ANSWERS_DUE else []
        has_messages, changed = bool(self._missing), self._changed and not continues
        if self._step_gone and not has_messages:
            _refuse_answers(translator, asked, _STEP_GONE)
            return Dismissed()
        if self._step_cancelled:
            self._cancel_step(translator, asked)
        not_asked_again = (
            answered_questions(asked, self._answers) if changed and self._deployed else []
        )
        while isinstance(
            step := next_invocation(stage, waiting, self._answers, has_messages, changed=changed),
            Invocation,
        ):
            sends_messages = isinstance(step, SendMessages)
            invoke = partial(
                self._session.invoke,
                name=self._plan.messages_name(self._run) if sends_messages else self._name,
                receive=receive,
                observer=observer,
                pause_before_model=self._pauses and not sends_messages,
            )
            given = await self._input_for(step, translator)
            await invoke_with_omissions(invoke, given, self._session, translator, self._thread)
            if sends_messages:
                self._missing = []
            stage, waiting = step.then, translator.finish_invocation()
            again = by_source(waiting)
            not_asked_again = [one for one in not_asked_again if origin(one).source not in again]
        _refuse_answers(translator, not_asked_again, _QUESTION_GONE)
        self._session.end_stream()
        if isinstance(step, Dismissed):
            return step
        answered = {one.id for one in asked if one.id in self._answers.decisions}
        return Done(left_to_ask(step.interrupts, self._answers, answered, self._run.key))

    async def position(self, translator: Translator) -> CheckpointPosition:
        history, view = translator.history, translator.transcript.view
        placed = {*history.ids, *self._missing}
        return replace(
            await self._session.position(),
            missing_messages=self._missing,
            unread=[message_id for message_id in history.unread() if view.get(message_id)],
            waiting=[
                m.id
                for m in view.messages
                if m.for_model and m.id in history.waiting and m.id not in placed
            ],
            decisions=[d for d in self._answers.calls if self._is_open(d, view)],
            fingerprint=self._shape.fingerprint,
        )

    async def salvage(self, translator: Translator, *, stopped: bool) -> CheckpointPosition:
        """After a stop or a failure, keep and show the work that finished.

        The unfinished tasks stay in the checkpoint, for a retry. Any other run drops them.
        """
        await self._settle_unfinished(translator, stopped=stopped)
        retry = self._plan.retry_point(self._run, self._missing, from_head=False)
        return replace(await self.position(translator), needs_seal=True, retry=retry)

    async def _prepare_direct(self) -> None:
        asked = self._run.graph
        assert asked is not None
        self._replaced = {*self._thread.state.position.missing_messages}.difference(self._missing)
        if self._forks or asked.supersteps:
            has_state = self._forks or self._plan.position.checkpoint_id
            kept = {*await self._session.message_ids_at(asked.checkpoint)} if has_state else set()
            newest_first = (message.id for message in reversed(self._opened.messages))
            self._replaced.update(itertools.takewhile(lambda i: i not in kept, newest_first))
            self._replaced.update(kept if asked.supersteps else ())
        elif not asked.continues:
            await self._update_state()

    async def _run_direct(
        self, translator: Translator, receive: Callable[[Part], None], observer: CallObserver | None
    ) -> Done:
        translator.history.touch(self._missing)
        state = {k: v for k, v in self._missing_state().items() if k in self._shape.input_keys}
        given = Direct(translator.transcript.view.messages, self._missing, state, self._forks)
        try:
            await self._session.invoke(given, self._name, receive, observer)
        except PromptRejected as rejected:
            raise rejected.__cause__ or rejected from None
        self._session.end_stream()
        self._missing = []
        return Done(translator.finish_invocation())

    @property
    def _pauses(self) -> bool:
        return bool(self._missing) and self._shape.has_model_node

    def _is_open(self, decision: Decision, view: View) -> bool:
        """Whether a decided call may still run. Viewers do not know a hidden graph's calls."""
        if decision.call_id is None or view.call(decision.call_id) is None:
            return decision.value["type"] != "approve" or self._changed
        return decision.call_id in view.open_calls

    def _cancel_step(self, translator: Translator, asked: list[Interrupt]) -> None:
        """Take every question of the step as cancelled, and say so for those that were answered."""
        answered = [one for one in asked if origin(one).source not in self._answers.dismissed]
        _refuse_answers(translator, answered, _STEP_CANCELLED)
        self._answers = CheckedAnswers(dismissed=set(by_source(asked)))

    def _restrict(self) -> None:
        if self._plan.answers:
            answers, deployed = self._answers, self._deployed
            if deployed:
                answers.calls += declined_calls(
                    self._thread.state.interrupts, answers, self._opened
                )
            rules = call_rules(self._opened, answers.calls, self._shape.gates if deployed else {})
            self._session.restrict(Permissions(rules, answers.values.keys(), deployed))

    async def _first_stage(self, continues: bool) -> Stage:
        plan = self._plan
        if plan.answers is None:
            return Stage.MESSAGES_DUE
        # A step whose question is gone would run to its end, although the user cancelled it.
        may_continue = not (
            self._step_cancelled or only_cancels(self._thread.state.interrupts, plan.answers)
        )
        if not (continues or plan.retry):
            return Stage.UNKNOWN if self._changed and may_continue else Stage.ANSWERS_DUE
        state, name = await self._session.read_state(), plan.messages_name(self._run)
        if plan.retry and state.invocation in (*plan.retry.delivered_by, name):
            self._missing, self._name = [], name
            return Stage.UNKNOWN
        if not plan.resumes:
            return Stage.MESSAGES_DUE
        stage = stage_after_takeover(state, name, self._pauses)
        return Stage.ANSWERS_DUE if stage is Stage.UNKNOWN and not may_continue else stage

    async def _input_for(self, step: Invocation, translator: Translator) -> GraphInput:
        if not isinstance(step, SendMessages):
            answers = step.answers if isinstance(step, SendAnswers) else {}
            return Resume(answers, self._missing_state())
        transcript = translator.transcript
        if step.seal_first:
            await self._settle_unfinished(translator, stopped=False)
            await self._session.seal()
        if step.after_answers:
            transcript.emit_all(missing_results(transcript.view))
        if self._plan.answers:
            stand_ins = (transcript.view.get(stand_in_id(call)) for call in self._opened.open_calls)
            self._missing = [*self._missing, *(m.id for m in stand_ins if m and m.for_model)]
        if self._plan.retry and not self._plan.resumes:
            await self._update_state()
        translator.history.touch(self._missing)
        state = {} if self._plan.resumes else self._missing_state()
        given = {key: value for key, value in state.items() if key in self._shape.input_keys}
        return Start(transcript.view.messages, self._missing, given)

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
        position, retry = self._plan.position, self._plan.retry
        if not (retry and retry.from_head):
            await self._session.rewind(position)
        if position.needs_seal and not retry:
            await self._session.seal()

    async def _update_state(self) -> None:
        """Set the keys that a turn's input cannot. This would drop an open interrupt."""
        values = {k: v for k, v in self._missing_state().items() if k not in self._shape.input_keys}
        try:
            if values:
                await self._session.update_state(values)
        except Exception:
            await self._rewind()
            raise

    def _missing_state(self) -> dict[str, Any]:
        """The thread log's value of each public key that the checkpoint lacks."""
        keys = set(self._plan.position.missing_keys).intersection(self._shape.keys.own or ())
        return {key: value for key, value in self._opened.state.items() if key in keys}


def _refuse_answers(translator: Translator, asked: list[Interrupt], reason: str) -> None:
    if why := [{"interruptId": one.id, "message": reason} for one in asked]:
        translator.transcript.emit(ev.Custom(name=ev.RESUME_REFUSED, value=why))

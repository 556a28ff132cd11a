"""Runs a turn, an answer or a retry. `resume/invocations.py` decides on each call of the graph."""

from collections.abc import Mapping

from runwire.agui.approvals import AnswerProblem, by_source, origin, resume_refused
from runwire.agui.closing import missing_results, stand_in_id
from runwire.core.planning.plans import AnswerInterrupts, Retry, StartTurn, TurnPlan
from runwire_worker.execution.resume.binding import left_to_ask
from runwire_worker.execution.resume.deploy import QUESTION_GONE
from runwire_worker.execution.resume.invocations import (
    Continue,
    Dismissed,
    Done,
    Invocation,
    SendAnswers,
    SendMessages,
    Stage,
    next_invocation,
    stage_after_takeover,
)
from runwire_worker.execution.runners.runner import Listeners, Runner, RunnerInputs
from runwire_worker.graphs.interface import Resume, SessionInput, Start
from runwire_worker.translation.translator import Translator


class TurnRunner(Runner[TurnPlan]):
    def __init__(self, plan: TurnPlan, inputs: RunnerInputs) -> None:
        super().__init__(plan, inputs)
        self._name = self._run.id
        """The name of the invocations that give the graph no messages."""

    @property
    def _continues_step(self) -> bool:
        return not isinstance(self._plan, StartTurn)

    async def prepare(self) -> None:
        await self._rewind()
        await self._compare_step()
        if isinstance(self._plan, StartTurn):
            await self._update_state()

    async def _compare_step(self) -> None:
        await super()._compare_step()
        if self._resumption.repeats_gates:
            await self._session.repeat_after_model()

    async def run(self, listeners: Listeners, *, takes_over: bool) -> Done | Dismissed:
        translator, resumption = listeners.translator, self._resumption
        answers, interrupts = resumption.answers, self._thread.state.interrupts
        stage = await self._first_stage(takes_over)
        waiting = interrupts if stage is Stage.ANSWERS_DUE else []
        has_messages, changed = bool(self._missing), resumption.may_ask_otherwise and not takes_over
        _report(translator, resumption.refused)
        if not takes_over:
            self._report_left_out(translator)
        not_asked_again = resumption.must_ask_again if changed else []
        while isinstance(
            step := next_invocation(stage, waiting, answers, has_messages, changed=changed),
            Invocation,
        ):
            await self._invoke(step, listeners)
            stage, waiting = step.then, translator.finish_invocation()
            asked_again = by_source(waiting)
            not_asked_again = [i for i in not_asked_again if origin(i).source not in asked_again]
        _report(translator, {interrupt.id: QUESTION_GONE for interrupt in not_asked_again})
        self._session.end_stream()
        if isinstance(step, Dismissed):
            self._is_dismissed = True
            return step
        answered = {interrupt.id for interrupt in interrupts if interrupt.id in answers.decisions}
        return Done(left_to_ask(step.interrupts, answers, answered, self._run.key))

    @property
    def _pauses(self) -> bool:
        """Whether the graph must stop before its model, which is to get the new messages first."""
        return bool(self._missing) and self._shape.has_model_node

    async def _first_stage(self, takes_over: bool) -> Stage:
        plan, resumption = self._plan, self._resumption
        if isinstance(plan, StartTurn):
            return Stage.MESSAGES_DUE
        if isinstance(plan, AnswerInterrupts) and not takes_over:
            must_probe = resumption.may_ask_otherwise and resumption.may_continue
            return Stage.UNKNOWN if must_probe else Stage.ANSWERS_DUE
        state, name = await self._session.read_state(), plan.messages_name(self._run)
        if isinstance(plan, Retry) and state.invocation in (*plan.point.delivered_by, name):
            self._missing, self._name = [], name
            return Stage.UNKNOWN
        if not plan.resumes:
            return Stage.MESSAGES_DUE
        stage = stage_after_takeover(state, name, self._pauses)
        if stage is Stage.UNKNOWN and not resumption.may_continue:
            return Stage.ANSWERS_DUE
        return stage

    async def _invoke(self, step: Invocation, listeners: Listeners) -> None:
        sends_messages, translator = isinstance(step, SendMessages), listeners.translator
        name = self._plan.messages_name(self._run) if sends_messages else self._name
        session_input = await self._input_for(step, translator)
        await self._invoke_graph(
            session_input, name, listeners, pauses=self._pauses and not sends_messages
        )
        if sends_messages:
            self._missing = []

    async def _input_for(self, step: Invocation, translator: Translator) -> SessionInput:
        plan, transcript = self._plan, translator.transcript
        if isinstance(step, Continue):
            return Resume({}, self._missing_state())
        if isinstance(step, SendAnswers):
            command = plan.command if isinstance(plan, AnswerInterrupts) else None
            return Resume(step.answers, self._missing_state(), command)
        if step.seal_first:
            await self._settle_unfinished(translator, stopped=False)
            await self._session.seal()
        if step.after_answers:
            transcript.emit_all(missing_results(transcript.view))
        if plan.answers:
            stand_ins = (transcript.view.get(stand_in_id(call)) for call in self._opened.open_calls)
            self._missing = [*self._missing, *(m.id for m in stand_ins if m and m.for_model)]
        if isinstance(plan, Retry) and not plan.resumes:
            await self._update_state()
        translator.history.touch(self._missing)
        state = {} if plan.resumes else self._missing_input()
        return Start(transcript.view.messages, self._missing, state)

    async def _rewind(self) -> None:
        """A retry keeps the unfinished tasks of the last run, since it goes on with them."""
        if not isinstance(self._plan, Retry):
            await super()._rewind()
        elif not self._plan.point.from_head:
            await self._session.rewind(self._plan.position)


def _report(translator: Translator, problems: Mapping[str, AnswerProblem]) -> None:
    if problems:
        translator.transcript.emit(resume_refused(problems))

"""Runs a plan on a graph session, and keeps the checkpoints in step with the thread log."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from runwire.agui.approvals import CheckedAnswers
from runwire.agui.closing import missing_results, stand_in_id
from runwire.agui.view import View
from runwire.core.plan import Plan
from runwire.core.records import CheckpointPosition
from runwire.core.thread import Run, Thread
from runwire_worker.execution.invocations import (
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
from runwire_worker.graphs.interface import (
    CallObserver,
    GraphInput,
    GraphSession,
    GraphShape,
    Resume,
    Start,
)
from runwire_worker.graphs.parts import Part
from runwire_worker.translation.recovery import show_missing, take_over
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.translator import Translator


class GraphRunner:
    def __init__(
        self,
        session: GraphSession,
        shape: GraphShape,
        thread: Thread,
        run: Run,
        plan: Plan,
        opened: View,
    ) -> None:
        """`opened` is the view after the run's opening events."""
        self._session = session
        self._shape = shape
        self._thread = thread
        self._run = run
        self._plan = plan
        self._opened = opened
        self._missing = plan.position.missing_messages
        """The ids of the messages that viewers have and the graph does not."""
        self._pauses = bool(self._missing) and shape.has_model_node
        self._messages_name = f"{run.key}:held" if plan.answers else run.id
        """Messages that follow answers need another invocation name, or they would be ignored."""

    async def prepare(self) -> None:
        """Bring the checkpoint to the plan's position and state. This is safe to repeat."""
        await self._rewind()
        # An update would drop an open interrupt, so answers carry the state with them instead.
        if self._plan.position.missing_keys and self._plan.answers is None:
            try:
                await self._session.update_state(self._missing_state())
            except Exception:
                await self._rewind()
                raise

    async def recover(self, translator: Translator) -> None:
        take_over(translator, self._opened, await self._session.writes_since(self._plan.position))

    async def run(
        self,
        translator: Translator,
        receive: Callable[[Part], None],
        observer: CallObserver | None,
        *,
        continues: bool,
    ) -> Done | Dismissed:
        answers, has_messages = self._plan.answers or CheckedAnswers(), bool(self._missing)
        stage = await self._first_stage(continues)
        waiting = self._thread.state.interrupts if stage is Stage.ANSWERS_DUE else []
        while isinstance(
            step := next_invocation(stage, waiting, answers, has_messages), Invocation
        ):
            given = await self._input_for(step, translator.transcript)
            if isinstance(step, SendMessages):
                await self._session.invoke(given, self._messages_name, receive, observer)
                self._missing = []
            else:
                await self._session.invoke(
                    given, self._run.id, receive, observer, pause_before_model=self._pauses
                )
            stage, waiting = step.then, translator.finish_invocation()
        return step

    async def position(self) -> CheckpointPosition:
        return replace(await self._session.position(), missing_messages=self._missing)

    async def salvage(self, translator: Translator) -> CheckpointPosition:
        """After a stop or a failure, keep and show the work that finished, and drop the rest."""
        translator.finish_invocation()
        saved = await self._session.writes_since(self._plan.position)
        show_missing(translator, saved)
        await self._session.seal()
        translator.states.show(None, (await self._session.read_state()).values)
        have = {m.id for write in saved if not write.ns for m in write.written.messages}
        self._missing = [
            m.id
            for m in translator.transcript.view.messages
            if m.for_model
            and m.id not in have
            and (m.id in self._missing or not self._opened.get(m.id))
        ]
        return await self.position()

    async def _first_stage(self, continues: bool) -> Stage:
        if self._plan.answers is None:
            return Stage.MESSAGES_DUE
        if not continues:
            return Stage.ANSWERS_DUE
        return stage_after_takeover(
            await self._session.read_state(), self._messages_name, self._pauses
        )

    async def _input_for(self, step: Invocation, transcript: Transcript) -> GraphInput:
        if isinstance(step, Continue):
            return None
        if isinstance(step, SendAnswers):
            return Resume(step.answers, self._missing_state())
        if step.seal_first:
            await self._session.seal()
        if step.after_answers:
            transcript.emit_all(missing_results(transcript.view))
        if self._plan.answers:
            stand_ins = (transcript.view.get(stand_in_id(call)) for call in self._opened.open_calls)
            self._missing = [*self._missing, *(m.id for m in stand_ins if m and m.for_model)]
        return Start(transcript.view.messages, self._missing)

    async def _rewind(self) -> None:
        await self._session.rewind(self._plan.position)
        if self._plan.position.needs_seal:
            await self._session.seal()

    def _missing_state(self) -> dict[str, Any]:
        """The thread log's value of each public key that the checkpoint lacks."""
        keys = set(self._plan.position.missing_keys).intersection(self._shape.keys.own)
        return {key: value for key, value in self._opened.state.items() if key in keys}

"""Runs a plan on a graph session, and keeps the checkpoints in step with the thread log."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.approvals import CheckedAnswers
from runwire.agui.closing import missing_results, stand_in_id
from runwire.agui.reports import report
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
from runwire_worker.execution.omissions import omissions_to_try
from runwire_worker.graphs.interface import (
    CallObserver,
    GraphInput,
    GraphSession,
    GraphShape,
    Omit,
    PromptRejected,
    Resume,
    Start,
)
from runwire_worker.graphs.parts import Part
from runwire_worker.translation.recovery import salvage, take_over
from runwire_worker.translation.retention import Provenance
from runwire_worker.translation.translator import Translator

log = logging.getLogger("runwire.worker")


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

    def provenance(self) -> Provenance:
        """What is known of the agent's messages as the run opens."""
        position = self._plan.position
        return Provenance(
            doubtful={*position.unread, *position.waiting},
            opened={message.id for message in self._opened.messages},
            turn_over=set() if self._plan.answers else set(position.unread),
            saved=set(position.unread),
        )

    def check(self) -> None:
        """Raise `InvalidInput` if the graph cannot take what the client sent."""
        self._session.check_state(self._missing_state())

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
        saved = await self._session.writes_since(self._plan.position)
        take_over(translator, self._opened, saved, await self._session.read_state())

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
            sends_messages = isinstance(step, SendMessages)
            invoke = partial(
                self._session.invoke,
                name=self._messages_name if sends_messages else self._run.id,
                receive=receive,
                observer=observer,
                pause_before_model=self._pauses and not sends_messages,
            )
            await self._invoke(invoke, await self._input_for(step, translator), translator)
            if sends_messages:
                self._missing = []
            stage, waiting = step.then, translator.finish_invocation()
        return step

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
        )

    async def salvage(self, translator: Translator, *, stopped: bool) -> CheckpointPosition:
        """After a stop or a failure, keep and show the work that finished, and drop the rest."""
        await self._seal(translator, stopped=stopped)
        return await self.position(translator)

    async def _seal(self, translator: Translator, *, stopped: bool) -> None:
        translator.close_invocation()
        saved = await self._session.writes_since(self._plan.position)
        await self._session.seal()
        kept = salvage(translator, saved, await self._session.read_state(), stopped=stopped)
        known = translator.history.known
        due = kept.difference(known.saved) | set(self._missing).difference(known.saved)
        self._missing = [
            m.id for m in translator.transcript.view.messages if m.for_model and m.id in due
        ]

    async def _invoke(
        self,
        invoke: Callable[[GraphInput], Awaitable[None]],
        given: GraphInput,
        translator: Translator,
    ) -> None:
        """Invoke the graph. If the model's provider rejects the history, try it without parts."""
        try:
            return await invoke(given)
        except PromptRejected as rejected:
            error = rejected.__cause__ or rejected
        history, view = translator.history, translator.transcript.view
        messages = [message for message in view.messages if history.holds(message.id)]
        earlier = {message.id for message in self._thread.messages}
        failed_before = self._thread.last_status == "error"
        position, replies = await self._session.position(), history.replies
        for omit in omissions_to_try(messages, earlier, failed_before=failed_before):
            translator.close_invocation()
            try:
                await invoke(omit)
            except PromptRejected as rejected:
                if history.replies == replies:
                    await self._session.rewind(position)
                    continue
                _report_omission(translator, omit)
                raise rejected.__cause__ or rejected from None
            return _report_omission(translator, omit)
        raise error

    async def _first_stage(self, continues: bool) -> Stage:
        if self._plan.answers is None:
            return Stage.MESSAGES_DUE
        if not continues:
            return Stage.ANSWERS_DUE
        return stage_after_takeover(
            await self._session.read_state(), self._messages_name, self._pauses
        )

    async def _input_for(self, step: Invocation, translator: Translator) -> GraphInput:
        if isinstance(step, Continue):
            return None
        if isinstance(step, SendAnswers):
            return Resume(step.answers, self._missing_state())
        transcript = translator.transcript
        if step.seal_first:
            await self._seal(translator, stopped=False)
        if step.after_answers:
            transcript.emit_all(missing_results(transcript.view))
        if self._plan.answers:
            stand_ins = (transcript.view.get(stand_in_id(call)) for call in self._opened.open_calls)
            self._missing = [*self._missing, *(m.id for m in stand_ins if m and m.for_model)]
        translator.history.touch(self._missing)
        return Start(transcript.view.messages, self._missing)

    async def _rewind(self) -> None:
        await self._session.rewind(self._plan.position)
        if self._plan.position.needs_seal:
            await self._session.seal()

    def _missing_state(self) -> dict[str, Any]:
        """The thread log's value of each public key that the checkpoint lacks."""
        keys = set(self._plan.position.missing_keys).intersection(self._shape.keys.own)
        return {key: value for key, value in self._opened.state.items() if key in keys}


def _report_omission(translator: Translator, omit: Omit) -> None:
    ids = sorted(omit.attachments | omit.contents | omit.messages)
    log.warning(
        "The model's provider rejected %d messages, which it no longer gets whole", len(ids)
    )
    translator.transcript.emit(report(ev.LEFT_OUT, {"messageIds": ids}))

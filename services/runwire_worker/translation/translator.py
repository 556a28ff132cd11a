"""Translates one run's parts into events, with one handler for each kind of part."""

from collections import Counter
from dataclasses import dataclass

from runwire.agui import events as ev
from runwire.agui.messages import FAILED, Interrupt, Message, reasoning_id
from runwire_worker.graphs import parts
from runwire_worker.graphs.interface import GraphShape
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.parts import GraphMessage, ModelCall
from runwire_worker.translation.interrupts import to_interrupts
from runwire_worker.translation.model_calls import ModelCalls
from runwire_worker.translation.reply import show_saved
from runwire_worker.translation.scopes import Scope, Scopes, is_middleware
from runwire_worker.translation.states import States
from runwire_worker.translation.transcript import Transcript

CUSTOM = "runwire.custom"


@dataclass(slots=True)
class _Task:
    ns: parts.Namespace
    name: str
    scope: Scope
    is_step: bool


class Translator:
    def __init__(self, transcript: Transcript, shape: GraphShape) -> None:
        self.transcript = transcript
        self.scopes = Scopes(transcript, shape.tool_nodes)
        self.models = ModelCalls(transcript)
        self.states = States(transcript, shape.keys)
        self._tasks: dict[str, _Task] = {}
        self._steps: Counter[tuple[str | None, str]] = Counter()
        self._stepping: set[parts.Namespace] = set()
        self._raised: dict[str, list[Interrupt]] = {}
        self._reached_root: list[str] = []

    def feed(self, part: parts.Part) -> None:
        match part:
            case parts.ModelChunk():
                self.models.chunk(part)
            case parts.ModelStarted():
                self._model_started(part.call)
            case parts.ModelEnded():
                self.models.end(part.call)
            case parts.TaskStarted():
                self._task_started(part)
            case parts.TaskEnded():
                self._task_ended(part)
            case parts.StateValues():
                self._values(part)
            case parts.ToolProgress():
                self._tool_progress(part)
            case parts.CustomValue():
                self._custom(part)

    def finish_invocation(self) -> list[Interrupt]:
        """Close what an invocation left open, and return the interrupts that stopped it."""
        self.models.close_all()
        for task_id in reversed(list(self._tasks)):
            self._finish_task(task_id)
        reached, self._reached_root = self._reached_root, []
        raised, self._raised = self._raised, {}
        return [interrupt for source in dict.fromkeys(reached) for interrupt in raised[source]]

    def show_result(self, message: GraphMessage, subagent_id: str | None) -> None:
        view = self.transcript.view
        call_id = self.scopes.waiting_call(subagent_id, message.tool_call_id)
        if call_id is None or view.get(message.id):
            return
        failed, content = message.failed, message.content
        self._end_subagent(call_id, failed)
        self.transcript.emit(
            ev.ToolCallResult(
                message_id=message.id,
                tool_call_id=call_id,
                content=content,
                subagent_run_id=subagent_id,
                metadata=FAILED if failed else None,
            )
        )

    def _model_started(self, call: ModelCall) -> None:
        self.models.add(call)
        if call.task in self._tasks:
            self._release_calls(call.task)

    def _release_calls(self, task_id: str) -> None:
        task = self._tasks[task_id]
        visible = not task.scope.hidden and self.scopes.is_visible_node(task.name, task_id)
        self.models.release(task_id, task.scope.subagent_id, visible)

    def _task_started(self, part: parts.TaskStarted) -> None:
        scope = self.scopes.of(part.ns)
        if part.ns in self._stepping:
            # A new step begins. A task of the last step that never ended was replayed from a
            # checkpoint, and LangGraph reports no end for those.
            self._stepping.remove(part.ns)
            for stale in [key for key, task in self._tasks.items() if task.ns == part.ns]:
                self._finish_task(stale)
        if part.call:
            self.scopes.calls[part.id] = part.call
        is_step = not scope.hidden and not is_middleware(part.name)
        if part.id in self._tasks:
            return
        self._tasks[part.id] = _Task(part.ns, part.name, scope, is_step)
        if is_step:
            self._steps[scope.subagent_id, part.name] += 1
            if self._steps[scope.subagent_id, part.name] == 1:
                self.transcript.emit(
                    ev.StepStarted(step_name=part.name, subagent_run_id=scope.subagent_id)
                )
        self._release_calls(part.id)

    def _task_ended(self, part: parts.TaskEnded) -> None:
        scope, task = self.scopes.of(part.ns), self._tasks.get(part.id)
        completed = not part.failed and not part.interrupts
        self._end_replies(part, completed)
        if not scope.hidden:
            self._show_written(part.written, scope.subagent_id, task is not None and task.is_step)
        self.states.written(scope.subagent_id, part.keys)
        for raised in part.interrupts:
            self._interrupted(part, scope, raised)
        if not part.failed:
            self._stepping.add(part.ns)
        self._finish_task(part.id)

    def _end_replies(self, part: parts.TaskEnded, completed: bool) -> None:
        """End a task's replies. Withdraw any that it did not save, such as a failed retry."""
        saved = {message.id for message in part.written.messages}
        unsaved = set(self.models.close(part.id, whole=completed)) - saved
        if completed and unsaved:
            dropped = {*unsaved, *map(reasoning_id, unsaved)}
            self.transcript.replace_messages(
                [m for m in self.transcript.view.messages if m.id not in dropped]
            )

    def _show_written(
        self, written: parts.MessageWrite, subagent_id: str | None, by_step: bool
    ) -> None:
        for message in written.messages:
            if message.role == "tool":
                self.show_result(message, subagent_id)
            elif message.role == "assistant":
                if by_step or not written.rewrites or self.transcript.view.get(message.id):
                    show_saved(self.transcript, message, subagent_id)
            elif message.role == "user" and by_step and not written.rewrites:
                self._show_user(message, subagent_id)

    def _show_user(self, message: GraphMessage, subagent_id: str | None) -> None:
        """Show a user message that a node added, such as a person's answer to a question."""
        text = Message(id=message.id, role="user", content=message.content).text
        if subagent_id or message.injected or not text or self.transcript.view.get(message.id):
            return
        self.transcript.emit(ev.TextMessageStart(message_id=message.id, role="user"))
        self.transcript.emit(ev.TextMessageContent(message_id=message.id, delta=text))
        self.transcript.emit(ev.TextMessageEnd(message_id=message.id))

    def _interrupted(
        self, part: parts.TaskEnded, scope: Scope, raised: parts.GraphInterrupt
    ) -> None:
        """An interrupt is reported at each level on its way up. The first knows its origin."""
        if raised.id not in self._raised:
            model_id = self.scopes.calls.get(part.id)
            call = (
                scope.call
                if scope.hidden
                else self.scopes.waiting_call(scope.subagent_id, model_id)
            )
            self._raised[raised.id] = to_interrupts(
                raised, self.transcript.view, scope.subagent_id, call
            )
        if not part.ns:
            self._reached_root.append(raised.id)

    def _finish_task(self, task_id: str) -> None:
        task = self._tasks.pop(task_id, None)
        if task and task.is_step:
            subagent_id = task.scope.subagent_id
            self._steps[subagent_id, task.name] -= 1
            if not self._steps[subagent_id, task.name]:
                self.transcript.emit(
                    ev.StepFinished(step_name=task.name, subagent_run_id=subagent_id)
                )

    def _end_subagent(self, subagent: str, failed: bool) -> None:
        view = self.transcript.view
        if subagent not in view.subagents or subagent in view.subagent_ends:
            return
        for task_id in [key for key, t in self._tasks.items() if t.scope.subagent_id == subagent]:
            self._finish_task(task_id)
        if failed:
            message = "The subagent failed."
            self.transcript.emit(
                ev.SubagentError(subagent_run_id=subagent, message=message, code="agent_error")
            )
        else:
            self.transcript.emit(
                ev.SubagentFinished(subagent_run_id=subagent, outcome=ev.Success())
            )

    def _values(self, part: parts.StateValues) -> None:
        scope = self.scopes.of(part.ns)
        # Any other graph on the way, such as a subgraph node, has a state that nobody is shown.
        if not part.ns or scope.subagent_id != self.scopes.of(part.ns[:-1]).subagent_id:
            self.states.show(scope.subagent_id, part.values)

    def _tool_progress(self, part: parts.ToolProgress) -> None:
        scope = self.scopes.of(part.ns)
        call = None if scope.hidden else self.scopes.waiting_call(scope.subagent_id, part.call)
        if call:
            value = {"toolCallId": call, **to_json(part.details)}
            self.transcript.emit(
                ev.Custom(name=part.name, value=value, subagent_run_id=scope.subagent_id)
            )

    def _custom(self, part: parts.CustomValue) -> None:
        name, value = CUSTOM, to_json(part.value)
        match value:
            case {"name": str() as own, "value": inner} if len(value) == 2:
                if not own.startswith("runwire."):
                    name, value = own, inner
        subagent_id = self.scopes.of(part.ns).subagent_id
        self.transcript.emit(ev.Custom(name=name, value=value, subagent_run_id=subagent_id))

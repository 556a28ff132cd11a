"""Translates one run's parts into events, with one handler for each kind of part."""

from collections import defaultdict
from collections.abc import Sequence

from runwire.agui import events as ev
from runwire.agui.messages import Interrupt
from runwire_worker.graphs import parts
from runwire_worker.graphs.interface import GraphShape
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.parts import GraphMessage
from runwire_worker.translation.dispatched import show_dispatched, show_written
from runwire_worker.translation.history import History
from runwire_worker.translation.interrupts import (
    breakpoint_interrupt,
    budget_interrupt,
    to_interrupts,
)
from runwire_worker.translation.model_calls import ModelCalls, ShownReply
from runwire_worker.translation.nested import NestedHistories
from runwire_worker.translation.retention import Provenance
from runwire_worker.translation.saved_messages import SavedMessages
from runwire_worker.translation.scopes import Scope, Scopes
from runwire_worker.translation.states import States
from runwire_worker.translation.steps import Steps, Task
from runwire_worker.translation.transcript import Transcript


class Translator:
    def __init__(
        self, transcript: Transcript, shape: GraphShape, known: Provenance, *, artifacts: bool
    ) -> None:
        self.transcript = transcript
        self.scopes = Scopes(transcript, shape.tool_nodes)
        self.states = States(transcript, shape.keys)
        self.models = ModelCalls(transcript, self.states)
        self.saved = SavedMessages(transcript, artifacts)
        self.saved.before_result = self._end_subagent
        self.history = History(transcript, self.saved, known)
        self.nested = NestedHistories(transcript, self.history, shape)
        self.unfinished: list[tuple[parts.Namespace, ShownReply]] = []
        """The last reply of each of the agent's tasks that failed or was stopped."""
        self.raised_calls: set[str] = set()
        """The tool calls that raised an exception. Those of a subagent that failed are too."""
        self._shape = shape
        self._steps = Steps(transcript)
        self._stepping: set[parts.Namespace] = set()
        self._early: defaultdict[str, list[parts.Dispatched]] = defaultdict(list)
        self._raised: dict[str, list[Interrupt]] = {}
        self._reached_root: list[str] = []
        self._begun = False

    def feed(self, part: parts.Part) -> None:
        match part:
            case parts.ModelChunk():
                self.models.chunk(part)
            case parts.ModelStarted():
                self._model_started(part.call)
            case parts.ModelEnded():
                self._model_ended(part.call)
            case parts.TaskStarted():
                self._task_started(part)
            case parts.TaskEnded():
                self._task_ended(part)
            case parts.StateValues():
                self._values(part)
            case parts.ToolProgress():
                self._tool_progress(part)
            case parts.CustomValue():
                show_written(self.transcript, part.value, self.scopes.of(part.ns).subagent_id)
            case parts.Dispatched():
                self._dispatched(part)
            case parts.BreakpointReached():
                self._raised[part.id] = [breakpoint_interrupt(part)]
                self._reached_root.append(part.id)
            case parts.BudgetReached():
                self._raised[part.id] = [budget_interrupt(part)]
                self._reached_root.append(part.id)

    def finish_invocation(self) -> list[Interrupt]:
        """Settle an invocation that has returned, and give the interrupts that stopped it."""
        reached, raised = self._reached_root, self._raised
        self.close_invocation()
        interrupts = [
            interrupt for source in dict.fromkeys(reached) for interrupt in raised[source]
        ]
        self.history.settle(self.nested.waiting(interrupts) if interrupts else frozenset())
        if not interrupts:
            self.states.end_previews()
        self.unfinished = []
        self.nested.clear()
        return interrupts

    def close_invocation(self) -> None:
        """Close what an invocation left open."""
        for task_id in self._steps.tasks:
            self._end_replies(task_id, None)
        self.models.close_all()
        self._steps.finish_where(lambda _: True)
        for task_id in list(self._early):
            self._release_dispatched(task_id, None)
        self._reached_root, self._raised, self._begun = [], {}, False
        self._stepping.clear()

    def show(
        self, messages: Sequence[GraphMessage], subagent_id: str | None, task: str = ""
    ) -> None:
        """Show messages that a task has written."""

        def call_of(result: GraphMessage) -> str | None:
            return self.scopes.waiting_call(subagent_id, result.tool_call_id, task)

        self.saved.show(messages, subagent_id, call_of)

    def _model_started(self, call: parts.ModelCall) -> None:
        self.models.add(call)
        if call.task in self._steps.tasks:
            self._release_calls(call.task)

    def _model_ended(self, call: parts.ModelCall) -> None:
        self.models.end(call)
        if call.error is None:
            self.history.note_read(call.prompt_ids)
            if call.caller is parts.Caller.AGENT:
                self.nested.read.update(call.prompt_ids)
        if call.display != parts.Display(predictions=call.display.predictions) and call.message_id:
            self.history.unannounced.add(call.message_id)

    def _release_calls(self, task_id: str) -> None:
        task = self._steps.tasks[task_id]
        visible = not task.scope.hidden and self.scopes.is_visible_node(task.name, task_id)
        self.models.release(task_id, task.scope.subagent_id, visible)

    def _dispatched(self, part: parts.Dispatched) -> None:
        self._early[part.task].append(part)
        if task := self._steps.tasks.get(part.task):
            self._release_dispatched(part.task, task.scope.subagent_id)

    def _release_dispatched(self, task_id: str, subagent_id: str | None) -> None:
        for event in self._early.pop(task_id, ()):
            show_dispatched(self.transcript, self.states, event, subagent_id)

    def _task_started(self, part: parts.TaskStarted) -> None:
        scope = self.scopes.of(part.ns)
        if part.ns in self._stepping and not part.within_task:
            self._step_ended(part.ns)
        if part.call is not None:
            self.scopes.calls[part.id] = part.call, part.arguments
        if part.id not in self._steps.tasks:
            self._steps.start(part.id, Task(part.ns, part.name, scope))
            self._release_calls(part.id)
            self._release_dispatched(part.id, scope.subagent_id)

    def _step_ended(self, ns: parts.Namespace) -> None:
        # A task that never ended was answered from a checkpoint or a cache. LangGraph reports no
        # end for those.
        self._stepping.discard(ns)
        self._steps.finish_where(lambda task: task.ns == ns)
        if not ns and not self._reached_root:
            self.history.settle()
            self.states.end_previews()
            self.nested.clear()
            self.unfinished = []

    def _task_ended(self, part: parts.TaskEnded) -> None:
        scope, task = self.scopes.of(part.ns), self._steps.tasks.get(part.id)
        completed = not part.failed and not part.interrupts
        self._end_replies(part.id, part.written if completed else None)
        if not scope.hidden:
            self._show_written(part, scope.subagent_id, task is not None and task.is_step)
        if completed:
            self.nested.end(part.ns, part.id)
        self.states.written(scope.subagent_id, part.keys)
        for raised in part.interrupts:
            self._interrupted(part, scope, raised)
        if not part.failed:
            self._stepping.add(part.ns)
        self._steps.finish(part.id)

    def _end_replies(self, task_id: str, written: parts.MessageWrite | None) -> None:
        """End a task's replies. If it completed, withdraw those that it did not save."""
        replies, task = (
            self.models.close(task_id, whole=written is not None),
            self._steps.tasks.get(task_id),
        )
        self.history.touch(reply.id for reply in replies)
        if written is not None:
            saved = {message.id for message in written.messages}
            self.transcript.withdraw({reply.id for reply in replies} - saved)
        elif replies and task and task.scope.subagent_id is None:
            self.unfinished.append((task.ns, replies[-1]))

    def _show_written(self, part: parts.TaskEnded, subagent_id: str | None, by_step: bool) -> None:
        """Show a task's messages without waiting for its step to end."""
        written, history, view = part.written, self.history, self.transcript.view
        ids = [message.id for message in written.messages]
        old = {message_id for message_id in ids if self.nested.holds(part.ns, message_id)}
        self.nested.written(part.ns, ids)
        if subagent_id is None:
            history.touch(ids)
        if written.rewrites and not part.ns:
            return

        def is_due(message: GraphMessage) -> bool:
            if history.holds(message.id) or (message.id in history.unannounced and not part.ns):
                return False
            if message.role == "tool" or view.get(message.id):
                return True
            is_prompt = message.role == "user" and by_step and not written.rewrites
            return message.id not in old and (message.role == "assistant" or is_prompt)

        self.show(list(filter(is_due, written.messages)), subagent_id, part.id)

    def _interrupted(
        self, part: parts.TaskEnded, scope: Scope, raised: parts.GraphInterrupt
    ) -> None:
        """Note an interrupt. Each level reports it on its way up, and the first is its origin."""
        if raised.id not in self._raised:
            subagent_id = scope.subagent_id
            call = scope.call if scope.hidden else self.scopes.call_of_task(subagent_id, part.id)
            self._raised[raised.id] = to_interrupts(raised, self.transcript.view, subagent_id, call)
        if not part.ns:
            self._reached_root.append(raised.id)

    def _end_subagent(self, subagent: str, failed: bool) -> None:
        view = self.transcript.view
        if subagent not in view.subagents or subagent in view.subagent_ends:
            return
        self._steps.finish_where(lambda task: task.scope.subagent_id == subagent)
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
        if not part.ns:
            return self._root_values(part)
        scope = self.scopes.of(part.ns)
        if not scope.hidden:
            self.nested.report(part.ns, scope.subagent_id, part.history)
        if scope.subagent_id != self.scopes.of(part.ns[:-1]).subagent_id:
            self.states.show(scope.subagent_id, part.values)
        elif shared := self._shape.shared_keys(part.ns) & part.values.keys():
            self.states.preview(None, {key: part.values[key] for key in shared})
        return None

    def _root_values(self, part: parts.StateValues) -> None:
        self.history.report(part.history)
        begun, self._begun = self._begun, True
        if not begun:
            # The checkpoint lacks what a step that was cut off had done, and viewers have that.
            self.states.resume(part.values)
        elif self._reached_root:
            self.states.show_beside_previews(part.values)
        else:
            self.states.show(None, part.values)
            self._step_ended(())

    def _tool_progress(self, part: parts.ToolProgress) -> None:
        scope = self.scopes.of(part.ns)
        call = None if scope.hidden else self.scopes.waiting_call(scope.subagent_id, part.call)
        if call:
            self.raised_calls.update([call] if part.name == ev.TOOL_RAISED else ())
            value = {"toolCallId": call, **to_json(part.details)}
            event = ev.Custom(name=part.name, value=value, subagent_run_id=scope.subagent_id)
            self.transcript.emit(event, part.at)

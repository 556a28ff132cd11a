"""One run's stream parts into events. One small handler for each kind of part."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from runwire.protocol import events as ev
from runwire.protocol.messages import FAILED, Interrupt, reasoning_id
from runwire_worker.translation import parts
from runwire_worker.translation.convert import result_content
from runwire_worker.translation.interrupts import to_interrupts
from runwire_worker.translation.models import ModelCall, ModelCalls
from runwire_worker.translation.reply import show_saved
from runwire_worker.translation.scopes import Scope, Scopes, is_middleware
from runwire_worker.translation.states import PublicKeys, States
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.values import clean, to_json

CUSTOM = "runwire.custom"


@dataclass(slots=True)
class _Task:
    ns: parts.Namespace
    name: str
    scope: Scope
    is_step: bool


class Translator:
    def __init__(self, out: Transcript, keys: PublicKeys, tool_nodes: Collection[str]) -> None:
        self.out = out
        self.scopes = Scopes(out, tool_nodes)
        self.models = ModelCalls(out)
        self.states = States(out, keys)
        self._tasks: dict[str, _Task] = {}
        self._steps: Counter[tuple[str | None, str]] = Counter()
        self._stepping: set[parts.Namespace] = set()
        self._raised: dict[str, list[Interrupt]] = {}
        self._reached_root: list[str] = []

    def feed(self, part: parts.Part) -> None:
        match part:
            case parts.TaskStarted():
                self._task_started(part)
            case parts.TaskEnded():
                self._task_ended(part)
            case parts.Values():
                self._values(part)
            case parts.ToolNews():
                self._tool_news(part)
            case parts.CustomValue():
                self._custom(part)

    def finish_leg(self) -> list[Interrupt]:
        """Close what one call of the graph left open, and give the interrupts that stopped it."""
        self.models.close_all()
        for task_id in reversed(list(self._tasks)):
            self._finish_task(task_id)
        reached, self._reached_root = self._reached_root, []
        raised, self._raised = self._raised, {}
        return [interrupt for source in dict.fromkeys(reached) for interrupt in raised[source]]

    def show_result(self, message: ToolMessage, owner: str | None) -> None:
        assert message.id is not None
        view = self.out.view
        call_id = self.scopes.waiting_call(owner, message.tool_call_id)
        if call_id is None or view.get(message.id):
            return
        failed, content = message.status == "error", result_content(message)
        self._end_subagent(call_id, failed)
        self.out.emit(
            ev.ToolCallResult(
                message_id=message.id,
                tool_call_id=call_id,
                content=content,
                subagent_run_id=owner,
                metadata=FAILED if failed else None,
            )
        )

    def model_started(self, call: ModelCall) -> None:
        self.models.add(call)
        if call.task in self._tasks:
            self._place_calls(call.task)

    def _place_calls(self, task_id: str) -> None:
        task = self._tasks[task_id]
        speaks = not task.scope.hidden and self.scopes.speaks(task.name, task_id)
        self.models.place(task_id, task.scope.owner, speaks)

    def _task_started(self, part: parts.TaskStarted) -> None:
        scope = self.scopes.of(part.ns)
        if part.ns in self._stepping:
            # A new step: what is left of the last one had finished in an earlier run.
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
            self._steps[scope.owner, part.name] += 1
            if self._steps[scope.owner, part.name] == 1:
                self.out.emit(ev.StepStarted(step_name=part.name, subagent_run_id=scope.owner))
        self._place_calls(part.id)

    def _task_ended(self, part: parts.TaskEnded) -> None:
        scope, task = self.scopes.of(part.ns), self._tasks.get(part.id)
        completed = not part.failed and not part.interrupts
        self._end_replies(part, completed)
        if not scope.hidden:
            self._show_written(part.written, scope.owner, task is not None and task.is_step)
        self.states.written(scope.owner, part.keys)
        for raised in part.interrupts:
            self._interrupted(part, scope, raised)
        if not part.failed:
            self._stepping.add(part.ns)
        self._finish_task(part.id)

    def _end_replies(self, part: parts.TaskEnded, completed: bool) -> None:
        """A reply that its own node did not keep was a retry, a draft or a routing decision."""
        saved = {message.id for message in part.written.messages}
        unsaved = set(self.models.close(part.id, whole=completed)) - saved
        if completed and unsaved:
            dropped = {*unsaved, *map(reasoning_id, unsaved)}
            self.out.restate([m for m in self.out.view.messages if m.id not in dropped])

    def _show_written(self, written: parts.Written, owner: str | None, by_step: bool) -> None:
        for message in written.messages:
            assert message.id is not None
            if isinstance(message, ToolMessage):
                self.show_result(message, owner)
            elif isinstance(message, AIMessage):
                if by_step or not written.rewrites or self.out.view.get(message.id):
                    show_saved(self.out, message, owner)
            elif isinstance(message, HumanMessage) and by_step and not written.rewrites:
                self._show_user(message, owner)

    def _show_user(self, message: HumanMessage, owner: str | None) -> None:
        """A node of the graph's own, such as one that asks a person, added a user message."""
        assert message.id is not None
        injected = "lc_source" in message.additional_kwargs
        if owner or injected or not message.text or self.out.view.get(message.id):
            return
        self.out.emit(ev.TextMessageStart(message_id=message.id, role="user"))
        self.out.emit(ev.TextMessageContent(message_id=message.id, delta=clean(message.text)))
        self.out.emit(ev.TextMessageEnd(message_id=message.id))

    def _interrupted(self, part: parts.TaskEnded, scope: Scope, raised: parts.Raised) -> None:
        """An interrupt is reported at each level on its way up. The first knows its origin."""
        if raised.id not in self._raised:
            model_id = self.scopes.calls.get(part.id)
            call = scope.call if scope.hidden else self.scopes.waiting_call(scope.owner, model_id)
            self._raised[raised.id] = to_interrupts(raised, self.out.view, scope.owner, call)
        if not part.ns:
            self._reached_root.append(raised.id)

    def _finish_task(self, task_id: str) -> None:
        task = self._tasks.pop(task_id, None)
        if task and task.is_step:
            owner = task.scope.owner
            self._steps[owner, task.name] -= 1
            if not self._steps[owner, task.name]:
                self.out.emit(ev.StepFinished(step_name=task.name, subagent_run_id=owner))

    def _end_subagent(self, subagent: str, failed: bool) -> None:
        view = self.out.view
        if subagent not in view.subagents or subagent in view.subagent_ends:
            return
        for task_id in [key for key, t in self._tasks.items() if t.scope.owner == subagent]:
            self._finish_task(task_id)
        if failed:
            message = "The subagent failed."
            self.out.emit(
                ev.SubagentError(subagent_run_id=subagent, message=message, code="agent_error")
            )
        else:
            self.out.emit(ev.SubagentFinished(subagent_run_id=subagent, outcome=ev.Success()))

    def _values(self, part: parts.Values) -> None:
        scope = self.scopes.of(part.ns)
        # Any other graph on the way, such as a subgraph node, has a state that nobody is shown.
        if not part.ns or scope.owner != self.scopes.of(part.ns[:-1]).owner:
            self.states.show(scope.owner, part.values)

    def _tool_news(self, part: parts.ToolNews) -> None:
        scope = self.scopes.of(part.ns)
        call = None if scope.hidden else self.scopes.waiting_call(scope.owner, part.call)
        if call:
            value = {"toolCallId": call, **to_json(part.details)}
            self.out.emit(ev.Custom(name=part.name, value=value, subagent_run_id=scope.owner))

    def _custom(self, part: parts.CustomValue) -> None:
        name, value = CUSTOM, to_json(part.value)
        match value:
            case {"name": str() as own, "value": inner} if len(value) == 2:
                if not own.startswith("runwire."):
                    name, value = own, inner
        owner = self.scopes.of(part.ns).owner
        self.out.emit(ev.Custom(name=name, value=value, subagent_run_id=owner))

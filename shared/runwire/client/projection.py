"""A run's events as Deep Agents' projections. The view folds them; this sorts by owner."""

from typing import Any

from runwire.agui import events as ev
from runwire.agui.messages import parse_args, reasoning_id
from runwire.agui.view import View, result_message
from runwire.client.errors import RunFailed
from runwire.client.handles import ModelMessage, NewSubagent, Scope, Sub, SubagentScope, ToolCall
from runwire.client.streams import Source, Stream, Text
from runwire.core.run import RunStatus, status_of


class RunScope(Scope[Sub]):
    def __init__(self, source: Source, thread_id: str, run_id: str, new: NewSubagent) -> None:
        super().__init__(source)
        self.thread_id = thread_id
        self.run_id = run_id
        self.status: RunStatus = "queued"
        """As far as the run has been read."""
        self._result: Any = None
        self.events: Stream[ev.Event] = Stream(source)
        source.receive = _Projector(source, self, new).feed

    def __repr__(self) -> str:
        return f"Run({self.run_id!r}, {self.status})"


class _Projector:
    def __init__(self, source: Source, run: RunScope[Any], new_subagent: NewSubagent) -> None:
        self._source = source
        self._run = run
        self._new_subagent = new_subagent
        self._view = View(state={})
        self._subagents: dict[str, SubagentScope[Any]] = {}
        self._messages: dict[str, ModelMessage] = {}
        self._calls: dict[str, ToolCall] = {}
        self._unsettled: dict[str, str | None] = {}
        """Messages that a middleware or a takeover may still change, each with its owner."""

    def feed(self, event: ev.Event) -> None:
        self._view.apply(event)
        # Runs with other ids carry a history that is too large for one snapshot.
        ours = self._run.status == "running"
        starts = isinstance(event, ev.RunStarted) and event.run_id == self._run.run_id
        if not (ours or starts or (isinstance(event, ev.RunError) and not self._run.events.done)):
            return
        self._run.status = "running"
        self._run.events.items.append(event)
        match event:
            case ev.TextMessageStart(role="assistant"):
                self._message(event.message_id, event.subagent_run_id).reasoning.done = True
            case ev.TextMessageContent() if event.message_id in self._messages:
                self._messages[event.message_id].text.items.append(event.delta)
            case ev.ReasoningMessageContent():
                message_id = event.message_id.removesuffix(reasoning_id(""))
                self._message(message_id, event.subagent_run_id).reasoning.items.append(event.delta)
            case ev.ToolCallStart():
                self._message(event.parent_message_id, event.subagent_run_id).reasoning.done = True
            case ev.StepStarted():
                self._step(event.subagent_run_id)
            case ev.StateDelta() | ev.StateSnapshot():
                self._note_values(None)
            case ev.Custom(name=ev.SUBAGENT_STATE):
                self._note_values(event.subagent_run_id)
            case ev.Custom(name=ev.TOOL_OUTPUT):
                if call := self._call(event.value["toolCallId"], event.subagent_run_id):
                    call.output_deltas.items.append(event.value["delta"])
            case ev.ToolCallResult():
                self._result(event)
            case ev.MessagesSnapshot():
                self._restate()
            case ev.SubagentStarted():
                self._subagent_started(event)
            case ev.SubagentFinished() | ev.SubagentError():
                self._subagent_ended(event)
            case ev.RunFinished() | ev.RunError():
                self._run_ended(event)

    def _scope(self, owner: str | None) -> Scope[Any]:
        return self._subagents.get(owner or "", self._run)

    def _message(self, message_id: str, owner: str | None) -> ModelMessage:
        if message_id not in self._messages:
            self._messages[message_id] = message = ModelMessage(self._source, message_id)
            self._scope(owner)._add("messages", message)
        self._unsettled[message_id] = owner
        return self._messages[message_id]

    def _call(self, call_id: str, owner: str | None) -> ToolCall | None:
        """Find a tool call by its id. One that waited for approval was made in an earlier run."""
        if call_id not in self._calls and (made := self._view.call(call_id)):
            name, arguments = made.function.name, parse_args(made.function.arguments)
            self._calls[call_id] = call = ToolCall(self._source, call_id, name, arguments)
            self._scope(owner)._add("tool_calls", call)
        return self._calls.get(call_id)

    def _step(self, owner: str | None) -> None:
        if owner in self._subagents and self._subagents[owner].status == "started":
            self._subagents[owner].status = "running"
        self._settle(owner)

    def _settle(self, owner: str | None) -> None:
        """Complete the open message of an agent that has gone on to something else."""
        writing = {key[2] for key in self._view.open}
        for message_id in [key for key, its in self._unsettled.items() if its == owner]:
            saved = self._view.get(message_id)
            call_ids = [call.id for call in (saved and saved.tool_calls) or ()]
            if writing.isdisjoint((message_id, reasoning_id(message_id), *call_ids)):
                del self._unsettled[message_id]
                message = self._messages[message_id]
                message.text.done = message.reasoning.done = True
                for call_id in call_ids:
                    self._call(call_id, owner)
        self._note_values(owner)

    def _note_values(self, owner: str | None) -> None:
        messages = [
            message
            for message in self._view.messages
            if message.subagent_run_id == owner and message.role != "reasoning"
        ]
        state, scope = self._view.state_of(owner), self._scope(owner)
        values = {"messages": messages, **(state if isinstance(state, dict) else {})}
        if [values] != scope.values.items[-1:]:
            scope._add("values", values)

    def _result(self, event: ev.ToolCallResult) -> None:
        self._settle(event.subagent_run_id)
        if call := self._call(event.tool_call_id, event.subagent_run_id):
            result = result_message(event)
            call._complete(result.content, result.text if result.failed else None)

    def _restate(self) -> None:
        """Work out the messages anew after a snapshot. A reset removes and restores them all."""
        for message in self._messages.values():
            said, thought = self._view.get(message.id), self._view.get(reasoning_id(message.id))
            message.withdrawn = said is None and thought is None
            _correct(message.text, said.text if said else "")
            _correct(message.reasoning, thought.text if thought else "")
        for call in self._calls.values():
            call.withdrawn = self._view.call(call.tool_call_id) is None

    def _subagent_started(self, event: ev.SubagentStarted) -> None:
        parent = self._subagents.get(event.parent_subagent_run_id or "")
        path = (*(parent.path if parent else ()), f"tools:{event.subagent_run_id}")
        self._settle(event.parent_subagent_run_id)
        self._call(event.subagent_run_id, event.parent_subagent_run_id)
        self._subagents[event.subagent_run_id] = new = self._new_subagent(self._source, event, path)
        (parent or self._run)._add("subagents", new)

    def _subagent_ended(self, event: ev.SubagentFinished | ev.SubagentError) -> None:
        subagent = self._subagents[event.subagent_run_id]
        self._settle(event.subagent_run_id)
        if isinstance(event, ev.SubagentError):
            subagent.status, subagent.error = "failed", event.message
            subagent._failure = RunFailed(event.code, f"{subagent.name}: {event.message}")
        else:
            suspended = isinstance(event.outcome, ev.Suspended)
            subagent.status = "interrupted" if suspended else "completed"
        subagent._end()

    def _run_ended(self, event: ev.Terminal) -> None:
        self._settle(None)
        if isinstance(event, ev.RunFinished):
            self._run._result = event.result
        else:
            self._run._failure = RunFailed(event.code, event.message)
        self._run._interrupts = self._view.interrupts
        self._run.status, self._run.events.done = status_of(event), True
        self._run._end()


def _correct(text: Text, whole: str) -> None:
    if "".join(text.items) != whole:
        text.restate(whole)

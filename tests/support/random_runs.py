"""Random valid runs, for the property tests."""

import itertools
import random

import msgspec

from runwire.agui import events as ev
from runwire.agui import patch
from runwire.agui.catchup import snapshots
from runwire.agui.closing import close_run, closer
from runwire.agui.messages import FAILED, Interrupt, Message
from runwire.agui.view import View

KEYS = ["a", "b", "0", "-", "a/b", "~", "", "é"]
WORDS = ["a", "b ", "\n", "é", '"']


def plain(value):
    return msgspec.to_builtins(value)


def random_value(rng, depth=3):
    match rng.randrange(4) if depth else 0:
        case 0 | 1:
            return rng.choice([None, True, False, 0, 1, 2.5, "", "text" * rng.randrange(30)])
        case 2:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}


def changed(rng, value):
    if isinstance(value, dict) and rng.random() < 0.9:
        kept = {k: changed(rng, v) if rng.random() < 0.5 else v for k, v in value.items()}
        kept.pop(rng.choice(KEYS), None)
        return kept | {rng.choice(KEYS): random_value(rng, 2)}
    if isinstance(value, list) and rng.random() < 0.9:
        items = [changed(rng, v) if rng.random() < 0.3 else v for v in value]
        items.insert(rng.randint(0, len(items)), items.pop() if items else random_value(rng))
        return items
    return random_value(rng)


def terminals(run_id):
    interrupts = [Interrupt(id="i", reason="tool_call")]
    outcomes = (ev.Success(), ev.Cancelled(), ev.Interrupted(interrupts=interrupts))
    finished = [ev.RunFinished(thread_id="t", run_id=run_id, outcome=o) for o in outcomes]
    return [*finished, ev.RunError(code="agent_error", message="failed")]


class Generator:
    """Each move is one that is valid in the current view."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.view = View(state={})
        self.events = []
        self._ids = itertools.count()

    def thread(self, runs=2, moves=25):
        for _ in range(runs):
            run_id = self._id()
            self._emit(
                ev.run_started("t", run_id, [Message(id=self._id(), role="user", content="hi")])
            )
            for _ in range(self.rng.randrange(moves)):
                options = [self._open, self._delta, self._close] * 3
                options += [self._result, self._result, self._subagent, self._state, self._withdraw]
                self.rng.choice(options)()
            self._emit(*close_run(self.view, self.rng.choice(terminals(run_id))))
        return self.events

    def _id(self):
        return f"id{next(self._ids)}"

    def _emit(self, *events):
        self.events += events
        self.view.apply_all(events)

    def _active(self):
        return [s for s in self.view.subagents if s not in self.view.subagent_ends]

    def _open(self):
        owner, item = self.rng.choice([None, *self._active()]), self._id()
        own = [
            m.id for m in self.view.messages if m.role == "assistant" and m.subagent_run_id == owner
        ]
        parent = self.rng.choice([self._id(), *own[-1:]])
        call = ev.ToolCallStart(tool_call_id=item, tool_call_name="f", parent_message_id=parent)
        reasoning = ev.ReasoningMessageStart(message_id=item, role="reasoning")
        events = self.rng.choice(
            [
                [ev.StepStarted(step_name=item)],
                [ev.TextMessageStart(message_id=item, role="assistant")],
                [ev.ReasoningStart(message_id=item), reasoning],
                [call],
            ]
        )
        self._emit(*(msgspec.structs.replace(e, subagent_run_id=owner) for e in events))

    def _delta(self):
        opener = self.rng.choice([None, *self.view.open.values()])
        if opener:
            fields = {"delta": self.rng.choice(WORDS), "subagent_run_id": opener.subagent_run_id}
        match opener:
            case ev.TextMessageStart(message_id=item):
                self._emit(ev.TextMessageContent(message_id=item, **fields))
            case ev.ReasoningMessageStart(message_id=item):
                self._emit(ev.ReasoningMessageContent(message_id=item, **fields))
            case ev.ToolCallStart(tool_call_id=item):
                self._emit(ev.ToolCallArgs(tool_call_id=item, **fields))

    def _close(self):
        if self.view.open:
            self._emit(closer(self.rng.choice(list(self.view.open.values()))))

    def _result(self):
        streaming = {getattr(o, "parent_message_id", None) for o in self.view.open.values()}
        ready = [c for c in self.view.open_calls if self.view.issuer(c).id not in streaming]
        if ready:
            call = self.rng.choice(ready)
            fields = {"subagent_run_id": self.view.open_calls[call], "content": "result"}
            metadata = self.rng.choice([None, FAILED])
            self._emit(
                ev.ToolCallResult(
                    message_id=self._id(), tool_call_id=call, metadata=metadata, **fields
                )
            )

    def _subagent(self):
        active = self.rng.choice([None, *self._active()])
        busy = {o.subagent_run_id for o in self.view.open.values()}
        if active and active not in busy and self.rng.random() < 0.5:
            self._emit(ev.SubagentFinished(subagent_run_id=active, outcome=ev.Success()))
        else:
            self._emit(
                ev.SubagentStarted(
                    subagent_run_id=self._id(), name="s", parent_subagent_run_id=active
                )
            )

    def _state(self):
        state = self.view.state | {"k": changed(self.rng, self.view.state.get("k"))}
        self._emit(ev.StateDelta(delta=patch.diff(self.view.state, state)))

    def _withdraw(self):
        if not self.view.open:
            messages = self.view.messages
            self._emit(*snapshots(messages, messages[: self.rng.randint(1, len(messages))]))

"""Follows the messages of the graphs within a run: subgraphs, inner agents and subagents."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from runwire.agui.messages import Interrupt
from runwire_worker.graphs.interface import GraphShape
from runwire_worker.graphs.parts import GraphHistory, Namespace
from runwire_worker.translation.history import History
from runwire_worker.translation.transcript import Transcript


@dataclass(slots=True)
class _Nested:
    continues_root: bool
    """It began with the root's conversation, so its messages are likely to end up there."""
    ids: set[str] = field(default_factory=set)


class NestedHistories:
    def __init__(self, transcript: Transcript, history: History, shape: GraphShape) -> None:
        self._transcript = transcript
        self._history = history
        self._shape = shape
        self._graphs: dict[Namespace, _Nested] = {}
        self.read: set[str] = set()
        """The messages that an agent's model has been given."""

    def clear(self) -> None:
        self._graphs.clear()

    def holds(self, ns: Namespace, message_id: str) -> bool:
        return ns in self._graphs and message_id in self._graphs[ns].ids

    def written(self, ns: Namespace, ids: Iterable[str]) -> None:
        if nested := self._graphs.get(ns):
            nested.ids.update(ids)

    def report(self, ns: Namespace, subagent_id: str | None, graph: GraphHistory) -> None:
        """Take a nested graph's messages. One that it removed unread is withdrawn at once."""
        if ns not in self._graphs:
            continues = self.shares_messages(ns) or any(map(self._history.holds, graph.ids))
            self._graphs[ns] = _Nested(continues and subagent_id is None)
        nested, view, known = self._graphs[ns], self._transcript.view, self._history.known
        gone, nested.ids = nested.ids.difference(graph.ids), set(graph.ids)
        self._transcript.withdraw(
            {
                message.id
                for message in map(view.get, gone)
                if message
                and message.subagent_run_id == subagent_id
                and not (self._history.holds(message.id) or known.stays_anyway(message.id))
                and message.id not in self.read
            }
        )

    def shares_messages(self, ns: Namespace) -> bool:
        """Whether the messages of this graph are certain to become the root's."""
        return not ns or "messages" in self._shape.shared_keys(ns)

    def shared(self) -> set[str]:
        """The messages of the unfinished subgraphs that share them with the root."""
        return {
            i for ns, graph in self._graphs.items() if self.shares_messages(ns) for i in graph.ids
        }

    def waiting(self, interrupts: Collection[Interrupt]) -> set[str]:
        """The messages that stay on show while their graphs wait for these interrupts."""
        view = self._transcript.view
        ids = {i for nested in self._graphs.values() if nested.continues_root for i in nested.ids}
        calls = [
            call
            for interrupt in interrupts
            for call in (interrupt.tool_call_id, interrupt.subagent_run_id)
            if call
        ]
        while calls:
            if issuer := view.issuer(calls.pop()):
                siblings = {call.id for call in issuer.tool_calls or ()}
                ids |= {issuer.id, *(m.id for m in view.messages if m.tool_call_id in siblings)}
                calls += [issuer.subagent_run_id] if issuer.subagent_run_id else []
        return ids

    def end(self, ns: Namespace, task: str) -> None:
        """Forget the graphs that a finished task ran."""
        depth = len(ns)
        for inner in [
            key for key in self._graphs if len(key) > depth and key[depth].endswith(task)
        ]:
            del self._graphs[inner]

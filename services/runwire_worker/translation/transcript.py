"""The transcript: a run's view, and the events that are not stored yet."""

import time
from collections.abc import Collection, Iterable

from runwire.agui import events as ev
from runwire.agui.catchup import snapshots
from runwire.agui.messages import Message, without
from runwire.agui.view import View
from runwire_worker.graphs.json_values import clean, encode_json


class Transcript:
    def __init__(self, view: View) -> None:
        self.urgent = False
        """A message's first token is waiting."""
        self.custom_bytes = 0
        """The size of the waiting custom events. Only those come at a pace that nothing limits."""
        self._view = view
        self._events: list[ev.Event] = []
        self._deltas: dict[tuple[type[ev.Delta], str, str | None], list[str]] = {}

    @property
    def view(self) -> View:
        self._merge_deltas()
        return self._view

    @property
    def waiting(self) -> bool:
        return bool(self._deltas or self._events)

    def delta(self, kind: type[ev.Delta], item: str, subagent_id: str | None, text: str) -> None:
        """Add a token. It is only buffered, and an item's tokens later become one event."""
        self._deltas.setdefault((kind, item, subagent_id), []).append(text)

    def emit(self, event: ev.Event, at: float | None = None) -> None:
        self._merge_deltas()
        event.timestamp = int((at or time.time()) * 1000)
        if isinstance(event, ev.Custom):
            self.custom_bytes += len(encode_json(event.value))
        self._add(event)

    def emit_all(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            self.emit(event)

    def replace_messages(self, messages: list[Message]) -> None:
        """Emit the snapshots that change viewers' messages to these."""
        for snapshot in snapshots(self.view.messages, messages):
            self._add(snapshot)

    def withdraw(self, ids: Collection[str]) -> None:
        if ids:
            self.replace_messages(without(self.view.messages, ids))

    def take(self) -> list[ev.Event]:
        self._merge_deltas()
        events, self._events, self.urgent, self.custom_bytes = self._events, [], False, 0
        return events

    def _merge_deltas(self) -> None:
        if not self._deltas:
            return
        deltas, self._deltas = self._deltas, {}
        for (kind, item, subagent_id), texts in deltas.items():
            text = clean("".join(texts))
            if issubclass(kind, ev.ToolCallArgs):
                self._add(kind(tool_call_id=item, delta=text, subagent_run_id=subagent_id))
            else:
                self._add(kind(message_id=item, delta=text, subagent_run_id=subagent_id))

    def _add(self, event: ev.Event) -> None:
        self._view.apply(event)
        self._events.append(event)

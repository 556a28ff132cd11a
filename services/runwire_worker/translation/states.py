"""The public state of the agent and of each subagent, as patches.

Viewers see the graph's state after each step. Within a step they may see previews: the keys that a
subgraph shares, and state that a node emits. The graph's own values replace those when the step
ends, and not while it waits at an interrupt.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from runwire.agui import events as ev
from runwire.agui import patch
from runwire.agui.catchup import subagent_state
from runwire_worker.graphs.history_files import FILES, with_notes
from runwire_worker.graphs.interface import PublicKeys
from runwire_worker.translation.structural_sharing import to_json_like
from runwire_worker.translation.transcript import Transcript

_UNSEEN = object()


class States:
    def __init__(self, transcript: Transcript, keys: PublicKeys) -> None:
        self._transcript = transcript
        self._keys = keys
        self._shown: dict[str | None, dict[str, Any]] = defaultdict(dict)
        """The graph's own objects, so that one that stays the same is not converted again."""
        self._previewed: set[str] = set()
        self._predicted: set[str] = set()
        self._latest: dict[str, Any] = {}
        self._before: dict[str, Any] = {}
        """For each previewed key, what viewers had before, in case the graph has no value."""

    def predicted(self, keys: Iterable[str]) -> None:
        """Frontends may fill these keys themselves, so a finer patch might not fit their copy."""
        self._predicted.update(keys)

    def resume(self, values: dict[str, Any]) -> None:
        """Take the state that an invocation begins with. Viewers may hold previews on top of it."""
        self._latest, shown = values, self._transcript.view.state
        self._previewed.update(self._keys.among(shown))
        self._before = dict.fromkeys(self._previewed, _UNSEEN)
        self._show(None, {key: value for key, value in values.items() if key not in shown})

    def preview(self, subagent_id: str | None, values: dict[str, Any]) -> None:
        if subagent_id is None:
            shown = self._transcript.view.state
            for key in set(self._keys.among(values)) - self._previewed:
                self._before[key] = shown.get(key, _UNSEEN)
                self._previewed.add(key)
        self._show(subagent_id, values)

    def show_beside_previews(self, values: dict[str, Any]) -> None:
        """Show the keys that a step's finished tasks wrote, while its other tasks wait."""
        last, self._latest = self._latest, values
        self._show(None, {k: v for k, v in values.items() if v is not last.get(k, _UNSEEN)})

    def restore(self, values: dict[str, Any]) -> None:
        """Show exactly these values, after a run was stopped or failed."""
        self.resume(values)
        self.end_previews()

    def end_previews(self) -> None:
        if self._previewed:
            self.show(None, self._latest)

    def written(self, subagent_id: str | None, keys: Iterable[str]) -> None:
        """A task wrote these keys, perhaps by changing their objects in place."""
        for key in keys:
            self._shown[subagent_id].pop(key, None)

    def show(self, subagent_id: str | None, values: dict[str, Any]) -> None:
        """Show a graph's state after a step."""
        if subagent_id:
            return self._show(subagent_id, values)
        self.written(None, self._previewed)
        undone = {key: old for key, old in self._before.items() if key not in values}
        self._latest, self._previewed, self._before = values, set(), {}
        return self._show(None, undone | values)

    def _show(self, subagent_id: str | None, values: dict[str, Any]) -> None:
        view, shown = self._transcript.view, self._shown[subagent_id]
        if subagent_id in view.subagent_ends:
            return
        old = view.state_of(subagent_id)
        # The agent keeps a key that only a client has set. A subagent has just what it was given.
        new = {key: value for key, value in old.items() if subagent_id is None or key in shown}
        for key in self._keys_of(subagent_id).among(values):
            if values[key] is _UNSEEN:
                new.pop(key, None)
            elif values[key] is not shown.get(key, _UNSEEN):
                shown[key] = values[key]
                value = with_notes(values[key]) if key == FILES else values[key]
                new[key] = to_json_like(value, old.get(key))
        if subagent_id:
            self._transcript.emit_all(subagent_state(subagent_id, old, new))
        elif delta := self._patch(old, new):
            self._transcript.emit(ev.StateDelta(delta=delta))

    def _patch(self, old: dict[str, Any], new: dict[str, Any]) -> patch.Patch:
        whole = {
            key: new[key] for key in self._predicted if key in new and new[key] != old.get(key)
        }
        added = [{"op": "add", "path": patch.pointer("", k), "value": v} for k, v in whole.items()]
        return added + patch.diff(old | whole if whole else old, new)

    def _keys_of(self, subagent_id: str | None) -> PublicKeys:
        if subagent_id is None:
            return self._keys
        started = self._transcript.view.subagents[subagent_id]
        parent = self._keys_of(started.parent_subagent_run_id)
        return parent.subagents.get(started.name, parent)

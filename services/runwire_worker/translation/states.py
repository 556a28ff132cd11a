"""The public state of the agent and of each subagent, as patches."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from runwire.agui import events as ev
from runwire.agui import patch
from runwire.agui.catchup import subagent_state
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

    def written(self, subagent_id: str | None, keys: Iterable[str]) -> None:
        """A task wrote these keys, perhaps by changing their objects in place."""
        for key in keys:
            self._shown[subagent_id].pop(key, None)

    def show(self, subagent_id: str | None, values: dict[str, Any]) -> None:
        view, shown = self._transcript.view, self._shown[subagent_id]
        if subagent_id in view.subagent_ends:
            return
        old = view.state_of(subagent_id)
        # The agent keeps a key that only a client has set. A subagent has just what it was given.
        new = {key: value for key, value in old.items() if subagent_id is None or key in shown}
        for key in self._keys_of(subagent_id).own:
            if key in values and values[key] is not shown.get(key, _UNSEEN):
                shown[key] = values[key]
                new[key] = to_json_like(values[key], old.get(key))
        if subagent_id:
            self._transcript.emit_all(subagent_state(subagent_id, old, new))
        elif delta := patch.diff(old, new):
            self._transcript.emit(ev.StateDelta(delta=delta))

    def _keys_of(self, subagent_id: str | None) -> PublicKeys:
        if subagent_id is None:
            return self._keys
        started = self._transcript.view.subagents[subagent_id]
        parent = self._keys_of(started.parent_subagent_run_id)
        return parent.subagents.get(started.name, parent)

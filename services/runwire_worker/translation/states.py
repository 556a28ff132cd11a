"""The public state of the agent and of each subagent, as patches."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from runwire.protocol import events as ev
from runwire.protocol import patch
from runwire.protocol.catchup import subagent_state
from runwire_worker.translation.sharing import to_json_like
from runwire_worker.translation.transcript import Transcript

_UNSEEN = object()


@dataclass(frozen=True)
class PublicKeys:
    """The keys other than `messages` that a graph gives out, and those of its subagents."""

    own: tuple[str, ...]
    subagents: "dict[str, PublicKeys]"


class States:
    def __init__(self, out: Transcript, keys: PublicKeys) -> None:
        self._out = out
        self._keys = keys
        self._shown: dict[str | None, dict[str, Any]] = defaultdict(dict)
        """The graph's own objects, so that one that stays the same is not converted again."""

    def written(self, owner: str | None, keys: Iterable[str]) -> None:
        """A task wrote these keys, perhaps by changing their objects in place."""
        for key in keys:
            self._shown[owner].pop(key, None)

    def show(self, owner: str | None, values: dict[str, Any]) -> None:
        view, shown = self._out.view, self._shown[owner]
        if owner in view.subagent_ends:
            return
        old = view.state_of(owner)
        # The agent keeps a key that only a client has set. A subagent has just what it was given.
        new = {key: value for key, value in old.items() if owner is None or key in shown}
        for key in self._keys_of(owner).own:
            if key in values and values[key] is not shown.get(key, _UNSEEN):
                shown[key] = values[key]
                new[key] = to_json_like(values[key], old.get(key))
        if owner:
            self._out.emit_all(subagent_state(owner, old, new))
        elif delta := patch.diff(old, new):
            self._out.emit(ev.StateDelta(delta=delta))

    def _keys_of(self, owner: str | None) -> PublicKeys:
        if owner is None:
            return self._keys
        started = self._out.view.subagents[owner]
        parent = self._keys_of(started.parent_subagent_run_id)
        return parent.subagents.get(started.name, parent)

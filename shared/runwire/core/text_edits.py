"""Keeps a change to a long text in a thread's state small.

A JSON Patch can only replace a string whole. A file that grows, such as the one in which a Deep
Agent keeps what it has summarized, would then be stored again at each change. So in the thread log
such a step is an `edit`, which holds the difference from the text that the state had before.
"""

from typing import Any

import jsonpointer

from runwire.agui.patch import Patch
from runwire.differences.difference import Difference, find_difference
from runwire.differences.rope import Rope

_LONG = 4096
_OLD = 1


def with_edits(state: dict[str, Any], patch: Patch) -> Patch:
    return [_as_edit(state, step) for step in patch]


def without_edits(state: dict[str, Any], patch: Patch) -> Patch:
    return [_as_replacement(state, step) if step["op"] == "edit" else step for step in patch]


def _as_edit(state: dict[str, Any], step: dict[str, Any]) -> dict[str, Any]:
    new = step.get("value")
    if step["op"] != "replace" or not isinstance(new, str) or len(new) < _LONG:
        return step
    if not isinstance(old := jsonpointer.resolve_pointer(state, step["path"], None), str):
        return step
    ranges, text = find_difference(new.encode(), {_OLD: old.encode()})
    return {"op": "edit", "path": step["path"], "ranges": ranges, "text": text.decode()}


def _as_replacement(state: dict[str, Any], step: dict[str, Any]) -> dict[str, Any]:
    old = jsonpointer.resolve_pointer(state, step["path"]).encode()
    new = Rope.from_difference(Difference(step["ranges"], step["text"].encode()), {_OLD: old})
    return {"op": "replace", "path": step["path"], "value": bytes(new).decode()}

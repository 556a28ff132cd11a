"""Makes and applies JSON Patches.

A state is never changed in place. Two versions therefore share their unchanged parts, and a diff
can skip those by identity.
"""

import copy
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import count, takewhile
from typing import Any

import jsonpatch
import jsonpointer
import msgspec

Patch = list[dict[str, Any]]

# The official client refuses a path through the first two keys, and jsonpatch 1.33 the last one.
_UNPATCHABLE = frozenset({"__proto__", "constructor", "-"})
# With at most one step for this many items, a patch is taken to be smaller than the list.
_FEW = 16
# Aligning two lists can compare every pair of their items. Longer ones are compared by position,
# after the items that have been dropped from the front.
_MOST_PAIRS = 1000 * 1000


class PatchError(Exception):
    """The patch does not fit the document."""


def pointer(parent: str, key: str) -> str:
    return f"{parent}/{jsonpointer.escape(key)}"


def keys(patch: Patch) -> set[str]:
    """The top-level keys that a patch touches."""
    return {jsonpointer.unescape(step["path"].split("/")[1]) for step in patch if step["path"]}


def diff(old: Any, new: Any, path: str = "") -> Patch:
    """A patch from `old` to `new`."""
    if old is new:
        return []
    if isinstance(old, dict) and isinstance(new, dict) and _patchable(old) and _patchable(new):
        patch: Patch = [{"op": "remove", "path": pointer(path, k)} for k in old if k not in new]
        for key, value in new.items():
            if key not in old:
                patch.append({"op": "add", "path": pointer(path, key), "value": value})
            elif old[key] is not value:
                patch += diff(old[key], value, pointer(path, key))
        return patch
    whole: Patch = [{"op": "replace", "path": path, "value": new}]
    if isinstance(old, list) and isinstance(new, list):
        steps = _diff_lists(old, new, path)
        if len(steps) * _FEW <= len(new) or len(_encode(steps)) < len(_encode(whole)):
            return steps
    return [] if _equal(old, new) else whole


def _patchable(value: dict[str, Any]) -> bool:
    return value.keys().isdisjoint(_UNPATCHABLE)


def _equal(old: Any, new: Any) -> bool:
    """Compare as JSON does. In Python, `True == 1`."""
    return bool(old == new and (isinstance(new, str) or _encode(old) == _encode(new)))


def _encode(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _shared(old: Iterable[Any], new: Iterable[Any]) -> int:
    """Count the leading items that are the same in both."""
    return sum(takewhile(bool, map(_is_same, old, new)))


def _is_same(old: Any, new: Any) -> bool:
    return old is new or _equal(old, new)


def _diff_lists(old: list[Any], new: list[Any], path: str) -> Patch:
    """jsonpatch's own diff is slow, and in the releases that most projects have it can be wrong."""
    start = _shared(old, new)
    end = _shared(reversed(old[start:]), reversed(new[start:]))
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    steps: Patch = []
    # From the end, so that no step moves the items of a later one.
    for at, before, after in reversed(_changed_stretches(old, new)):
        paths = (f"{path}/{index}" for index in count(start + at))
        for old_item, new_item in zip(before, after, strict=False):
            steps += diff(old_item, new_item, next(paths))
        steps += [
            {"op": "add", "path": next(paths), "value": item} for item in after[len(before) :]
        ]
        rest = next(paths)
        steps += [{"op": "remove", "path": rest} for _ in before[len(after) :]]
    return steps


def _changed_stretches(old: list[Any], new: list[Any]) -> list[tuple[int, list[Any], list[Any]]]:
    """For each, where it starts in `old`, and its items before and after."""
    if len(old) * len(new) <= 1:
        return [(0, old, new)]
    if len(old) * len(new) > _MOST_PAIRS:
        dropped = next((n for n, item in enumerate(old) if _is_same(item, new[0])), 0)
        return [(0, old[:dropped], []), (dropped, old[dropped:], new)]
    old_items, new_items = list(map(_encode, old)), list(map(_encode, new))
    repeats = Counter(new_items)
    if sum(repeats[item] for item in old_items) > 2 * (len(old) + len(new)):
        return [(0, old, new)]  # Items that recur, as in a grid, make aligning slow.
    matcher = SequenceMatcher(None, old_items, new_items)
    return [
        (old_start, old[old_start:old_end], new[new_start:new_end])
        for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes()
        if kind != "equal"
    ]


def apply(document: Any, patch: Patch) -> Any:
    """The patched document. Only the containers along the paths are copied, each of them once."""
    copies: dict[int, Any] = {}
    try:
        for step in patch:
            if step["op"] == "move":
                value = jsonpointer.resolve_pointer(document, step["from"])
                document = _step(document, {"op": "remove", "path": step["from"]}, copies)
                step = {"op": "add", "path": step["path"], "value": value}
            document = _step(document, step, copies)
    except (
        jsonpatch.JsonPatchException,
        jsonpointer.JsonPointerException,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise PatchError(str(error)) from error
    return document


def _step(document: Any, step: dict[str, Any], copies: dict[int, Any]) -> Any:
    """`copies` holds the containers that this patch has made, and may therefore change."""

    def own(container: Any) -> Any:
        if id(container) not in copies:
            container = copy.copy(container)
            copies[id(container)] = container
        return container

    parts = jsonpointer.JsonPointer(step["path"]).parts
    if not parts:
        return step["value"]
    document = parent = own(document)
    for part in parts[:-1]:
        key = int(part) if isinstance(parent, list) else part
        parent[key] = child = own(parent[key])
        parent = child
    if isinstance(parent, dict) and (
        step["op"] == "add" or (step["op"] == "replace" and parts[-1] in parent)
    ):
        parent[parts[-1]] = step["value"]
        return document
    return jsonpatch.JsonPatch([step]).apply(document, in_place=True)

"""Makes and applies JSON Patches.

A state is never changed in place. Two versions therefore share their unchanged parts, and a diff
can skip those by identity.
"""

import copy
import operator
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import jsonpatch
import jsonpointer
import msgspec

Patch = list[dict[str, Any]]

# The official client refuses a path through these keys.
_UNPATCHABLE = frozenset({"__proto__", "constructor"})
# With at most one step for this many items, a patch is taken to be smaller than the list.
_FEW = 16


class PatchError(Exception):
    """The patch does not fit the document."""


def pointer(parent: str, key: str) -> str:
    return f"{parent}/{jsonpointer.escape(key)}"


def keys(patch: Patch) -> set[str]:
    """The top-level keys that a patch touches."""
    return {jsonpointer.unescape(step["path"].split("/")[1]) for step in patch if step["path"]}


def diff(old: Any, new: Any, path: str = "") -> Patch:
    """A patch from `old` to `new`. jsonpatch is slow, so it sees only the lists that differ."""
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
        if steps is not None and (
            len(steps) * _FEW <= len(new) or len(_encode(steps)) < len(_encode(whole))
        ):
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
    """Count the leading items that are the same objects in both."""
    return sum(takewhile(bool, map(operator.is_, old, new)))


def _diff_lists(old: list[Any], new: list[Any], path: str) -> Patch | None:
    start = _shared(old, new)
    end = _shared(reversed(old[start:]), reversed(new[start:]))
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    steps: Patch = [] if _equal(old, new) else jsonpatch.make_patch(old, new).patch
    for step in steps:
        for field in step.keys() & {"path", "from"}:
            _, index, *inner = step[field].split("/")
            if not _UNPATCHABLE.isdisjoint(inner):
                return None
            step[field] = "/".join((path, str(start + int(index)), *inner))
    return steps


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

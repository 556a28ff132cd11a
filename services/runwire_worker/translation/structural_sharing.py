"""Converts a state value to JSON that shares its unchanged parts with the previous value.

A diff skips shared parts, so a small change to a large value costs little.
"""

from typing import Any

import msgspec

from runwire_worker.graphs.json_values import to_json

_AT_ONCE = 64

_pack = msgspec.msgpack.Encoder().encode_into
# These buffers are reused, because allocating costs several times as much as filling them.
_new, _old = bytearray(), bytearray()


def to_json_like(value: Any, old: Any) -> Any:
    if type(value) is dict and type(old) is dict:
        if list(value) == list(old):
            return dict(zip(old, _each_like(list(value.values()), list(old.values())), strict=True))
        if not all(type(key) is str for key in value):
            return to_json(value)
        kept = [key for key in value if key in old]
        items = _each_like([value[key] for key in kept], [old[key] for key in kept])
        added = to_json({key: item for key, item in value.items() if key not in old})
        new: dict[str, Any] = dict(zip(kept, items, strict=True)) | added
        return {key: new[key] for key in value if key in new} | new
    if type(value) is list and type(old) is list and len(value) >= len(old):
        return _each_like(value[: len(old)], old) + to_json(value[len(old) :])
    return old if type(value) is str and value == old else to_json(value)


def _each_like(values: list[Any], olds: list[Any]) -> list[Any]:
    items: list[Any] = []
    for start in range(0, len(olds), _AT_ONCE):
        some, old = values[start : start + _AT_ONCE], olds[start : start + _AT_ONCE]
        items += old if _same(some, old) else map(to_json_like, some, old)
    return items


def _same(values: list[Any], olds: list[Any]) -> bool:
    """Compare by encoding. `==` would take True for 1, and would call the graph's own `__eq__`."""
    try:
        _pack(values, _new)
        _pack(olds, _old)
    except (TypeError, OverflowError, UnicodeEncodeError):
        return False
    return _new == _old

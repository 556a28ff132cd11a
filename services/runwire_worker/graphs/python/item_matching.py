"""Finds out which item of a JSON list each item of a client's edited copy comes from."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

_MASKS = ("<SecretStr>", "<SecretBytes>")
# Changed items are compared pair by pair, up to this many pairs.
_MOST_PAIRS = 10_000


def originals_of(given: list[Any], shown: list[Any]) -> list[int | None]:
    """For each item of `given`, its place in `shown`. None if it is new, or if that is unclear.

    An item can move or be repeated. A changed one comes from the item that it is most like.
    """
    places = defaultdict(list)
    for place, item in reversed(list(enumerate(shown))):
        places[_key(item)].append(place)
    found: list[int | None] = []
    for item in given:
        equal = places.get(_key(item), [])
        found.append(equal.pop() if equal[1:] else next(iter(equal), None))
    changed = [n for n, place in enumerate(found) if place is None]
    gone = set(range(len(shown))).difference(found)
    if len(changed) == len(gone) == 1:
        found[changed[0]] = gone.pop()
    elif len(changed) * len(gone) <= _MOST_PAIRS:
        for n in changed:
            scores = {place: _likeness(given[n], shown[place]) for place in gone}
            top = max(scores.values(), default=0)
            best = [place for place, score in scores.items() if score == top]
            found[n] = best[0] if top and len(best) == 1 else None
    return found


def is_same(given: Any, shown: Any) -> bool:
    return bool(given == shown) and _key(given) == _key(shown)


def has_mask(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_mask, value.values() if isinstance(value, dict) else value))
    return value in _MASKS


def _likeness(given: Any, shown: Any) -> int:
    """How many fields two objects share. All masked secrets look alike, and so do not count."""
    if not (isinstance(given, dict) and isinstance(shown, dict)):
        return 0
    return sum(k in shown and shown[k] == v and not has_mask(v) for k, v in given.items())


def _key(value: Any) -> Hashable:
    """Equal for equal JSON. JavaScript writes 1.0 as 1, and Python would take `True` for 1."""
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_key, value))
    return (bool, value) if isinstance(value, bool) else value

"""Finds out which item of a JSON list each item of a client's edited copy comes from."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

_MASKS = ("<SecretStr>", "<SecretBytes>")
# Changed items are compared pair by pair, up to this many pairs.
_MOST_PAIRS = 10_000


def originals_of(sent: list[Any], shown: list[Any]) -> list[int | None]:
    """For each item of `sent`, its place in `shown`. None if it is new, or if that is unclear.

    An item can move or be repeated. A changed one comes from the item that it is most like.
    """
    places = defaultdict(list)
    for place, item in reversed(list(enumerate(shown))):
        places[_key(item)].append(place)
    keys = [_key(item) for item in sent]
    counts = Counter(keys)
    # Among items that differ only in a secret, nothing shows which one was removed.
    unclear = {key for key, equal in places.items() if equal[1:] and len(equal) != counts[key]}
    if any(key in unclear and has_mask(item) for key, item in zip(keys, sent, strict=True)):
        return [None] * len(sent)
    originals: list[int | None] = []
    for key in keys:
        equal = places.get(key, [])
        originals.append(equal.pop() if equal[1:] else next(iter(equal), None))
    changed = [n for n, place in enumerate(originals) if place is None]
    gone = set(range(len(shown))).difference(originals)
    if len(changed) == len(gone) == 1:
        originals[changed[0]] = gone.pop()
    elif len(changed) * len(gone) <= _MOST_PAIRS:
        for n in changed:
            originals[n] = _most_like(sent[n], {place: shown[place] for place in gone})
    return originals


def _most_like(item: Any, candidates: dict[int, Any]) -> int | None:
    """The place of the candidate that shares the most fields with an item, if that is clear.

    If the item has a secret, that candidate must share all that any other one shares, and more.
    """
    shared = {place: _shared_fields(item, other) for place, other in candidates.items()}
    best = max(shared, key=lambda place: len(shared[place]), default=None)
    if best is None or not shared[best]:
        return None
    others = [fields for place, fields in shared.items() if place != best]
    if has_mask(item):
        return best if all(fields < shared[best] for fields in others) else None
    return best if all(len(fields) < len(shared[best]) for fields in others) else None


def is_same(sent: Any, shown: Any) -> bool:
    return bool(sent == shown) and _key(sent) == _key(shown)


def has_mask(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_mask, value.values() if isinstance(value, dict) else value))
    return value in _MASKS


def _shared_fields(sent: Any, shown: Any) -> set[str]:
    """The names of the fields that are equal. Masked secrets all look alike, and do not count."""
    if not (isinstance(sent, dict) and isinstance(shown, dict)):
        return set()
    return {k for k, v in sent.items() if k in shown and shown[k] == v and not has_mask(v)}


def _key(value: Any) -> Hashable:
    """Equal for equal JSON. JavaScript writes 1.0 as 1, and Python would take `True` for 1."""
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_key, value))
    return (bool, value) if isinstance(value, bool) else value

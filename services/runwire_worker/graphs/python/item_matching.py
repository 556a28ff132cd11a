"""Finds out which item of a JSON list each item of a client's edited copy comes from."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

_MASKS = ("<SecretStr>", "<SecretBytes>")
# Changed items are compared pair by pair, up to this many pairs.
_MOST_PAIRS = 10_000


class Origin(NamedTuple):
    place: int
    is_certain: bool = True
    """The two items are equal, or have the same `id`. Otherwise they are only alike."""


def origins_of(sent: list[Any], shown: list[Any]) -> list[Origin | None]:
    """For each item of `sent`, the item of `shown` that it comes from. None if it is new.

    An item can move or be repeated. `child/editing.mjs` has the same rules for JavaScript.
    """
    places = defaultdict(list)
    for place, item in reversed(list(enumerate(shown))):
        places[_key(item)].append(place)
    keys = [_key(item) for item in sent]
    counts, ids = Counter(keys), _places_by_id(shown)
    origins: list[Origin | None] = []
    # Among items that differ only in what JSON hides, nothing shows which one was removed.
    unclear = {key for key, equal in places.items() if equal[1:] and len(equal) != counts[key]}
    for key, item in zip(keys, sent, strict=True):
        if equal := places.get(key):
            origins.append(Origin(equal.pop() if equal[1:] else equal[0], key not in unclear))
        else:
            place = ids.get(_id_of(item))
            origins.append(None if place is None else Origin(place))
    changed = [n for n, origin in enumerate(origins) if origin is None and _id_of(sent[n]) is None]
    gone = set(range(len(shown))).difference(origin.place for origin in origins if origin)
    if len(changed) == len(gone) == 1:
        origins[changed[0]] = Origin(gone.pop(), is_certain=False)
    elif len(changed) * len(gone) <= _MOST_PAIRS:
        for n in changed:
            origins[n] = _most_like(sent[n], {place: shown[place] for place in gone})
    return origins


def _id_of(item: Any) -> str | int | None:
    item_id = item.get("id") if isinstance(item, dict) else None
    return item_id if type(item_id) in (str, int) and not has_mask(item_id) else None


def _places_by_id(items: list[Any]) -> dict[str | int | None, int]:
    """An id that several items have names none of them."""
    ids = list(map(_id_of, items))
    counts = Counter(ids)
    return {name: n for n, name in enumerate(ids) if name is not None and counts[name] == 1}


def _most_like(item: Any, candidates: dict[int, Any]) -> Origin | None:
    """The candidate that shares more fields with an item than any other does."""
    shared = {place: len(_shared_fields(item, other)) for place, other in candidates.items()}
    most = max([1, *shared.values()])
    best = [place for place, count in shared.items() if count == most]
    return Origin(best[0], is_certain=False) if len(best) == 1 else None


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

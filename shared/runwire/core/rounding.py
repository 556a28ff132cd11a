"""Undoes the rounding of large integers by a JavaScript client.

Such a client sends the whole state back, with 1234567890123456789 as 1234567890123456800. That must
not count as a change. Only the exact number that JavaScript prints is taken for the known one.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

_LARGEST_EXACT = 1 << 53


def without_rounding(given: Any, known: Any) -> Any:
    """Return `given`, with the integers of `known` in place of their rounded forms."""
    originals: dict[int, list[int]] = {}
    for number in _large_integers(known):
        originals.setdefault(int(Decimal(repr(float(number)))), []).append(number)
    return _restored(given, known, originals) if originals else given


def _large_integers(value: Any) -> Iterator[int]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _large_integers(item)
    elif isinstance(value, int) and _LARGEST_EXACT < abs(value) < 1 << 64:
        yield value


def _restored(given: Any, known: Any, originals: dict[int, list[int]]) -> Any:
    """Several integers can round alike. Then the one that was in the same place is meant."""
    if isinstance(given, dict):
        there = known if isinstance(known, dict) else {}
        return {key: _restored(item, there.get(key), originals) for key, item in given.items()}
    if isinstance(given, list):
        places = dict(enumerate(known if isinstance(known, list) else ()))
        return [_restored(item, places.get(n), originals) for n, item in enumerate(given)]
    if isinstance(given, int) and (found := originals.get(given)):
        return known if known in found else given if given in found else found[0]
    return given

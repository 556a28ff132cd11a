"""Undoes the rounding of large integers by a JavaScript client.

Such a client sends the whole state back, with 1234567890123456789 as 1234567890123456800. That must
not count as a change. Only the exact number that JavaScript prints is taken for the known one.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

_LARGEST_EXACT = 1 << 53


def without_rounding(sent: Any, known: Any) -> Any:
    """Return `sent`, with the integers of `known` in place of their rounded forms."""
    originals: dict[int, list[int]] = {}
    for number in _large_integers(known):
        originals.setdefault(int(Decimal(repr(float(number)))), []).append(number)
    return _restored(sent, known, originals) if originals else sent


def _as_rounded(value: Any) -> str:
    """A text that is the same for a value and for JavaScript's copy of it."""
    return repr(json.loads(json.dumps(value, sort_keys=True), parse_int=float))


def _large_integers(value: Any) -> Iterator[int]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _large_integers(item)
    elif isinstance(value, int) and _LARGEST_EXACT < abs(value) < 1 << 64:
        yield value


def _restored(sent: Any, known: Any, originals: dict[int, list[int]]) -> Any:
    """Several integers can round alike. Then the one from the same item, or place, is meant."""
    if isinstance(sent, dict):
        there = known if isinstance(known, dict) else {}
        return {key: _restored(item, there.get(key), originals) for key, item in sent.items()}
    if isinstance(sent, list):
        before = known if isinstance(known, list) else []
        alike, places = defaultdict(list), dict(enumerate(before))
        for item in reversed(before):
            alike[_as_rounded(item)].append(item)
        twins = [
            candidates.pop() if (candidates := alike.get(_as_rounded(item))) else places.get(n)
            for n, item in enumerate(sent)
        ]
        return [_restored(item, twin, originals) for item, twin in zip(sent, twins, strict=True)]
    if isinstance(sent, int) and (candidates := originals.get(sent)):
        return known if known in candidates else sent if sent in candidates else candidates[0]
    return sent

"""A channel's value, stored as its difference from the one before.

LangGraph saves a growing list whole, at every step or every so often, which is quadratic. A splice
works on the serialized bytes, so it knows nothing of reducers and cannot lose a message.
"""

from collections.abc import Callable

import msgspec

_WORTH_IT = 512
# A container's length comes first, and its encoding grows with it.
_HEAD = 16


class Splice(msgspec.Struct, frozen=True, array_like=True):
    head: bytes
    start: int
    end: int
    middle: bytes
    rest: int

    def apply(self, old: bytes) -> bytes:
        view = memoryview(old)
        return b"".join((self.head, view[self.start : self.end], self.middle, view[self.rest :]))


def splice(old: bytes, new: bytes) -> Splice | None:
    """Describe a value by its difference from the old one, or None if it is best stored whole."""
    if min(len(old), len(new)) < _WORTH_IT:
        return None
    at = new.find(old[_HEAD : 4 * _HEAD], 0, 5 * _HEAD)
    start, at = (_HEAD, at) if at >= 0 else (0, 0)
    view, most = memoryview(old), min(len(old) - start, len(new) - at)
    kept = longest(most, lambda a, b: new.startswith(view[start + a : start + b], at + a))
    tail = longest(most - kept, lambda a, b: new.endswith(view[-b:][: b - a], 0, len(new) - a))
    if kept + tail < _WORTH_IT // 2:
        return None
    return Splice(new[:at], start, start + kept, new[at + kept : len(new) - tail], len(old) - tail)


def longest(most: int, matches: Callable[[int, int], bool]) -> int:
    """Bisect, and never compare again what has matched."""
    least = 0
    while least < most:
        middle = (least + most + 1) // 2
        least, most = (middle, most) if matches(least, middle) else (least, middle - 1)
    return least

"""A rope: a byte string that refers to parts of earlier ones, and is joined only when it is read.

Many versions of a large value then take little more memory than one, and a reader that passes over
a version pays almost nothing for it.
"""

import itertools
from bisect import bisect_right
from collections.abc import Mapping, Sequence

from runwire.differences.difference import OWN, Difference

_DEEPEST = 32
_SLACK = 64 << 10

Part = tuple["bytes | Rope", int, int]
"""A source, and a start and an end in it."""


class Rope:
    __slots__ = ("__weakref__", "_depth", "_held", "_parts", "_starts")

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._starts = [0, *itertools.accumulate(end - start for _, start, end in parts)]
        sources = {id(source): source for source, _, _ in parts}.values()
        self._depth: int = 1 + max((s._depth for s in sources if isinstance(s, Rope)), default=0)
        self._held: int = sum(s._held if isinstance(s, Rope) else len(s) for s in sources)
        """At most this many bytes stay in memory for its sake."""

    @classmethod
    def of(cls, data: bytes) -> "Rope":
        return cls([(data, 0, len(data))])

    @classmethod
    def from_difference(
        cls, difference: Difference, sources: "Mapping[int, bytes | Rope]"
    ) -> "Rope":
        text, ranges = difference.text, difference.ranges
        return cls([(text if n == OWN else sources[n], start, end) for n, start, end in ranges])

    def __len__(self) -> int:
        return self._starts[-1]

    def __bytes__(self) -> bytes:
        slices: list[bytes | memoryview] = []
        left: list[Part] = [(self, 0, len(self))]
        while left:
            source, start, end = left.pop()
            if isinstance(source, Rope):
                left += reversed(source._between(start, end))
            else:
                slices.append(
                    source if end - start == len(source) else memoryview(source)[start:end]
                )
        return b"".join(slices)

    def compacted(self) -> "Rope":
        """The same bytes, joined if the rope is slow to read or keeps much that it does not use."""
        is_wasteful = self._depth > _DEEPEST or self._held > 2 * len(self) + _SLACK
        return Rope.of(bytes(self)) if is_wasteful else self

    def _between(self, start: int, end: int) -> list[Part]:
        parts: list[Part] = []
        number = bisect_right(self._starts, start) - 1
        while start < end:
            source, source_start, _ = self._parts[number]
            shift, stop = source_start - self._starts[number], min(end, self._starts[number + 1])
            parts.append((source, start + shift, stop + shift))
            start, number = stop, number + 1
        return parts

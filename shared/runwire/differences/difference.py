"""Finds the parts of a byte string that earlier ones, its sources, already hold.

It knows nothing of what the bytes mean, so it cannot change a value. It looks up a short probe in
the sources, and widens each hit in both directions. After a miss the next probe lies four times as
far on. So new text costs only a few searches, and what is stored again is at most a few times what
has changed.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

OWN = 0
"""The number of the source that is a difference's own `text`."""

Range = tuple[int, int, int]
"""The number of a source, and a start and an end in it."""

_PROBE = 128
# A shorter match is most likely text that every item of a list has, so it counts as a miss.
_TELLING = 512
# After a small change, a source goes on just behind its last match. The first probes look there.
_NEAR_PROBES, _NEAR = 2, 16 << 10
# Searches of whole sources may pass over this many bytes, plus this multiple of all the bytes.
_SEARCH_BYTES, _SEARCH_PASSES = 32 << 20, 8


class Difference(NamedTuple):
    ranges: list[Range]
    """The byte string is these, one after another."""
    text: bytes
    """What no source has. It is UTF-8 if the byte string is."""


def find_difference(new: bytes, sources: Mapping[int, bytes]) -> Difference:
    """Sources are tried in their order, so put the most likely one first."""
    search, builder = _Search(new, sources), _Builder(new)
    at, misses, last_probe = 0, 0, len(new) - _PROBE
    while sources and at <= last_probe:
        match = search.match(at, builder.done, is_near=misses < _NEAR_PROBES and at < last_probe)
        if match:
            builder.copy(match)
        if match and match.length >= _TELLING:
            at, misses = builder.done, 0
        elif at == last_probe:
            break
        else:
            at = max(builder.done, min(at + (_PROBE << 2 * misses), last_probe))
            misses += 1
    return builder.finish()


def longest(most: int, matches: Callable[[int, int], bool]) -> int:
    """The greatest length up to `most` that matches. `matches` compares from one length to another.

    It bisects, and never compares again what has matched.
    """
    least = 0
    while least < most:
        middle = (least + most + 1) // 2
        least, most = (middle, most) if matches(least, middle) else (least, middle - 1)
    return least


class _Match(NamedTuple):
    source: int
    source_start: int
    start: int
    length: int


class _Search:
    def __init__(self, new: bytes, sources: Mapping[int, bytes]) -> None:
        self._new, self._sources = new, sources
        self._ends = dict.fromkeys(sources, 0)
        """Where the last match in each source ended."""
        self._budget = _SEARCH_BYTES + _SEARCH_PASSES * sum(map(len, (new, *sources.values())))

    def match(self, at: int, done: int, *, is_near: bool) -> _Match | None:
        """A match around the probe at `at`, which reaches back no further than `done`."""
        probe, best = self._new[at : at + _PROBE], None
        for number, source in self._sources.items():
            if (source_at := self._find(probe, number, is_near)) >= 0:
                before, after = _shared_around(self._new, at, at - done, source, source_at)
                if best is None or before + after > best.length:
                    best = _Match(number, source_at - before, at - before, before + after)
                if best.length >= _TELLING:
                    self._ends[number] = source_at + after
                    break
        return best

    def _find(self, probe: bytes, number: int, is_near: bool) -> int:
        source, end = self._sources[number], self._ends[number]
        if is_near or self._budget < 0:
            return source.find(probe, end, end + _NEAR)
        if (at := source.find(probe, end)) >= 0:
            self._budget -= at - end
            return at
        self._budget -= len(source)
        return source.find(probe, 0, end + _PROBE)


def _shared_around(new: bytes, at: int, room: int, old: bytes, old_at: int) -> tuple[int, int]:
    view = memoryview(old)
    before = longest(
        min(room, old_at), lambda a, b: new.startswith(view[old_at - b : old_at - a], at - b)
    )
    after = longest(
        min(len(new) - at, len(old) - old_at),
        lambda a, b: new.startswith(view[old_at + a : old_at + b], at + a),
    )
    return before, after


class _Builder:
    def __init__(self, new: bytes) -> None:
        self.done = 0
        """How many of the new bytes are described."""
        self._new = new
        self._ranges: list[Range] = []
        self._text = bytearray()

    def copy(self, match: _Match) -> None:
        start = self._character_start(match.start, 1)
        end = self._character_start(match.start + match.length, -1)
        self._keep_until(start)
        shift = match.source_start - match.start
        self._ranges.append((match.source, start + shift, end + shift))
        self.done = end

    def finish(self) -> Difference:
        self._keep_until(len(self._new))
        return Difference(self._ranges, bytes(self._text))

    def _keep_until(self, end: int) -> None:
        if end > self.done:
            self._ranges.append((OWN, len(self._text), len(self._text) + end - self.done))
            self._text += memoryview(self._new)[self.done : end]

    def _character_start(self, at: int, step: int) -> int:
        """Move off the later bytes of a UTF-8 character, of which there are three at most."""
        for _ in range(3):
            if at < len(self._new) and self._new[at] & 0xC0 == 0x80:
                at += step
        return at

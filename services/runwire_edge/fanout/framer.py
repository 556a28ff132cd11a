"""How an API turns a run's stored lines into the bytes of its response."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from runwire.core.cursor import Cursor
from runwire.storage.runs.frame_differences import has_differences
from runwire.storage.runs.streams import Batch

# Viewers with different framers, such as different filters, cannot share their bytes. A batch
# keeps the bytes of only this many.
_SHARED_FRAMINGS = 4


class Framer(Protocol):
    """It is immutable and hashable, so viewers with equal framers share the work and the bytes."""

    def __hash__(self) -> int: ...

    def frame(self, lines: Sequence[bytes], start: Cursor) -> "tuple[bytes, Framer]":
        """Return the bytes for some lines, and the framer for the lines that follow.

        `start` is the cursor before the first line. Most framers return themselves. One that must
        remember earlier lines returns a copy that does.
        """


class SharedBatch:
    """A batch of lines, which is framed once for all viewers that have the same framer."""

    def __init__(self, run_key: str, batch: Batch) -> None:
        self.batch = batch
        self.has_differences = has_differences(batch.lines)
        """Then `expansion.py` sends it, and `framed` must not."""
        self.start = Cursor(run_key, batch.first - 1, batch.offset)
        self.end = Cursor(run_key, batch.seq, batch.end)
        self._framings: dict[Framer, tuple[bytes, Framer]] | None = None
        """Most batches have one viewer, and need none of this."""
        self._last: tuple[Framer, tuple[bytes, Framer]] | None = None
        """Viewers that are in step hold the same framer, and to hash it for each is slow."""

    @property
    def lines(self) -> list[bytes]:
        return self.batch.lines.split(b"\n")[:-1]

    def line(self, number: int) -> bytes:
        """One line, by its number in the whole stream."""
        start, end = self._starts[number - self.start.seen : number - self.start.seen + 2]
        return self.batch.lines[start : end - 1]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]

    def framed(self, framer: Framer, seen: int) -> tuple[bytes, Framer]:
        """Frame the lines that a viewer lacks, who has `seen` lines of the whole stream."""
        if seen != self.start.seen:
            return framer.frame(
                self.lines[seen - self.start.seen :], self.start._replace(seen=seen)
            )
        if self._last is None:
            self._last = framer, framer.frame(self.lines, self.start)
        if self._last[0] is framer:
            return self._last[1]
        self._framings = self._framings or dict([self._last])
        if (framing := self._framings.get(framer)) is None:
            framing = framer.frame(self.lines, self.start)
            if len(self._framings) < _SHARED_FRAMINGS:
                self._framings[framer] = framing
        self._last = framer, framing
        return framing

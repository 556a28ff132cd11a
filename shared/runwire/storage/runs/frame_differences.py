"""Stores a large frame as its difference from earlier ones.

Most stream modes repeat themselves: `values` has the whole state at each step, and `messages` the
whole reply at each token. So the writer and each reader keep a few earlier frames in numbered
slots, and a large frame is stored as this line, with tabs between its parts:

    values    @[2,[[1,0,5000],[0,0,20]]]    the 20 bytes that no slot has

The list holds the slot that the frame goes into, and the ranges that it is made of. The slot
`THREAD_VALUES` always has the thread's values from before the run, so a turn stores only what it
adds. A new owner of the run refers only to that slot and to those that it has filled itself.
"""

from collections import Counter
from typing import NamedTuple

import msgspec

from runwire.differences.difference import OWN, Difference, Range, find_difference

THREAD_VALUES = 1

_MARK = b"\t@"
_LARGE = 2048
_SLOTS = range(THREAD_VALUES + 1, THREAD_VALUES + 17)
# The writer keeps this many bytes in its slots, or this many times its newest frame.
_KEPT_BYTES, _KEPT_FRAMES = 16 << 20, 4

_decode_head = msgspec.json.Decoder(tuple[int, list[Range]]).decode


class StoredFrame(NamedTuple):
    event: bytes
    slot: int
    difference: Difference


def has_differences(lines: bytes) -> bool:
    return _MARK in lines


def parse_frame(line: bytes) -> StoredFrame | None:
    """None if the line has its frame whole."""
    event, mark, rest = line.partition(_MARK)
    if not mark:
        return None
    head, _, text = rest.partition(b"\t")
    slot, ranges = _decode_head(head)
    return StoredFrame(event, slot, Difference(ranges, text))


class FrameEncoder:
    """Makes the lines of one owner of a run, in the order in which they are stored."""

    def __init__(self, thread_values: bytes) -> None:
        self._thread_values = thread_values
        self._frames: dict[int, bytes] = {}
        """By slot, the newest last."""
        self._worth: dict[int, int] = {}
        self._evicted = 0
        """The worth of the last frame that was dropped.

        A frame is worth this plus its size. So a large one outlasts many small ones, but not all.
        """

    def line(self, event: bytes, data: bytes) -> bytes:
        if len(data) < _LARGE:
            return b"%b\t%b\n" % (event, data)
        sources = dict(reversed(self._frames.items())) | {THREAD_VALUES: self._thread_values}
        difference = find_difference(data, sources)
        self._drop_replaced(difference)
        head = msgspec.json.encode((self._keep(data), difference.ranges))
        return b"%b%b%b\t%b\n" % (event, _MARK, head, difference.text)

    def _drop_replaced(self, difference: Difference) -> None:
        """Drop each frame that the new one holds, but for as many bytes as it adds."""
        copied = Counter[int]()
        for slot, start, end in difference.ranges:
            copied[slot] += end - start
        for slot in copied.keys() - {OWN, THREAD_VALUES}:
            size = len(self._frames[slot])
            if size - copied[slot] <= min(size // 2, max(_LARGE, copied[OWN])):
                del self._frames[slot], self._worth[slot]

    def _keep(self, data: bytes) -> int:
        room = max(_KEPT_BYTES, _KEPT_FRAMES * len(data)) - len(data)
        while len(self._frames) == len(_SLOTS) or (
            len(self._frames) > _KEPT_FRAMES and sum(map(len, self._frames.values())) > room
        ):
            least = min(self._worth, key=self._worth.__getitem__)
            self._evicted = self._worth.pop(least)
            del self._frames[least]
        slot = next(slot for slot in _SLOTS if slot not in self._frames)
        self._frames[slot], self._worth[slot] = data, self._evicted + len(data)
        return slot

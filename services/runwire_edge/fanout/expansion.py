"""Sends viewers the frames that are stored as differences.

A small batch can stand for gigabytes, so it is never expanded whole. Each viewer has its slots as
ropes, which all viewers of the run share. It joins one large frame at a time, and holds that only
while it sends it, as one of the edge's large answers.
"""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial

from runwire.core.cursor import Cursor
from runwire.differences.rope import Rope
from runwire.storage.runs.frame_differences import THREAD_VALUES, parse_frame
from runwire.storage.runs.streams import EventsGone, RunStream
from runwire_edge.fanout.framer import Framer, SharedBatch
from runwire_edge.fanout.viewer import Viewer

# Smaller frames are sent together, up to this many bytes.
_GROUP_BYTES = 32 << 10
_BEFORE_ALL_LINES = -1

Slots = dict[int, Rope]
_Line = tuple[bytes, Rope | None]
"""A whole line, or its start and the rope of the rest."""


@dataclass(slots=True)
class Place:
    """How far one viewer has come."""

    cursor: Cursor
    framer: Framer
    has_all: bool
    """The viewer began at the stream's first line."""
    slots: Slots | None = None
    """None until the viewer has met a difference."""


class Expander:
    def __init__(
        self, stream: RunStream, batches_after: Callable[[Cursor], Awaitable[list[SharedBatch]]]
    ) -> None:
        self._stream = stream
        self._batches_after = batches_after
        self._ropes: weakref.WeakValueDictionary[int, Rope] = weakref.WeakValueDictionary()
        """By the number of their line."""
        self._last: tuple[Hashable, tuple[bytes, Framer]] | None = None
        """The last small group that was framed. Live viewers all ask for the same one."""

    async def send(self, viewer: Viewer, place: Place, shared: SharedBatch) -> None:
        """Send the lines of a batch that a viewer lacks. Its cursor is left to the caller."""
        if place.slots is None and place.has_all:
            place.slots = {THREAD_VALUES: self._thread_values()}
        elif place.slots is None:
            place.slots = await self._slots_before(place.cursor, shared)
        seen = place.cursor.seen
        for group in _groups(self._lines(shared, seen, shared.end.seen, place.slots)):
            start = shared.start._replace(seen=seen)
            key = (start, len(group), place.framer)
            if self._last and self._last[0] == key:
                data, place.framer = self._last[1]
                await viewer.send(data)
            else:
                build = partial(self._frame, key, group, start, place.framer)
                place.framer = await viewer.send_shared(key, build)
            seen += len(group)
            if seen < shared.end.seen:
                await asyncio.sleep(0)  # A viewer that wants none of the frames never waits.

    async def _frame(
        self, key: Hashable, group: list[_Line], start: Cursor, framer: Framer
    ) -> tuple[bytes, Framer]:
        framing = framer.frame(
            [line + bytes(rope) if rope else line for line, rope in group], start
        )
        if len(framing[0]) <= 2 * _GROUP_BYTES:
            self._last = key, framing
        return framing

    async def _slots_before(self, cursor: Cursor, current: SharedBatch) -> Slots:
        """Go through the stream up to a cursor, which lies in the batch `current`."""
        slots = {THREAD_VALUES: self._thread_values()}
        scanned = Cursor(cursor.key, 0, 0)
        while scanned.seen < current.start.seen:
            if not (batches := await self._batches_after(scanned)):
                raise EventsGone(cursor.key)
            for shared in batches:
                if shared.start.seen > scanned.seen:
                    raise EventsGone(cursor.key)
                if shared.start.seen == current.start.seen:
                    break
                await self._pass_over(shared, shared.end.seen, slots)
                scanned = shared.end
        await self._pass_over(current, cursor.seen, slots)
        return slots

    async def _pass_over(self, shared: SharedBatch, end: int, slots: Slots) -> None:
        if shared.has_differences:
            for _, rope in self._lines(shared, shared.start.seen, end, slots):
                if rope:
                    await asyncio.sleep(0)

    def _lines(self, shared: SharedBatch, start: int, end: int, slots: Slots) -> Iterator[_Line]:
        """Some of a batch's lines, by their numbers in the stream. Each updates `slots`."""
        for number in range(start, end):
            line = shared.line(number)
            if (frame := parse_frame(line)) is None:
                yield line, None
                continue
            if (rope := self._ropes.get(number)) is None:
                rope = self._ropes[number] = Rope.from_difference(
                    frame.difference, slots
                ).compacted()
            slots[frame.slot], event = rope, frame.event
            del line, frame  # They are this viewer's own copies, and can be large.
            yield event + b"\t", rope

    def _thread_values(self) -> Rope:
        if (rope := self._ropes.get(_BEFORE_ALL_LINES)) is None:
            json = self._stream.thread.values.json_before(self._stream.run.number)
            rope = self._ropes[_BEFORE_ALL_LINES] = Rope.of(json)
        return rope


def _groups(lines: Iterator[_Line]) -> Iterator[list[_Line]]:
    group: list[_Line] = []
    size = 0
    for line, rope in lines:
        group.append((line, rope))
        if (size := size + len(line) + len(rope or b"")) >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group

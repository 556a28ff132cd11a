"""SSE frames."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import msgspec

from runwire.agui import events as ev
from runwire.core.cursor import Cursor
from runwire_edge.api.agui.dialect import STANDARD, Dialect

_encode = msgspec.json.Encoder().encode


def frame_stored(lines: Sequence[bytes], start: Cursor) -> bytes:
    """Stored events, each with its cursor. `start` is the cursor before the first."""
    head = f"id: {start.key}-{start.after}-".encode()
    return b"".join(
        [b"%b%d\ndata: %b\n\n" % (head, n, line) for n, line in enumerate(lines, start.seen + 1)]
    )


def frame_catch_up(
    events: Sequence[ev.Event], dialect: Dialect, end: Cursor | None = None
) -> bytes:
    """Frame events that were built for one viewer. Only the last gets a cursor, `end`."""
    frames = [b"data: %b\n\n" % _encode(outgoing) for outgoing in dialect.translate_all(events)]
    if end and frames:
        frames[-1] = b"id: %b\n%b" % (str(end).encode(), frames[-1])
    return b"".join(frames)


def frame_translated(
    events: Sequence[ev.Event], start: Cursor, dialect: Dialect, omit: Container[int] = ()
) -> bytes:
    """Stored events in a dialect, each with its cursor. `omit` holds places in `events`."""
    return b"".join(
        frame_catch_up([event], dialect, Cursor(start.key, start.after, start.seen + n + 1))
        for n, event in enumerate(events)
        if n not in omit
    )


@dataclass(frozen=True)
class EventFramer:
    """Implements `Framer`. Most clients take events as they are stored, so those are not parsed."""

    dialect: Dialect

    def frame(self, lines: Sequence[bytes], start: Cursor) -> "tuple[bytes, EventFramer]":
        if self.dialect == STANDARD:
            return frame_stored(lines, start), self
        events = ev.decode_lines(b"\n".join(lines))
        return frame_translated(events, start, self.dialect), self

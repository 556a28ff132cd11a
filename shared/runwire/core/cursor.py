"""A cursor: a viewer's position in a run's events. It is sent as the `id` of each SSE frame."""

import re
from typing import NamedTuple

from runwire.errors import Refusal, quote

_CURSOR = re.compile(r"([0-9a-f]{1,32})-([0-9]{1,18})-([0-9]{1,18})(-s)?")


class Cursor(NamedTuple):
    key: str
    """The run's key."""
    after: int
    """A stream sequence before the next event: where to read from."""
    seen: int
    """How many of the run's events the viewer has."""
    unsynced: bool = False
    """The viewer has RUN_STARTED, but not yet the catch-up snapshots that follow it."""

    def __str__(self) -> str:
        return f"{self.key}-{self.after}-{self.seen}{'-s' if self.unsynced else ''}"


def parse_cursor(text: str) -> Cursor:
    match = _CURSOR.fullmatch(text.strip())
    if match is None:
        message = f"`Last-Event-ID` {quote(text)} is not a cursor. Send an event's `id` unchanged."
        raise Refusal(400, "invalid_cursor", message)
    return Cursor(match[1], int(match[2]), int(match[3]), bool(match[4]))

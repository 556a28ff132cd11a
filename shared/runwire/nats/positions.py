"""Noticing that NATS has lost what a process has read.

NATS can come back from a power cut or a backup without its newest messages, and then gives their
sequences to other messages. That can only happen while a process is disconnected. So a process that
keeps something it has read follows two rules:

1. It remembers its last message by the sequence and the write id: its position.
2. After each reconnect, it checks that this very message is still there, before it reads on.

`Bookmark` does both. A cache that is cheap to fill again needs only `Reconnects`.
"""

from typing import NamedTuple

from runwire.nats.connection import Connection
from runwire.nats.headers import WRITE_HEADER
from runwire.nats.journal import Journal, StoredMessage


class Reconnects:
    """Tells whether the process has connected to NATS again since this was made or reset."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._count = connection.connects

    @property
    def happened(self) -> bool:
        return self._count != self._connection.connects

    def reset(self) -> bool:
        """Start counting again, and return whether a reconnect had happened."""
        happened, self._count = self.happened, self._connection.connects
        return happened


class Position(NamedTuple):
    """A stored message. `Position()` is the start of a stream."""

    seq: int = 0
    write: str = ""

    @classmethod
    def of(cls, stored: StoredMessage) -> "Position":
        return cls(stored.seq, stored.headers.get(WRITE_HEADER, ""))


START = Position()


async def is_lost(journal: Journal, position: Position, *, expires: bool = False) -> bool:
    """Whether the stream no longer has a message, or has another one in its place.

    With `expires`, the reader expects messages to be removed. A missing one then counts as lost
    only if the stream ends before it.
    """
    if not position.seq:
        return False
    if stored := await journal.at(position.seq):
        return Position.of(stored) != position
    return not expires or await journal.last_seq() < position.seq


class Bookmark:
    """A reader's position in a journal, which must be checked after each reconnect."""

    def __init__(
        self, journal: Journal, position: Position = START, *, expires: bool = False
    ) -> None:
        """A `position` from an earlier process needs a check at once. `is_lost` has `expires`."""
        self.position = position
        self._journal = journal
        self._expires = expires
        self._checked = None if position.seq else Reconnects(journal.bus)

    @property
    def needs_check(self) -> bool:
        return self._checked is None or self._checked.happened

    async def check(self) -> bool:
        """Return whether the position is still stored."""
        checked = Reconnects(self._journal.bus)
        lost = await is_lost(self._journal, self.position, expires=self._expires)
        self._checked = checked
        return not lost

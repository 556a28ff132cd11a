"""Fencing: once a run's new owner has written to a subject, its old owner cannot.

The rules:

1. Every write carries its writer's epoch, and expects the subject's last sequence.
2. A writer whose write is refused reads the last message. If that has a higher epoch, the writer
   raises `Fenced`. So it does if NATS has lost what it wrote. Otherwise it tries again after that
   message.
3. A new owner writes an empty marker before it reads the subject.

This is enough because the marker changes the subject's last sequence. The old owner's next write
therefore fails by rule 1, and by rule 2 it never writes again. Whatever it wrote before the marker,
the new owner reads. Nothing here depends on clocks, or on the old owner being dead.
"""

import time
from collections.abc import Awaitable, Callable

from runwire.nats.headers import EPOCH_HEADER, KEY_HEADER
from runwire.nats.journal import Conflict, Journal, StoredMessage

# If a write takes this many seconds, the process may have been paused and replaced meanwhile.
_SUSPICIOUS_PAUSE = 1.0


Admit = Callable[[int], Awaitable[None]]
"""It is given the size of a write beforehand, and raises if that must not be stored."""


class Fenced(Exception):
    """The run has another owner now, or what NATS holds is not what this owner left there."""


class FencedWriter:
    def __init__(
        self,
        journal: Journal,
        key: str,
        epoch: int,
        last: int = 0,
        *,
        exclusive: bool = False,
        admit: Admit | None = None,
    ) -> None:
        """With `exclusive`, no write is expected under this key but those known to this writer."""
        self._exclusive = exclusive
        self._admit = admit
        self.last = last
        self._journal = journal
        self._key = key
        self._epoch = epoch
        self._has_written = last > 0
        self._headers = {KEY_HEADER: key, EPOCH_HEADER: str(epoch)}

    def check(self, stored: StoredMessage | None) -> None:
        """Raise if the last message comes from a later owner, or shows that all was deleted."""
        if stored is None or stored.headers[KEY_HEADER] != self._key:
            if self._has_written:
                raise Fenced(self._journal.subject)
        elif int(stored.headers[EPOCH_HEADER]) > self._epoch:
            raise Fenced(self._journal.subject)

    async def write(self, data: bytes, headers: dict[str, str]) -> None:
        began = time.monotonic()
        if self._admit:
            await self._admit(len(data))
        while not await self._append(data, headers):
            last = await self._journal.last()
            self.check(last)
            if last and last.headers[KEY_HEADER] == self._key and self._shows_loss(last):
                raise Fenced(self._journal.subject)
            self.last = last.seq if last else 0
        if time.monotonic() - began > _SUSPICIOUS_PAUSE:
            # Check now, because the caller may start its next tool as soon as this returns.
            self.check(await self._journal.last())

    async def fence(self, headers: Callable[[StoredMessage | None], dict[str, str]]) -> None:
        """Write the marker. `headers` builds its headers from the message that it will follow."""
        while True:
            last = await self._journal.last()
            self.check(last)
            self.last = last.seq if last else 0
            if await self._append(b"", headers(last)):
                return

    def _shows_loss(self, last: StoredMessage) -> bool:
        is_own = int(last.headers[EPOCH_HEADER]) == self._epoch
        return self._exclusive or is_own or last.seq < self.last

    async def _append(self, data: bytes, headers: dict[str, str]) -> bool:
        try:
            self.last = await self._journal.append(data, self.last, headers | self._headers)
        except Conflict:
            return False
        self._has_written = True
        return True

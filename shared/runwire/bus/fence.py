"""Writing under an epoch: once a later owner has written, an earlier one cannot."""

import time
from collections.abc import Callable

from runwire.bus import names
from runwire.bus.journal import Conflict, Journal, Stored

# A process that was held up this long may have been taken for dead meanwhile.
_SUSPICIOUS_PAUSE = 1.0


class Fenced(Exception):
    """The run has another owner now."""


class FencedWriter:
    def __init__(self, journal: Journal, key: str, epoch: int, last: int = 0) -> None:
        self.last = last
        self._journal = journal
        self._key = key
        self._epoch = epoch
        self._has_written = last > 0
        self._headers = {names.KEY: key, names.EPOCH: str(epoch)}

    def check(self, stored: Stored | None) -> None:
        """Raise if the last message comes from a later owner, or shows that all was deleted."""
        if stored is None or stored.headers[names.KEY] != self._key:
            if self._has_written:
                raise Fenced(self._journal.subject)
        elif int(stored.headers[names.EPOCH]) > self._epoch:
            raise Fenced(self._journal.subject)

    async def write(self, data: bytes, headers: dict[str, str]) -> None:
        began = time.monotonic()
        while not await self._append(data, headers):
            found = await self._journal.last()
            self.check(found)
            self.last = found.seq if found else 0
        if time.monotonic() - began > _SUSPICIOUS_PAUSE:
            # The caller goes on to the next tool when this returns.
            self.check(await self._journal.last())

    async def fence(self, headers: Callable[[Stored | None], dict[str, str]]) -> None:
        """Write the empty marker that stops every earlier owner. It follows the last message."""
        while True:
            found = await self._journal.last()
            self.check(found)
            self.last = found.seq if found else 0
            if await self._append(b"", headers(found)):
                return

    async def _append(self, data: bytes, headers: dict[str, str]) -> bool:
        try:
            self.last = await self._journal.append(data, self.last, headers | self._headers)
        except Conflict:
            return False
        self._has_written = True
        return True

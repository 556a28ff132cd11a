"""The frames of a run that are not stored yet."""

import functools
import itertools
import re
from collections.abc import Callable

from runwire.storage.runs.writers import LineWriter
from runwire_worker.execution.attempt.write_schedule import Ticker, WriteSchedule


class FrameBuffer:
    """Implements `FrameSink`."""

    def __init__(self, writer: LineWriter, ticker: Ticker) -> None:
        self.urgent = False
        self.writes = WriteSchedule(self, writer.write, ticker)
        self._frames: dict[int | str, tuple[str, bytes | Callable[[], bytes]]] = {}
        self._numbers = itertools.count()

    @property
    def waiting(self) -> bool:
        return bool(self._frames)

    def add(self, event: str, data: bytes, *, urgent: bool = False) -> None:
        self._frames[next(self._numbers)] = event, data
        self.urgent |= urgent
        self.writes.schedule()

    def replace(self, key: str, event: str, data: Callable[[], bytes]) -> None:
        self._frames[key] = event, data
        self.writes.schedule()

    def take(self) -> bytes:
        frames, self._frames, self.urgent = self._frames, {}, False
        return b"".join(
            b"%b\t%b\n" % (_one_line(event), data if isinstance(data, bytes) else data())
            for event, data in frames.values()
        )


@functools.lru_cache(256)
def _one_line(event: str) -> bytes:
    """Take tabs and line breaks out of an event's name, which has the names of nodes in it."""
    return re.sub(r"[\t\r\n]", " ", event).encode(errors="replace")

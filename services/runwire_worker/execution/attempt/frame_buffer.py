"""The frames of a run that are not stored yet."""

import functools
import itertools
import re
from collections.abc import Callable

from runwire.storage.runs.frame_differences import FrameEncoder
from runwire.storage.runs.writers import LineWriter
from runwire_worker.execution.attempt.write_schedule import Ticker, WriteSchedule

# Frames are held whole until they are written, so this many bytes do not wait for the tick.
_MOST_WAITING = 1 << 20


class FrameBuffer:
    """Implements `FrameSink`."""

    def __init__(self, writer: LineWriter, ticker: Ticker, thread_values: bytes) -> None:
        """`thread_values` is the JSON of the thread's values from before the run."""
        self.urgent = False
        self._encoder = FrameEncoder(thread_values)
        self._size = 0
        self.writes = WriteSchedule(self, writer.write, ticker)
        self._frames: dict[int | str, tuple[str, bytes | Callable[[], bytes]]] = {}
        self._numbers = itertools.count()

    @property
    def waiting(self) -> bool:
        return bool(self._frames)

    def add(self, event: str, data: bytes, *, urgent: bool = False) -> None:
        self._frames[next(self._numbers)] = event, data
        self._size += len(data)
        self.urgent |= urgent or self._size > _MOST_WAITING
        self.writes.schedule()

    def replace(self, key: str, event: str, data: Callable[[], bytes]) -> None:
        self._frames[key] = event, data
        self.writes.schedule()

    def take(self) -> bytes:
        frames, self._frames, self.urgent, self._size = self._frames, {}, False, 0
        return b"".join(
            self._encoder.line(_one_line(event), data if isinstance(data, bytes) else data())
            for event, data in frames.values()
        )


@functools.lru_cache(256)
def _one_line(event: str) -> bytes:
    """Take tabs and line breaks out of an event's name, which has the names of nodes in it."""
    return re.sub(r"[\t\r\n]", " ", event).encode(errors="replace")

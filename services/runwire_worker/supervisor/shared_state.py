"""Memory that a graph process shares with its supervisor.

The supervisor can read it while the process is blocked, and after it has died.
"""

import mmap
import time

_HEARTBEAT, _LEASES_UNTIL, _ON_LOOP, _FIRST_SLOT = range(4)
_CELL = 8
HEARTBEAT_EVERY = 0.25
OVERBOOKING = 8
"""Runs that wait for children lend them their slots, up to this many times `--concurrency`."""


class SharedState:
    def __init__(self, descriptor: int) -> None:
        self._cells = memoryview(mmap.mmap(descriptor, 0)).cast("d")

    @staticmethod
    def size_for(slots: int) -> int:
        return (_FIRST_SLOT + slots) * _CELL

    @property
    def heartbeat(self) -> float:
        """A number that changes while the process's event loop runs."""
        return self._cells[_HEARTBEAT]

    def beat(self) -> None:
        self._cells[_HEARTBEAT] += 1

    @property
    def leases_kept(self) -> bool:
        """Whether the supervisor runs, and is connected to NATS."""
        return time.monotonic() < self._cells[_LEASES_UNTIL]

    def promise_leases(self, seconds: float) -> None:
        self._cells[_LEASES_UNTIL] = time.monotonic() + seconds

    def enter_loop(self, slot: int) -> None:
        self._cells[_ON_LOOP] = slot + 1

    def leave_loop(self) -> None:
        self._cells[_ON_LOOP] = 0

    def set_thread_start(self, slot: int, started: float) -> None:
        """Note when a run's newest thread began, or 0 once it has none."""
        self._cells[_FIRST_SLOT + slot] = started

    def executing_since(self, slot: int) -> float | None:
        """When a run began what it executes now. None if it only waits."""
        if self._cells[_ON_LOOP] == slot + 1:
            return time.monotonic()
        return self._cells[_FIRST_SLOT + slot] or None

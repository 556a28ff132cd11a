"""Keeps the frames of a probe from clients, unless the graph gets on with its work in it.

Before an answer is sent, a graph may be continued with none, to learn what it asks now. If it only
asks again, a client must not see that: it would get the start of each waiting task twice.
"""

from collections.abc import Callable
from typing import Any

from runwire_worker.graphs.interface import FrameSink


def shows_progress(part: Any) -> bool:
    """Whether a part of LangGraph's stream comes from work, and not from asking again."""
    if part["type"] == "tasks":
        return "result" in part["data"] and not part["data"]["interrupts"]
    return part["type"] in ("messages", "custom", "tools")


class HeldFrames:
    """Implements `FrameSink`."""

    def __init__(self, frames: FrameSink) -> None:
        self._frames = frames
        self._held: list[tuple[str, bytes]] | None = None

    def begin(self, *, holds: bool) -> None:
        """Start an invocation, and drop what is still held of the one before."""
        self._held = [] if holds else None

    def release(self) -> None:
        held, self._held = self._held, None
        for event, data in held or ():
            self._frames.add(event, data)

    def add(self, event: str, data: bytes, *, urgent: bool = False) -> None:
        if self._held is not None and not urgent:
            return self._held.append((event, data))
        self.release()
        return self._frames.add(event, data, urgent=urgent)

    def replace(self, key: str, event: str, data: Callable[[], bytes]) -> None:
        self.release()
        self._frames.replace(key, event, data)

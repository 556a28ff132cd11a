"""The frames of a run of the LangGraph API that are not stored yet."""

import functools
import itertools
import re
import time
from collections.abc import Callable

from runwire.core.graph_request import PROTOCOL_MODE
from runwire.core.run import Run
from runwire_worker.graphs.json_values import encode_json


class FrameBuffer:
    """Implements `FrameSink`."""

    def __init__(self) -> None:
        self.urgent = False
        self.added: Callable[[], None] = lambda: None
        self._frames: dict[int | str, tuple[str, bytes | Callable[[], bytes]]] = {}
        self._numbers = itertools.count()

    @property
    def waiting(self) -> bool:
        return bool(self._frames)

    def add(self, event: str, data: bytes, *, urgent: bool = False) -> None:
        self._frames[next(self._numbers)] = event, data
        self.urgent |= urgent
        self.added()

    def replace(self, key: str, event: str, data: Callable[[], bytes]) -> None:
        self._frames[key] = event, data
        self.added()

    def take(self) -> bytes:
        frames, self._frames, self.urgent = self._frames, {}, False
        return b"".join(
            b"%b\t%b\n" % (_one_line(event), data if isinstance(data, bytes) else data())
            for event, data in frames.values()
        )

    def announce_takeover(self, run: Run) -> None:
        """Tell each kind of client that what was in progress begins again."""
        modes = run.graph.stream_mode if run.graph else []
        if PROTOCOL_MODE in modes:
            params = {"namespace": [], "timestamp": int(time.time() * 1000)}
            self.add("lifecycle", encode_json(params | {"data": {"event": "running"}}))
            return
        self.add("metadata", encode_json({"run_id": run.id, "attempt": len(run.starts)}))
        if "events" in modes:
            ended = {"event": "on_chat_model_end", "name": "takeover", "run_id": run.id, "data": {}}
            self.add("events", encode_json(ended | {"metadata": {"run_id": run.id}}))


@functools.lru_cache(256)
def _one_line(event: str) -> bytes:
    """An event's name has the names of nodes in it, which can be any text."""
    return re.sub(r"[\t\r\n]", " ", event).encode(errors="replace")

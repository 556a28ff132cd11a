"""Log lines, for a terminal or as JSON. Inside a run, each names the run, its user and trace."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from runwire.errors import quote
from runwire.sanitize import json_line, sanitize
from runwire.settings import LogSettings

if TYPE_CHECKING:
    from runwire.core.run import Run
    from runwire.core.thread import Thread

_about: ContextVar[dict[str, str] | None] = ContextVar("runwire.logs", default=None)


@contextmanager
def about(thread: "Thread", run: "Run") -> Iterator[None]:
    ids = {"agent": thread.agent, "thread_id": thread.id, "run_id": run.id}
    token = _about.set(ids | {"trace_id": run.trace_id} | ({"user": run.user} if run.user else {}))
    try:
        yield
    finally:
        _about.reset(token)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        if ids := _about.get():
            user = f" user {quote(ids['user'])}" if "user" in ids else ""
            line += f" [run {quote(ids['run_id'])}{user} trace {ids['trace_id']}]"
        return line

    def format(self, record: logging.LogRecord) -> str:
        """Further lines are indented, so that nobody's text can pass for an entry."""
        return sanitize(super().format(record)).replace("\n", "\n  ")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **(_about.get() or {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json_line({k: v.encode(errors="replace").decode() for k, v in entry.items()})


def set_up_logs(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    text = _Text("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_Json() if settings.log_format == "json" else text)
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("runwire").setLevel(settings.log_level.upper())

"""Where a thread's diagnostics are. Nothing republishes them, and they go with their thread."""

import time

from runwire.core.run import Run
from runwire.nats.journal import Journal
from runwire.storage.bus import Bus

FAILURES, PROMPTS = "failures", "prompts"


def diagnostics_journal(
    bus: Bus, agent: str, thread_id: str, incarnation: str, kind: str
) -> Journal:
    subject = bus.subjects.of("diagnostics", agent, thread_id, incarnation, kind)
    return Journal(bus, "diagnostics", subject)


def has_expired(bus: Bus, run: Run) -> bool:
    """The stream keeps its messages a little longer than they are shown."""
    return run.ended is not None and time.time() > run.ended.at + bus.retention

"""Where a thread's checkpoints are stored."""

from runwire.core.thread import Thread
from runwire.nats.journal import Journal
from runwire.storage.bus import Bus


def checkpoint_journal(bus: Bus, thread: Thread) -> Journal:
    return bus.journal("checkpoints", thread.agent, thread.id, thread.checkpoint_key)

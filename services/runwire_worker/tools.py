"""For tools that run under Runwire."""

import hashlib

from langgraph.config import get_config

from runwire_worker.graphs.langgraph.internals import namespace_of


def idempotency_key() -> str:
    """A key for the current tool call. It is the same each time that this call runs.

    A tool that was running when its worker died runs again, and so does one that called
    `interrupt()`. Give this key to the service that the tool acts on, so that it acts once.
    """
    # LangGraph derives a task's namespace from the checkpoint that started it.
    config = get_config()
    place = config["configurable"]["thread_id"] + "\0" + "|".join(namespace_of(config))
    return hashlib.sha256(place.encode()).hexdigest()[:32]

"""The first record of a thread that no ordinary run creates: an empty thread, or a copy."""

import secrets
import time
from collections.abc import Callable

from runwire.agui.view import View
from runwire.core.ending import imported
from runwire.core.records import Accepted, CheckpointPosition, Identity, Imported
from runwire.core.requests import Turn
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.telemetry.spans import new_trace
from runwire_edge.threads.thread_access import NewThread, ThreadAccess


def new_first_run(run_id: str, request: Turn, identity: Identity | None) -> Accepted:
    """A run that only stands for the creation of its thread. No worker ever claims it."""
    now = time.time()
    return Accepted(
        run=run_id,
        at=now,
        key=secrets.token_hex(6),
        request=request,
        start_by=now,
        trace=new_trace(),
        identity=identity,
    )


def empty_thread(thread: Thread, first: Accepted) -> Imported:
    """The record that creates a thread with no history."""
    return imported(thread.agent, thread.id, first, View(state={}), [], CheckpointPosition())


async def create_once(
    access: ThreadAccess, build: Callable[[Thread], Imported], new_thread: NewThread
) -> bool:
    """Create a thread. Return False if it exists, whoever owns it."""
    try:
        return bool(await access.append(lambda t: None if t.runs else build(t), new_thread))
    except Refusal as refusal:
        if refusal.status not in (404, 409):
            raise
        return False

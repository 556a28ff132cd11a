"""What people add to a thread and its runs: a title, metadata and feedback."""

import time
from typing import Any

import msgspec

from runwire.core.records import Patched, Rated
from runwire.core.thread import Run, Thread
from runwire.errors import Refusal
from runwire.storage.feedback import publish_feedback
from runwire_edge.runs.admission import check_values
from runwire_edge.runs.thread_access import ThreadAccess

_METADATA_BYTES = 64 << 10


async def patch_thread(access: ThreadAccess, title: str | None, metadata: dict[str, Any]) -> Thread:
    check_values("metadata", metadata, access.edge.settings.max_depth)

    def record(_: Thread) -> Patched | None:
        thread = access.existing_thread()
        merged = thread.metadata | metadata
        if len(msgspec.json.encode(merged)) > _METADATA_BYTES:
            message = f"A thread's `metadata` can take at most {_METADATA_BYTES} bytes."
            raise Refusal(413, "too_large", message)
        if access.caller.filter and not access.caller.filter.matches(merged):
            raise Refusal(403, "forbidden", "With that `metadata` the thread would not be yours.")
        if title is None and merged == thread.metadata:
            return None
        return Patched(at=time.time(), title=title, metadata=metadata)

    await access.refresh()
    async with access.edge.nats.guard():
        await access.watch.log.append(record)
    return access.existing_thread()


async def rate_run(
    access: ThreadAccess, run_id: str, score: float | None, comment: str | None
) -> Run:
    rated = Rated(run=run_id, at=time.time(), score=score, comment=comment)

    def record(_: Thread) -> Rated:
        if access.run(run_id).ended is None:
            raise Refusal(409, "run_not_ended", "Give feedback once the run has ended.")
        return rated

    await access.refresh()
    async with access.edge.nats.guard():
        await access.watch.log.append(record)
        await publish_feedback(access.edge.bus, access.thread, access.run(run_id), rated)
    return access.run(run_id)

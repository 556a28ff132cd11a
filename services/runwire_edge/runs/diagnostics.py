"""What only admins may learn about a run."""

from collections.abc import AsyncIterator

from runwire.core.failure import Failure
from runwire.core.run import Run
from runwire.errors import Refusal
from runwire.storage.diagnostics.failures import read_failure
from runwire.storage.diagnostics.journals import has_expired
from runwire.storage.diagnostics.prompts import PromptLog
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.threads.thread_access import ThreadAccess


async def failure_of(admin: Grant, access: ThreadAccess, run: Run) -> Failure | None:
    admin.require(Permission.OPERATE)
    async with access.resources.nats.guard():
        return await read_failure(access.resources.bus, access.thread, run)


def prompts_of(admin: Grant, access: ThreadAccess, run: Run) -> AsyncIterator[tuple[float, bytes]]:
    """When each of a run's model calls began, and what it was sent, as JSON."""
    admin.require(Permission.OPERATE)
    bus, thread = access.resources.bus, access.thread
    if run.starts and not run.has_prompts:
        message = "The run's worker did not have --record-prompts."
        raise Refusal(404, "prompts_not_recorded", message)
    if has_expired(bus, run):
        raise Refusal(410, "prompts_expired", "The run is older than --retention.")
    return PromptLog(bus, thread).prompts_of(thread, run, access.resources.nats.guard)

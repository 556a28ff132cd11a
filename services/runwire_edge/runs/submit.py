"""Submitting an AG-UI run."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runwire.agui.input import RunInput
from runwire.core.records import RunConfig, RunRequest
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.project.user import assistant_id_of
from runwire_edge.access.project_auth import as_uuid
from runwire_edge.runs.accept import IfBusy, NewRun, accept, config_after_handlers, describe_run
from runwire_edge.runs.admission import CheckedState, admit
from runwire_edge.runs.thread_access import ThreadAccess

_LARGE_INPUT = 128 << 10


@dataclass(frozen=True)
class Submission:
    given: RunInput
    size: int
    """The bytes of the request's body."""
    if_busy: IfBusy
    legacy_interrupts: bool
    """The client answers interrupts through `forwardedProps`."""
    config: RunConfig | None
    headers: dict[str, str]
    """The request headers that the project wants its graphs to see."""
    details: dict[str, Any] = field(default_factory=dict)
    """The run as the project's auth handlers see it, and as they have changed it."""
    checked: CheckedState = field(default_factory=CheckedState)

    def describe(self, agent: str) -> dict[str, Any]:
        """Fill in `details`."""
        # Any message can be new, and so can any key of the state.
        messages = [{"role": m.role, "content": m.text} for m in self.given.messages]
        state = self.given.state if isinstance(self.given.state, dict) else {}
        described = describe_run(
            self.config or RunConfig(),
            state | {"messages": messages},
            assistant_id=as_uuid(assistant_id_of(agent)),
            run_id=as_uuid(self.given.run_id),
            multitask_strategy=self.if_busy,
            if_not_exists="create",
            after_seconds=0,
        )
        self.details.update(described)
        return self.details


class Submitted(NamedTuple):
    run: Run
    is_new: bool
    """False if the thread already had a run with this id, so that a request is safe to repeat."""


async def submit(access: ThreadAccess, submission: Submission) -> Submitted:
    given, details = submission.given, submission.details
    # With several messages the thread probably exists. A new one costs no read: the first write
    # finds out.
    if submission.size > _LARGE_INPUT or (given.messages[1:] and not access.watch.log.thread.runs):
        await access.refresh()
    if submission.size > _LARGE_INPUT:
        await submission.checked.check_ahead(access.agent, access.thread, given)
    config = config_after_handlers(submission.config, details["kwargs"])

    def request(thread: Thread) -> RunRequest:
        legacy, depth = submission.legacy_interrupts, access.edge.settings.max_depth
        return admit(access.agent, thread, given, config, legacy, depth, submission.checked)

    new = NewRun(
        given.run_id,
        submission.size,
        submission.if_busy,
        submission.headers,
        details["metadata"],
        request,
    )
    is_new = await accept(access, new)
    return Submitted(access.run(given.run_id), is_new)

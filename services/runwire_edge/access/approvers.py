"""What an approver may see of another user's thread: all of it, but only while it waits for one."""

from collections.abc import Collection
from dataclasses import dataclass, field

from runwire.core.planning.approvals import for_approvers
from runwire.core.thread import Thread


@dataclass(frozen=True)
class ApproversView:
    """For one request. The stream of an answer lasts to the end of that answer's run."""

    user: str
    tools: Collection[str]
    _followed: set[str] = field(default_factory=set)

    def may_read(self, thread: Thread) -> bool:
        if thread.pending:
            if is_own := thread.pending[0].accepted.approver == self.user:
                self._followed.add(thread.pending[0].key)
            return is_own
        return self._waits(thread) or any(run.key in self._followed for run in thread.runs[-1:])

    def may_answer(self, thread: Thread) -> bool:
        """`runs/answering.py` lets nothing but an answer through."""
        if self._waits(thread):
            self._followed.add(thread.incarnation)
        return bool(thread.runs) and thread.incarnation in self._followed

    def _waits(self, thread: Thread) -> bool:
        return bool(for_approvers(thread.state.interrupts, self.tools))

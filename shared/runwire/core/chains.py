"""A chain: a run, and the runs that go on with it for as long as it waits for answers.

A2A calls this a task, and in MCP it is one call of a tool. Nothing of it is stored, so the answers
can come by any API. A message that is sent while its thread waits begins a chain too. That chain
then shares its later runs with the one that asked.
"""

from dataclasses import dataclass

from runwire.agui.messages import Interrupt, Message
from runwire.core.requests import GraphInput, Request, Turn
from runwire.core.run import Run, RunStatus
from runwire.core.thread import Thread


def begins_chain(request: Request) -> bool:
    """Whether a request brings new work, and not an answer or an update."""
    if isinstance(request, Turn):
        return not request.resume
    return isinstance(request, GraphInput) and request.input is not None


@dataclass(frozen=True)
class Chain:
    """A chain as it was at one moment."""

    thread: Thread
    runs: list[Run]
    settled: Run | None
    """The last of them that decided its outcome. None until the first has ended."""
    open_run: Run | None
    """The last of them, if it has not ended."""

    @classmethod
    def starting_with(cls, thread: Thread, first: Run) -> "Chain":
        runs, settled = [first], first if first.ended else None
        waits = first.status == "interrupted"
        while waits and runs[-1].ended and runs[-1] is not thread.runs[-1]:
            runs.append(run := thread.runs[runs[-1].number + 1])
            if run.ended and run.ended.change:
                settled, waits = run, bool(run.after.interrupts)
        return cls(thread, runs, settled, None if runs[-1].ended else runs[-1])

    @property
    def status(self) -> RunStatus:
        if self.settled is None:
            return "running" if self.runs[0].claim else "queued"
        if self.open_run:
            return "running"
        if self.settled is not self.runs[0] and self.settled.after.interrupts:
            return "interrupted"  # Also if the answer has failed, since it can be given again.
        return self.settled.status

    @property
    def interrupts(self) -> list[Interrupt]:
        waits = self.status == "interrupted"
        return self.settled.after.interrupts if self.settled and waits else []

    @property
    def updated(self) -> float:
        ended = self.settled and self.settled.ended
        return ended.at if ended else self.runs[0].accepted.at

    @property
    def messages(self) -> list[Message]:
        """Those that its ended runs have added, or else those that its first run brings."""
        if self.settled is None:
            return self.runs[0].request.messages
        added: dict[str, Message] = {}
        for run in self.runs:
            if change := run.ended and run.ended.change:
                own = (m for m in change.messages if self.thread.added_by[m.id] in self.runs)
                added |= {message.id: message for message in own}
                for message_id in change.removed:
                    added.pop(message_id, None)
        return list(added.values())


def last_chain(thread: Thread) -> Chain:
    """The newest chain of a thread that has a run."""
    first = next((r for r in reversed(thread.runs) if begins_chain(r.request)), thread.runs[0])
    return Chain.starting_with(thread, first)

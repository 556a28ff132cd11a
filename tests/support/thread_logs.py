"""Threads built from records, with no server."""

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.closing import waiting_outcome
from runwire.agui.messages import Interrupt, Message
from runwire.core.ending import cancelled, end_started, end_unstarted
from runwire.core.planning.planner import plan_run
from runwire.core.records import (
    AbortAsked,
    Accepted,
    CheckpointPosition,
    Claimed,
    Identity,
    Released,
)
from runwire.core.requests import Turn
from runwire.core.thread import Thread

TRACE = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
QUEUE_TIMEOUT, RUN_TIMEOUT = 50, 100


class Log:
    """Each method appends a record at time 0, unless it is given another."""

    def __init__(self):
        self.thread, self.seq = Thread("agent", "thread"), 0

    def add(self, record):
        self.seq += 1
        self.thread.apply(self.seq, record)
        return self

    def accept(self, run="a", at=0, supersedes=None, request=None, user=None, **turn):
        fields = {"run": run, "at": at, "key": f"key-{run}", "start_by": at + QUEUE_TIMEOUT}
        fields["identity"] = user and Identity(sub=user)
        return self.add(
            Accepted(**fields, request=request or Turn(**turn), trace=TRACE, supersedes=supersedes)
        )

    def claim(self, run="a", at=0, lease=1):
        return self.add(
            Claimed(run=run, at=at, worker_id="w", lease=lease, end_by=at + RUN_TIMEOUT)
        )

    def release(self, run="a"):
        return self.add(Released(run=run, at=0))

    def abort(self, run="a", at=1):
        return self.add(AbortAsked(run=run, at=at))

    def end(self, run="a", at=0):
        found = self.thread.by_id[run]
        ended = end_unstarted(self.thread, found, cancelled(self.thread, found))
        return self.add(replace(ended, at=at))

    def close(self, run="a"):
        self.thread.mark_closed(self.thread.by_id[run])
        return self

    def play(self, run, *events, interrupts=(), **request):
        """Accept a run, and end it after its opening and these events."""
        self.accept(run, **request).claim(run, lease=self.seq)
        thread, found = self.thread, self.thread.by_id[run]
        view = thread.view_before(found).apply_all([*plan_run(thread, found).opening, *events])
        outcome = waiting_outcome(view, list(interrupts))
        finished = ev.RunFinished(thread_id=thread.id, run_id=run, outcome=outcome)
        position = CheckpointPosition(seq=self.seq, checkpoint_id=f"after-{run}")
        self.add(end_started(thread, found, view, finished, stored=0, position=position))
        return self.close(run)


def user(id, content="hi"):
    return Message(id=id, role="user", content=content)


def reply(id, text="hello"):
    return (
        ev.TextMessageStart(message_id=id, role="assistant"),
        ev.TextMessageContent(message_id=id, delta=text),
        ev.TextMessageEnd(message_id=id),
    )


def question(id):
    origin = {"kind": "question", "source": id}
    return Interrupt(id=id, reason="input_required", metadata={"runwire": origin})

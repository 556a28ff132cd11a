"""A thread and its runs, built by applying the records of its log in order.

`storage/threads/log.py` has the rules of the log, and `lifecycle.py` the phases of a run.
"""

import dataclasses
from typing import Any

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui import patch
from runwire.agui.messages import Content, Interrupt, Message
from runwire.agui.view import View
from runwire.core.expiry import Expiry
from runwire.core.lineage import Lineage
from runwire.core.records import (
    AbortAsked,
    Accepted,
    CallPaused,
    CallStarted,
    CheckpointPosition,
    ChildrenStopped,
    ChildStarted,
    Claimed,
    Deleted,
    Ended,
    Imported,
    Note,
    Patched,
    Pruned,
    Rated,
    Record,
    Released,
    Rewritten,
    Scheduled,
    ThreadChange,
    ThreadOrigin,
    WebhookSet,
)
from runwire.core.run import Run, RunStatus, ThreadState, status_of
from runwire.core.run_settings import RunSettings, settings_for
from runwire.core.run_summary import RunSummary
from runwire.core.text_edits import with_edits, without_edits
from runwire.core.title import title_from
from runwire.core.values import ValuesHistory

NO_AGENT = "."
"""Stands for the agent of a thread that has had no run yet. No agent can have this name."""
CREATED = "created"
"""The id of the run that only creates a thread."""


class Thread:
    def __init__(self, agent: str, thread_id: str) -> None:
        self.agent = agent
        self.id = thread_id
        self.tombstone: Deleted | None = None
        """The tombstone of the deleted thread that had this id before."""
        self.deleted = False
        self.damaged = False
        """Some of its records are missing from NATS."""
        self.imported: str | None = None
        """The checkpoint that it was imported at."""
        self.copied_from: str | None = None
        self.copied_users: list[str] = []
        self.earlier_runs: list[RunSummary] = []
        """Of the runs that it does not have, as after a copy or a pruning."""
        self.expiry: Expiry | None = None
        self.pruned: Pruned | None = None
        """The last pruning that removed any checkpoints."""
        self.pruned_runs = 0
        """The runs below this number began at checkpoints that are gone."""
        self.dropped_runs = 0
        self.last_record_at = 0.0
        """A pruning does not count, since it brings nothing new."""
        self.title = ""
        self.is_renamed = False
        self.updated = 0.0
        self.metadata: dict[str, Any] = {}
        self.status: RunStatus = "success"
        """The status of the thread as a whole."""
        self.runs: list[Run] = []
        self.by_id: dict[str, Run] = {}
        self.values = ValuesHistory(self.runs)
        self.pending: list[Run] = []
        """The runs that have not ended. Only the first can be running."""
        self.scheduled: dict[str, Scheduled] = {}
        """The runs for later, by id."""
        self.unclosed: list[Run] = []
        """Ended runs whose terminal event is not known to be stored."""
        self.spent_leases: set[int] = set()
        """Deliveries that their holder is about to acknowledge. No new claim may use them."""
        self.call_starts: list[CallStarted] = []
        self.webhooks: dict[str, dict[str, WebhookSet]] = {}
        """By the first run of their chain, and then by their own ids."""
        self.messages: list[Message] = []
        self.state = ThreadState()
        self.last_status: RunStatus = "success"
        """How the last run ended, of those that were meant to run the graph."""
        self.added_by: dict[str, Run] = {}
        """For each id that the thread ever held, the run that brought it."""
        self.written_by: dict[str, Run] = {}
        """For each id, the last run that showed it."""
        self.user_contents: dict[str, list[Content | None]] = {}

    @property
    def incarnation(self) -> str:
        """A random key that tells this thread from a deleted or later one with the same id."""
        return self.runs[0].key

    @property
    def checkpoint_key(self) -> str:
        """The last token of the subject of its checkpoints."""
        return self.pruned.key if self.pruned else self.incarnation

    @property
    def user(self) -> str | None:
        """The user who started the thread."""
        return self.origin.user if self.runs else None

    @property
    def holders(self) -> set[str]:
        """The users whose data it holds: its own, and those of the threads that it came from."""
        lineage = self.runs[0].accepted.lineage
        return {*filter(None, [self.user]), *self.copied_users, *(lineage.users if lineage else ())}

    @property
    def origin(self) -> ThreadOrigin:
        first = self.runs[0]
        return first.accepted.origin or ThreadOrigin(at=first.accepted.at, user=first.user)

    @property
    def settings(self) -> RunSettings:
        """The settings of the thread's newest run."""
        return self.runs[-1].settings if self.runs else RunSettings()

    @property
    def last_started(self) -> Run:
        """The newest run that a worker has begun, or else the first."""
        return next((run for run in reversed(self.runs) if run.starts), self.runs[0])

    @property
    def version(self) -> str | None:
        """The version of the agent that last wrote a checkpoint, or that is writing them now."""
        return (self.pending[0].version if self.pending else None) or self.state.version

    @property
    def exists(self) -> bool:
        """Whether its id is taken. A damaged thread exists, although its runs cannot be read."""
        return bool(self.runs or self.damaged)

    def tombstone_at(self, now: float) -> Deleted:
        """Build the tombstone. It repeats the last one's names, in case that purge is pending."""
        last = self.tombstone or Deleted(at=now)
        return Deleted(
            at=now,
            incarnations=[*last.incarnations[-15:], *(run.key for run in self.runs[:1])],
            earlier_keys=self.runs[0].accepted.earlier_keys if self.runs else [],
            checkpoints=[*last.checkpoints[-15:], *filter(None, [self.imported])],
        )

    @property
    def is_steered(self) -> bool:
        """Whether a queued run wants the one in progress to end before its next model call."""
        return any(run.accepted.steers and not run.abort_at for run in self.pending[1:])

    def lineage_after(self, run: Run) -> Lineage:
        """The lineage of the runs that a run of this thread starts."""
        root = Lineage(agent=self.agent, thread_id=self.id, run_id=run.id, ancestors=[])
        return (run.accepted.lineage or root).through((self.incarnation, run.key), self.holders)

    def root_of(self, lineage: Lineage) -> Run | None:
        """The run of this thread that counts the descendants. None if another thread had that.

        Once a pruning has dropped the root run, the record that stands for it counts them.
        """
        if self.runs and lineage.ancestors[0][0] in (
            self.incarnation,
            *self.runs[0].accepted.earlier_keys,
        ):
            return self.by_id.get(lineage.run_id, self.runs[0])
        return None

    def asked_at(self, interrupt: Interrupt) -> float:
        """When an open interrupt was first shown."""
        ended = (run for run in reversed(self.runs) if run.ended)
        run = next(run for run in ended if interrupt not in run.before.interrupts)
        assert run.ended is not None
        return run.ended.at

    def knows(self, message_id: str) -> bool:
        return message_id in self.added_by

    def is_open_at(self, run: Run, epoch: int) -> bool:
        """Whether a run of this thread has not ended, and has no claim later than `epoch`."""
        return self.by_id.get(run.id) is run and run.ended is None and run.epoch == epoch

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Rewritten):
            self._rebuild(seq, record)
            return
        if not isinstance(record, Pruned):
            self.last_record_at = record.at
        if not isinstance(record, Deleted | Note):
            self.updated = record.at
            self.status = self.status_after(
                record.ended if isinstance(record, Imported) else record
            )
        match record:
            case Patched():
                self._rename(record.title)
                self.metadata = self.metadata | record.metadata
                self.expiry = record.expiry or self.expiry
                if record.unlisted_run:
                    self.by_id[record.unlisted_run].unlisted = True
            case Scheduled():
                self._supersede(record.accepted)
                self.scheduled[record.run] = record
            case Rated():
                self.by_id[record.run].feedback = record
            case WebhookSet(url=None):
                self.webhooks.get(record.run, {}).pop(record.id, None)
            case WebhookSet():
                self.webhooks.setdefault(record.run, {})[record.id] = record
            case CallStarted():
                self.call_starts.append(record)
            case CallPaused():
                self.call_starts = without_last_start(self.call_starts, record.call)
            case ChildStarted():
                self.by_id[record.run].descendants |= {record.child}
            case ChildrenStopped():
                self.by_id[record.run].stops_children = True
            case Accepted():
                self._accept(record)
            case Claimed():
                self._claim(self.by_id[record.run], seq, record)
            case Released():
                self.by_id[record.run].released = True
                self.by_id[record.run].wait = record.wait
                self._spend_lease(self.by_id[record.run])
            case AbortAsked():
                self.by_id[record.run].abort_at = record.at
                self.by_id[record.run].abort_reason = record.reason
                self.by_id[record.run].discard |= record.discard
            case Ended():
                self._end(self.by_id[record.run], record)
            case Imported():
                self._import(record)
            case Pruned():
                self._prune(record)

    def status_after(
        self,
        record: Accepted | Claimed | Released | AbortAsked | Ended | Patched | Note | Scheduled,
    ) -> RunStatus:
        """The status of the thread as a whole, once a record is applied."""
        if isinstance(record, Patched | Note | Scheduled):
            return self.status
        if not isinstance(record, Ended):
            running = isinstance(record, Claimed) or (self.pending and self.pending[0].claim)
            return "running" if running else "queued"
        if others := [run for run in self.pending if run.id != record.run]:
            return others[0].status
        if (record.change or self.state).interrupts:
            return "interrupted"
        return self._settled_status(record)

    def _settled_status(self, record: Ended) -> RunStatus:
        """A run that only brought a client up to date leaves the status as it was."""
        terminal = record.closing[-1]
        assert isinstance(terminal, ev.Terminal)
        status, change = status_of(terminal), record.change
        if status != "success" or change is None:
            return status
        keeps_status = self._is_at(change.position) and self.last_status != "interrupted"
        return self.last_status if keeps_status else status  # It may have dropped the questions.

    def _is_at(self, position: CheckpointPosition) -> bool:
        own = self.state.position
        return (own.seq, own.checkpoint_id) == (position.seq, position.checkpoint_id)

    def mark_closed(self, run: Run) -> None:
        """Note that the terminal event of a run is stored."""
        if run in self.unclosed:
            self.unclosed.remove(run)

    def view_before(self, run: Run) -> View:
        """The thread as a run found it. All earlier runs must have ended."""
        messages, state = self.messages, self.state
        for later in reversed(self.runs[run.number :]):
            if later.ended and later.ended.change:
                messages = messages[: later.ended.change.start] + later.replaced
                state = later.before
        return View(messages, state.values)

    def change_to(
        self, view: View, interrupts: list[Interrupt], position: CheckpointPosition
    ) -> ThreadChange:
        """The change that makes the history equal to a view."""
        old, new = self.messages, view.messages
        start, shared = 0, min(len(old), len(new))
        while start < shared and (old[start] is new[start] or old[start] == new[start]):
            start += 1
        gone = view.withdrawn | {message.id for message in old[start:]}
        return ThreadChange(
            start=start,
            messages=new[start:],
            removed=sorted(message_id for message_id in gone if not view.get(message_id)),
            state=with_edits(self.state.values, patch.diff(self.state.values, view.state)),
            touched=sorted(view.patched),
            interrupts=interrupts,
            position=position,
        )

    def _rename(self, title: str | None) -> None:
        if title is not None:
            self.title, self.is_renamed = title, True

    def _supersede(self, record: Accepted) -> None:
        if record.supersedes:
            self.scheduled = {}
            for earlier in self.pending:
                earlier.abort_at = earlier.abort_at or record.at
                earlier.discard |= record.supersedes == "rollback"

    def _accept(self, record: Accepted) -> None:
        if not self.runs:
            self.title, self.metadata = title_from(record.request.messages), record.thread_metadata
        self.expiry = self.expiry or record.expiry
        if self.scheduled.pop(record.run, None) is None:
            self._supersede(record)
        if record.options.assistant_id:
            self.metadata = self.metadata | {"assistant_id": record.options.assistant_id}
        run = Run(record, len(self.runs), settings_for(record.request, self.settings))
        run.asked = self.state.interrupts
        self.runs.append(run)
        self.pending.append(run)
        self.by_id[run.id] = run

    def _import(self, record: Imported) -> None:
        self._accept(record.accepted)
        self.state = ThreadState(version=record.version)
        self._end(run := self.runs[0], record.ended)
        run.is_import = True
        if self.agent == NO_AGENT:
            self.mark_closed(run)  # Nobody can watch it.
        self._rename(record.title)
        self.copied_from, self.call_starts = record.copied_from, [*record.call_starts]
        self.copied_users, self.earlier_runs = record.copied_users, record.earlier_runs
        self.expiry = record.accepted.expiry  # No graph has run.
        self.imported = None if record.copied_from else self.state.position.checkpoint_id
        # No checkpoint is known for the imported messages. So an edit of one starts from an empty
        # graph, which is given the whole state.
        state = self.state.values
        run.before = ThreadState(state, position=CheckpointPosition(missing_keys=list(state)))

    def _rebuild(self, seq: int, record: Rewritten) -> None:
        for inner in record.records:
            self.apply(seq, inner)
        self.dropped_runs, self.unclosed = record.dropped_runs, []
        self.spent_leases.clear()
        for run in self.runs:
            run.is_rewritten = True
        if not self.state.position.seq and not self.copied_from:
            # A graph's own checkpointer may know the thread under another incarnation.
            self.imported = self.state.position.checkpoint_id

    def _prune(self, record: Pruned) -> None:
        self.expiry = self.expiry and self.expiry.after_pruning()
        if record.key:
            self.pruned = record
            self.pruned_runs = self.pending[0].number if self.pending else len(self.runs)
            position = replace(self.state.position, seq=record.seq)
            self.state = dataclasses.replace(self.state, position=position)

    def _claim(self, run: Run, seq: int, record: Claimed) -> None:
        if record.lease is not None:
            # A worker claims a run only after it has stored the terminal events of all ended runs.
            self.unclosed = []
            run.starts.append(record.at)
            if run.version != record.version:
                run.earlier_version = run.version
            run.version = record.version
            run.has_prompts |= record.records_prompts
            run.counted_attempts += not (run.released or record.spared)
            run.losses += run.claim is not None and not run.released
        else:
            run.endings += 1
        run.wait = run.wait if run.released else None
        run.claim, run.epoch, run.released = record, seq, False
        run.first_epoch = run.first_epoch or seq
        run.end_by = run.end_by or record.end_by

    def _spend_lease(self, run: Run) -> None:
        # A lease above its claim comes from a part of the log that NATS has lost.
        if run.claim and run.claim.lease is not None and run.claim.lease < run.epoch:
            self.spent_leases.add(run.claim.lease)

    def _end(self, run: Run, record: Ended) -> None:
        run.ended, run.before = record, self.state
        self.last_status = self._settled_status(record)
        self._spend_lease(run)
        self.pending.remove(run)
        self.unclosed.append(run)
        if change := record.change:
            self._splice(run, change)
            self.expiry = self.expiry and self.expiry.after_run(record.at)
            last = next((m.id for m in reversed(self.messages) if m.for_model), None)
            state = patch.apply(self.state.values, without_edits(self.state.values, change.state))
            kept = self.state.values_run if self._is_at(change.position) else None
            values_run = run.number if record.values else kept
            has_written = change.position.last_write != self.state.position.last_write
            writer = record.version or run.version
            version = (has_written and not run.discard and writer) or self.state.version
            self.state = ThreadState(
                state, change.interrupts, change.position, last, values_run, version
            )
        run.after = self.state

    def _splice(self, run: Run, change: ThreadChange) -> None:
        run.replaced = self.messages[change.start :]
        self.messages = self.messages[: change.start] + change.messages
        if change.start == 0 and not self.is_renamed:
            self.title = title_from(change.messages) or self.title
        unchanged = {message.id: message for message in run.replaced}
        for message in change.messages:
            if unchanged.get(message.id) != message:
                self.added_by.setdefault(message.id, run)
                self.written_by[message.id] = run
                if message.role == "user":
                    self.user_contents.setdefault(message.id, []).append(message.content)
        for message_id in change.removed:
            self.added_by.setdefault(message_id, run)
            self.written_by.setdefault(message_id, run)


def without_last_start(starts: list[CallStarted], call: str) -> list[CallStarted]:
    last = next((start for start in reversed(starts) if start.call == call), None)
    return [start for start in starts if start is not last]


def thread_from(agent: str, thread_id: str, records: list[Record]) -> Thread:
    thread = Thread(agent, thread_id)
    for record in records:
        thread.apply(1, record)
    return thread

"""The records of a thread's log, as they are stored. `formats.py` encodes and decodes them."""

from typing import Any, Literal, get_args

import msgspec

from runwire.agui.approvals import Decision
from runwire.agui.events import Event
from runwire.agui.messages import Interrupt, Message
from runwire.agui.patch import Patch
from runwire.agui.reports import CallUsage, Waiting
from runwire.core.expiry import Expiry
from runwire.core.lineage import Lineage
from runwire.core.requests import Request, RunOptions
from runwire.core.run_summary import CallNote, RunSummary
from runwire.core.stored import Stored
from runwire.differences.difference import Range


class RetryPoint(Stored, frozen=True, kw_only=True):
    """How to go on with a run that failed or was stopped."""

    messages: list[str] = []
    """The ids of the messages that the run had yet to give the graph, as far as is known."""
    delivered_by: list[str]
    """The graph has the run's input if one of these invocations wrote its last checkpoint."""
    resumes: bool = False
    """The run was answering interrupts."""
    from_head: bool = False
    """No worker recorded the run's last checkpoint. It is the last one in the checkpoint log."""
    declined: dict[str, str | None] = {}
    """The questions of its step that got a no, as in `CheckpointPosition.asking_code`."""


class CheckpointPosition(Stored, frozen=True, kw_only=True):
    """The checkpoint that a run ended at, and what the thread log has that this checkpoint lacks.

    The next run returns to this checkpoint, and gives the graph the missing messages and state.
    """

    seq: int = msgspec.field(default=0, name="position")
    """The sequence of the last valid record in the checkpoint log."""
    checkpoint_id: str | None = msgspec.field(default=None, name="checkpoint")
    missing_messages: list[str] = msgspec.field(default=[], name="messages")
    missing_keys: list[str] = msgspec.field(default=[], name="keys")
    needs_seal: bool = msgspec.field(default=False, name="unsealed")
    """The checkpoint may have unfinished tasks, which must be dropped before the graph goes on."""
    waiting: list[str] = []
    """The ids of the messages that viewers have, and that only an interrupted subgraph holds."""
    unread: list[str] = []
    """The ids of the last turn's messages that no model has read yet."""
    decisions: list[Decision] = []
    """What people have decided about the gated calls that have not run yet."""
    fingerprint: str | None = None
    """It changes with the code and the gates of the graph that wrote the checkpoint."""
    asking_code: dict[str, str] = {}
    """A digest of the code of the node that asked each open question, by LangGraph's id."""
    retry: RetryPoint | None = None
    rejected: dict[str, int] = {}
    """For each message whose attachments a model has just failed on, how many strikes it has."""

    @property
    def last_write(self) -> str:
        """It changes with each run that may have written a checkpoint, and with no other run."""
        unrecorded = self.retry.delivered_by if self.retry and self.retry.from_head else []
        return " ".join([str(self.seq), str(self.checkpoint_id), *unrecorded[-1:]])


class ThreadChange(Stored, frozen=True, kw_only=True):
    """What a run did to its thread: the history from `start` on is now `messages`."""

    start: int
    messages: list[Message] = []
    removed: list[str] = []
    state: Patch = []
    """A JSON Patch, with one more kind of step. `text_edits.py` has that."""
    touched: list[str] = []
    """The state keys that the run changed at any time, even if it was rolled back."""
    interrupts: list[Interrupt] = []
    position: CheckpointPosition = msgspec.field(name="mark")


class StoredValues(Stored, frozen=True, kw_only=True):
    """The graph's values as a run left them. `values.py` makes and reads this."""

    ranges: list[Range]
    text: str
    """These two are the difference of the values' JSON from the one stored before."""
    quotes: list[Range] = []
    """Only in NATS. `formats.py` says what it saves."""
    interrupts: dict[str, list[dict[str, Any]]] = {}
    """The graph's open interrupts, by task."""
    not_output: list[str] = []
    """The keys that the graph does not return."""


class Identity(Stored, frozen=True, kw_only=True):
    """Who sent a run, as an edge verified it."""

    sub: str
    scopes: list[str] = []
    claims: dict[str, Any] = {}


class Principal(Stored, frozen=True, kw_only=True):
    """A caller, as needed to act for them later."""

    identity: Identity | None = None
    admin: bool = False
    by_project: bool = False
    """The project's `auth` identified them, so its handlers decide what they may do."""


class ThreadOrigin(Stored, frozen=True, kw_only=True):
    """When and by whom a thread was created, if that was before it had an agent."""

    at: float
    user: str | None


class _Timed(Stored, frozen=True, kw_only=True, tag_field="type"):
    at: float


class _Record(_Timed, frozen=True, kw_only=True):
    run: str


class Accepted(_Record, frozen=True, kw_only=True, tag="accepted"):
    """An edge accepted a run."""

    key: str
    """Random. Cursors and stored events name it, so they never match a later run with this id."""
    request: Request
    options: RunOptions = RunOptions()
    start_by: float
    trace: dict[str, str]
    """W3C trace context headers."""
    supersedes: Literal["interrupt", "rollback"] | None = None
    identity: Identity | None = None
    listed: list[int] = []
    """In a first run that 0.1.0 accepted, the sequences of its entries in the stream `listing`."""
    metered: bool = False
    """Its user has a daily limit, so its tokens must be counted before its end is shown."""
    daily_tokens: int = 0
    approval_timeout: float = 0
    needs_approver: list[str] = []
    """These three are the settings of the edge, which the worker applies."""
    steers: bool = False
    """An agent that is running ends before its next model call, so that this run comes first."""
    approves: bool = False
    """Its sender may approve the tools of `needs_approver` on this thread."""
    is_deadline: bool = False
    """An edge has sent it, to close interrupts that nobody answered in time."""
    lineage: Lineage | None = None
    """Set if another run's graph has started it."""
    metadata: dict[str, Any] = {}
    """What the project's auth handlers attached to the run."""
    thread_metadata: dict[str, Any] = {}
    """In a thread's first run, what they attached to the thread."""
    headers: dict[str, str] = {}
    """The request headers that the project wants in `configurable`."""
    admin: bool = False
    by_project: bool = False
    """These two and `identity` make up the `principal`."""
    user_id: Any = None
    """The `user_id` that the graph gets whatever its config says. None if the sender may set it."""
    approver: str | None = None
    """The admin or approver who sent this run, which goes on with another user's work."""
    origin: ThreadOrigin | None = None
    expiry: Expiry | None = None
    """It applies if the thread has none yet."""
    temporary: bool = False
    """In a first run: the thread exists only for this run, and is in no listing."""
    earlier_keys: list[str] = []
    """In a first run: the keys that it had before a restore. Its children's lineages have those."""
    is_child: bool = False
    """Another run or a state update waits for it, so `--user-share` does not hold it back."""
    notifies: bool = False
    """The operator's webhook is told if it fails, or waits for a person."""
    stores_values: bool = False
    """A client may ask for the graph's values, so the run's "ended" record is to hold them."""

    @property
    def principal(self) -> Principal:
        return Principal(identity=self.identity, admin=self.admin, by_project=self.by_project)


class Scheduled(_Record, frozen=True, kw_only=True, tag="scheduled"):
    """A run for later. When it is due, a worker appends its "accepted" record."""

    due: float
    accepted: Accepted


class Claimed(_Record, frozen=True, kw_only=True, tag="claimed"):
    """A process became the run's owner. The sequence of this record is the run's epoch."""

    worker_id: str = msgspec.field(name="owner")
    lease: int | None = None
    """The sequence of the delivery that the owner holds. None if it claims only to end the run."""
    end_by: float | None = None
    version: str | None = None
    """The version of the agent that the worker runs."""
    spared: bool = False
    """The loss of the run's last owner does not count against its attempts."""
    records_prompts: bool = False


class ProviderWait(Stored, frozen=True, kw_only=True):
    """A run's wait for a busy provider."""

    shown: Waiting
    since: float
    count: int
    """When these waits began, and how many there were, with no good model call between them."""

    @property
    def until(self) -> float:
        return self.shown.until / 1000


class Released(_Record, frozen=True, kw_only=True, tag="released"):
    """The owner hands the run over."""

    wait: ProviderWait | None = None


class CallStarted(_Record, frozen=True, kw_only=True, tag="call_started"):
    """A tool call that must not run twice is about to start. No rollback takes this back."""

    call: str
    """A digest of its id, tool and arguments."""
    approval: str | None = None
    """The approval that it uses up."""


class CallPaused(_Record, frozen=True, kw_only=True, tag="call_paused"):
    """That call has asked a question of its own. Going on from there is no second execution."""

    call: str


class ChildStarted(_Record, frozen=True, kw_only=True, tag="child_started"):
    """The run, or one of its descendants, starts a run on another thread."""

    child: str


class ChildrenStopped(_Record, frozen=True, kw_only=True, tag="children_stopped"):
    """A client asked to stop the run's descendants."""

    key: str
    earlier_keys: list[str] = []
    """The run's keys."""


class AbortAsked(_Record, frozen=True, kw_only=True, tag="abort"):
    """A client asked to stop the run."""

    discard: bool = False
    """It must leave no trace in the thread."""
    reason: str | None = None


class Ended(_Record, frozen=True, kw_only=True, tag="ended"):
    """The run is over. This record alone decides its outcome."""

    stored: int
    """How many of the run's events were stored before `closing`."""
    closing: list[Event]
    change: ThreadChange | None = None
    exception: str | None = None
    """The type of the exception that failed the run."""
    exception_text: str | None = None
    """The text of that exception, if the worker lets clients see it."""
    failure_seq: int | None = None
    """Where the stream `diagnostics` has the whole of that exception, for admins."""
    failed_node: str | None = None
    """The node of the root graph in which it was raised."""
    calls: list[CallNote] = []
    frames: int | None = None
    """How many frames the run has, if the worker that ran it has ended it."""
    values: StoredValues | None = None
    model_calls: list[CallUsage] = []
    version: str | None = None
    """The version that wrote its checkpoints, if the last one that claimed it could not go on."""


class Imported(_Timed, frozen=True, kw_only=True, tag="imported"):
    """A first run that brings a history. It is one record, so that no worker ever claims it."""

    accepted: Accepted
    ended: Ended
    title: str | None = None
    """Set if someone had chosen the title."""
    copied_from: str | None = None
    """The incarnation of the thread that this one is a copy of."""
    copied_users: list[str] = []
    """The users whose data that thread held."""
    version: str | None = None
    """The version of the agent that wrote the checkpoints."""
    call_starts: list[CallStarted] = []
    earlier_runs: list[RunSummary] = []
    """Of the runs that made this history."""


class Patched(_Timed, frozen=True, kw_only=True, tag="patched"):
    """Someone changed the thread's title, metadata or time to live, or deleted a run's entry."""

    title: str | None = None
    expiry: Expiry | None = None
    metadata: dict[str, Any] = {}
    unlisted_run: str | None = None


class Rated(_Record, frozen=True, kw_only=True, tag="rated"):
    """Someone gave feedback on a run. It replaces any earlier feedback."""

    score: float | None = None
    comment: str | None = None


class WebhookSet(_Record, frozen=True, kw_only=True, tag="webhook_set"):
    """A client wants a webhook whenever the chain that begins with this run ends or waits."""

    id: str
    url: str | None = None
    """None removes the one that has this id."""
    token: str = ""
    scheme: str = ""
    credentials: str = ""
    """The receiver gets these three back, and can tell by them that a delivery is meant for it."""


class Deleted(_Timed, frozen=True, kw_only=True, tag="deleted"):
    """The tombstone. Its fields let a worker find the thread in a graph's own checkpointer."""

    incarnations: list[str] = []
    earlier_keys: list[str] = []
    """The incarnations that the thread had before a restore."""
    checkpoints: list[str] = []
    """The ids of the checkpoints that the thread was imported at."""
    moved: bool = False
    """The thread has an agent now, and goes on in that agent's log. It is purged with that."""


class Pruned(_Timed, frozen=True, kw_only=True, tag="pruned"):
    """The thread's latest checkpoints are now under another key, and the earlier ones are gone."""

    key: str = ""
    """Empty if there was nothing to prune."""
    seq: int = 0
    """The thread's position under the new key."""
    old_key: str = ""


class Rewritten(_Timed, frozen=True, kw_only=True, tag="rewritten"):
    """A whole thread with no open run, which takes the place of all records before it.

    A restore or an import writes it with a new incarnation. A pruning keeps the incarnation, and
    leaves out the oldest runs. It is one record, so that a thread is never seen in part.
    """

    records: "list[Record]"
    dropped_runs: int = 0
    """By how much the number of each run would be higher if no run had ever been left out."""


Note = Rated | CallStarted | CallPaused | ChildStarted | ChildrenStopped | Pruned | WebhookSet
"""These change neither a thread's status nor its time, and wake no worker."""
NOTE_TYPES = frozenset(kind.__struct_config__.tag for kind in get_args(Note))

Record = (
    Accepted
    | Scheduled
    | Claimed
    | Released
    | AbortAsked
    | Ended
    | Imported
    | Patched
    | Note
    | Deleted
    | Rewritten
)


def records_in(record: Record) -> list[Record]:
    return record.records if isinstance(record, Rewritten) else [record]

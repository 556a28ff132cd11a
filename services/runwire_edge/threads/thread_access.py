"""One thread, as far as one grant covers it. Every operation gets its thread through this."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec.structs import replace

from runwire.core.expiry import Expiry
from runwire.core.records import Accepted, Imported, Record, ThreadOrigin
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire.storage.runs.streams import EventsGone, RunStream, StreamKind, stream_of
from runwire.storage.threads.log import ThreadLog
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.fanout.feed import RunFeed
from runwire_edge.nats_guard import unavailable
from runwire_edge.threads.store import ThreadStore
from runwire_edge.threads.watch import ThreadWatch

_MAY_WRITE = (
    Permission.UPDATE_THREAD,
    Permission.CREATE_RUN,
    Permission.CREATE_THREAD,
    Permission.DELETE_THREAD,
)


@dataclass(frozen=True)
class NewThread:
    """Permission to create a thread, and what it begins with. `Threads.permit_new` gives it."""

    metadata: dict[str, Any]
    origin: ThreadOrigin | None = None
    """Set if the thread exists already, unbound."""
    expiry: Expiry | None = None


class FeedOpener(Protocol):
    async def __call__(self, *, is_empty: bool) -> RunFeed:
        """`is_empty` says that the run was stored just now, so that there is nothing to read."""


class ThreadAccess:
    def __init__(
        self, grant: Grant, watch: ThreadWatch, store: ThreadStore, exits: AsyncExitStack
    ) -> None:
        """Only `Threads` makes one. `exits` closes when the access does."""
        self.grant = grant
        self.caller = grant.caller
        self.resources = store.resources
        self.thread_id = watch.log.thread.id
        self._watch, self._store, self._exits = watch, store, exits
        self._unbound = watch.log.thread if self.agent == NO_AGENT and self._latest.runs else None
        """Its first run can move this thread at any time. `refresh` and `append` then follow it."""

    @property
    def agent(self) -> str:
        return self._latest.agent

    @property
    def allowed(self) -> bool:
        return self.grant.sees(self._unbound or self._latest)

    @property
    def thread(self) -> Thread:
        """The thread as last read. Another user's thread is refused like a missing one."""
        if not self.allowed:
            raise unknown_thread(self.thread_id)
        return self._unbound or self._latest

    @property
    def log(self) -> ThreadLog:
        """The thread's log, for the steps of a run's life cycle. It is checked like `thread`."""
        if not self.allowed:
            raise unknown_thread(self.thread_id)
        return self._watch.log

    @property
    def is_known_to_exist(self) -> bool:
        """Whether the id was taken when it was last read, by this caller or by another."""
        return self._latest.exists

    def intact_thread(self) -> Thread:
        if self.thread.damaged:
            message = (
                "Records of this thread are missing from NATS. Restore a backup, or DELETE it."
            )
            raise Refusal(409, "thread_damaged", message)
        return self.thread

    def existing_thread(self) -> Thread:
        thread = self.intact_thread()
        if not thread.runs:
            raise unknown_thread(thread.id)
        return thread

    def own_thread(self) -> Thread:
        """For what outlasts the request, such as a copy. An approver's view is too little."""
        if not self.grant.owns(thread := self.existing_thread()):
            raise only_an_approver()
        return thread

    def run(self, run_id: str) -> Run:
        run = self.existing_thread().by_id.get(run_id)
        if run is None:
            message = f"The thread has no run {quote(run_id)}. GET the thread to list its runs."
            raise Refusal(404, "unknown_run", message)
        return run

    async def refresh(self) -> None:
        async with self.resources.nats.guard():
            await self._watch.log.refresh()
        if self._has_moved:
            await self._follow_move()

    async def append(
        self, decide: Callable[[Thread], Record | None], new_thread: NewThread | None = None
    ) -> int | None:
        """Store the record that `decide` builds, as `ThreadLog.append` does.

        This is the only place where an edge creates a thread, and it needs a `new_thread` for that.
        If `decide` raises a `Refusal`, it is asked again with a freshly read thread.
        """
        self.grant.require(*_MAY_WRITE)
        refusal: Refusal | None = None

        def checked(latest: Thread) -> Record | None:
            nonlocal refusal
            refusal = None
            try:
                record = None if self._has_moved else decide(self.intact_thread())
                return record if record is None or latest.runs else _as_first(record, new_thread)
            except Refusal as refused:
                refusal = refused
                return None

        async with self.resources.nats.guard():
            seq = await self._watch.log.append(checked)
        if refusal:
            raise refusal
        if seq is None and self._has_moved:
            await self._follow_move()
            return await self.append(decide, new_thread)
        if seq and new_thread and new_thread.origin and self._latest.runs:
            removal = self._store.remove_unbound(self._latest)
            self.resources.tasks.start("remove a thread that has an agent now", removal)
        return seq

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until a condition holds. It is tested again after each new record."""
        await self._watch.until(condition)

    def stream(self, run: Run, kind: StreamKind) -> RunStream:
        """Raises `EventsGone` if the run's thread has been deleted."""
        if self._latest.by_id.get(run.id) is not run:
            raise EventsGone(run.id)
        return stream_of(self.resources.bus, self.thread, run, kind)

    @asynccontextmanager
    async def subscribe(self, run_id: str, kind: StreamKind) -> AsyncIterator[FeedOpener]:
        """Listen for the lines of a run that may not exist yet, so that none is missed.

        All viewers of a run share its feed. So that is handed out only once the run exists, and
        the grant is known to cover its thread.
        """
        async with self._watch.feed(run_id, kind) as feed:

            async def open_feed(*, is_empty: bool) -> RunFeed:
                await feed.bind(self.stream(self.run(run_id), kind), is_empty=is_empty)
                return feed

            yield open_feed

    @asynccontextmanager
    async def feed(self, run: Run, kind: StreamKind) -> AsyncIterator[RunFeed]:
        async with self._watch.feed(run.id, kind) as feed:
            await feed.bind(stream := self.stream(run, kind))
            if kind is StreamKind.FRAMES:
                # Frames refer to the values that the earlier runs ended with.
                thread = stream.thread
                await self.until(lambda: run not in thread.pending[1:] or thread.deleted)
            yield feed

    @asynccontextmanager
    async def reopened(self) -> "AsyncIterator[ThreadAccess]":
        """The same access, for work that goes on after the request that it belongs to."""
        async with AsyncExitStack() as exits:
            watch = await exits.enter_async_context(
                self._store.watches.of(self.agent, self.thread_id)
            )
            yield ThreadAccess(self.grant, watch, self._store, exits)

    @property
    def _latest(self) -> Thread:
        return self._watch.log.thread

    @property
    def _has_moved(self) -> bool:
        return self._unbound is not None and self._unbound.deleted

    async def _follow_move(self) -> None:
        """Go on with the thread that the unbound one has become, unless it was deleted."""
        assert self._unbound is not None
        origin = self._unbound.origin
        successors = await self._store.holders(
            self.thread_id, lambda thread: bool(thread.runs) and thread.origin == origin
        )
        for thread in successors[:1]:
            watching = self._store.watches.of(thread.agent, thread.id)
            self._watch = await self._exits.enter_async_context(watching)
        self._unbound = None


def _as_first(record: Record, new_thread: NewThread | None) -> Record:
    if new_thread is None:
        raise unavailable("The thread was deleted just now.")
    first = record.accepted if isinstance(record, Imported) else record
    assert isinstance(first, Accepted)
    first = replace(
        first,
        thread_metadata=new_thread.metadata,
        origin=new_thread.origin,
        expiry=new_thread.expiry or first.expiry,
    )
    return replace(record, accepted=first) if isinstance(record, Imported) else first


def unknown_thread(thread_id: str) -> Refusal:
    message = f"The agent has no thread {quote(thread_id)} that you can see."
    return Refusal(404, "unknown_thread", message)


def only_an_approver(what: str = "") -> Refusal:
    message = "An approver can only read another user's thread, and answer its approvals."
    return Refusal(403, "forbidden", f"{message} {what}".strip())


def hidden_by_filter() -> Refusal:
    message = "The project's handlers give a new thread metadata that their filter hides."
    return Refusal(403, "forbidden", message)


def thread_exists(thread_id: str) -> Refusal:
    return Refusal(409, "thread_exists", f"The thread {quote(thread_id)} exists already.")

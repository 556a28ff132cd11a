"""What an edge asks a worker, because it takes a graph or the store to answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from runwire.agui.messages import Interrupt
from runwire.core.graph_interrupts import with_additions
from runwire.core.records import CheckpointPosition, Principal
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.nats import calls
from runwire.nats.connection import Unavailable
from runwire.nats.fast_client import Unsubscribe
from runwire.rpc.claims import PATIENCE, Claims, Ticket, claimed, taking_claims
from runwire.storage.bus import Bus
from runwire.tasks import Tasks

ANY_AGENT = "."
# After this many seconds with no sign of a worker, the next copy of a query is sent.
_SILENCES = (2.0, 4.0, None)
_WAIT_FOR_WORKER = 5.0

_Subject = Callable[[], Awaitable[str]]
"""Says where to send a copy of a query now."""


class ThreadPlace(msgspec.Struct, frozen=True, kw_only=True):
    """Where a thread's checkpoints are."""

    thread_id: str
    incarnation: str
    pruned_key: str | None = None
    position: CheckpointPosition
    """Where its last ended run left them."""
    runs: int
    is_running: bool
    """Checkpoints after `position` count too."""
    is_waiting: bool
    """It has open interrupts. Otherwise those in its last checkpoint were dropped."""
    additions: list[Interrupt] = []
    """As `with_additions` gives them."""
    context: dict[str, Any] = {}
    """That of its last run. A factory may need it to build the graph that wrote the checkpoints."""

    @classmethod
    def of(cls, thread: Thread) -> "ThreadPlace":
        return cls(
            thread_id=thread.id,
            incarnation=thread.incarnation,
            pruned_key=thread.pruned.key if thread.pruned else None,
            position=thread.state.position,
            runs=len(thread.runs),
            is_running=bool(thread.pending and thread.pending[0].claim),
            is_waiting=bool(thread.state.interrupts),
            additions=with_additions(thread.state.interrupts),
            context=thread.last_started.settings.config.context,
        )

    @property
    def checkpoint_key(self) -> str:
        return self.pruned_key or self.incarnation

    @property
    def is_at_position(self) -> bool:
        """Whether `position` is the last of its checkpoints that counts."""
        return not (self.is_running or (self.position.retry and self.position.retry.from_head))


class _Query(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    principal: Principal = Principal()
    """Who asks. A factory is told."""
    ticket: Ticket | None = None
    """An edge of 0.2.0 sends none, and can still be running during an upgrade."""


class ReadState(_Query, frozen=True, kw_only=True):
    place: ThreadPlace
    checkpoint: dict[str, Any] = {}
    subgraphs: bool = False
    as_output: bool = False
    """Give only the values that the graph returns."""


class ReadHistory(_Query, frozen=True, kw_only=True):
    place: ThreadPlace
    checkpoint: dict[str, Any] = {}
    limit: int
    page_bytes: int | None = None
    """The answer ends with the state that takes it past this size. An edge of 0.2.0 sends none."""
    before: str | None = None
    metadata: dict[str, Any] = {}


class Describe(_Query, frozen=True, kw_only=True):
    what: Literal["schemas", "graph", "subgraphs"]
    context: dict[str, Any] = {}
    xray: bool | int = False
    namespace: str | None = None
    recurse: bool = False


class UseStore(_Query, frozen=True, kw_only=True):
    operation: Literal["put", "get", "delete", "search", "list_namespaces"]
    arguments: dict[str, Any]
    if_updated_at: datetime | None = None
    """A put or a delete is refused unless the item was last written at this time."""


class EraseItems(_Query, frozen=True, kw_only=True):
    """Remove a batch of the items under a prefix. The answer has the labels and the key of each."""

    prefix: tuple[str, ...]
    only_list_from: int | None = None
    """If set, nothing is removed, and the batch begins at this offset."""


WorkerQuery = ReadState | ReadHistory | Describe | UseStore | EraseItems


class _Answer(msgspec.Struct, frozen=True):
    status: int
    body: msgspec.Raw
    """The result as JSON, or the text of a refusal."""


def _subject(bus: Bus, agent: str, version: str | None) -> str:
    return bus.subjects.of("queries", agent, *filter(None, [version]))


async def ask_worker(bus: Bus, agent: str, query: WorkerQuery, version: str | None = None) -> bytes:
    """The answer as JSON. A write takes effect once at most. Raises `Refusal`.

    A worker of `version` answers, as long as there is one.
    """

    async def subject() -> str:
        is_live = version is not None and await bus.versions.has_worker(agent, version)
        return _subject(bus, agent, version if is_live else None)

    writes = isinstance(query, EraseItems) or (
        isinstance(query, UseStore) and query.operation in ("put", "delete")
    )
    try:
        async with taking_claims(bus, writes=writes) as claims:
            data = await _first_answer(bus, subject, query, claims)
    except (TimeoutError, Unavailable):
        message = "This needs a worker, and none answers. Try again."
        raise Refusal(503, "unavailable", message) from None
    answer = msgspec.json.decode(data, type=_Answer)
    if answer.status != 200:
        raise Refusal(answer.status, "refused_by_worker", msgspec.json.decode(answer.body))
    return bytes(answer.body)


async def _first_answer(bus: Bus, subject: _Subject, query: WorkerQuery, claims: Claims) -> bytes:
    copies: list[asyncio.Task[bytes]] = []
    try:
        for silence in _SILENCES:
            data = msgspec.json.encode(replace(query, ticket=claims.new_ticket()))
            copies.append(asyncio.create_task(_send(bus, subject, data)))
            done: set[asyncio.Task[bytes]] = set()
            while not done:
                done, _ = await asyncio.wait(copies, timeout=silence, return_when="FIRST_COMPLETED")
                if claims.needs_copy():
                    break
            if done:
                break
        return done.pop().result()
    finally:
        for copy in copies:
            if not copy.cancel() and not copy.cancelled():
                copy.exception()  # Otherwise asyncio logs that nobody has read it.


async def _send(bus: Bus, subject: _Subject, data: bytes) -> bytes:
    """Send one copy. Wait a little if no worker listens, or if NATS is away."""
    until = time.monotonic() + _WAIT_FOR_WORKER
    while time.monotonic() < until:
        with suppress(Unavailable):
            return await calls.call(bus, await subject(), data, PATIENCE)
        await asyncio.sleep(0.1)
    raise Unavailable("no worker answers")


async def answer_queries(
    bus: Bus,
    agent: str,
    version: str | None,
    answer: Callable[[WorkerQuery], Awaitable[bytes]],
    tasks: Tasks,
) -> Unsubscribe:
    """`answer` gives JSON, or raises `Refusal`."""

    async def answer_encoded(data: bytes) -> bytes:
        query: WorkerQuery = msgspec.json.decode(data, type=WorkerQuery)
        try:
            async with claimed(bus, query.ticket) if query.ticket else nullcontext():
                status, body = 200, await answer(query)
        except Refusal as refusal:
            status, body = refusal.status, msgspec.json.encode(str(refusal))
        return msgspec.json.encode(_Answer(status, msgspec.Raw(body)))

    return await calls.serve(bus, _subject(bus, agent, version), answer_encoded, tasks)

"""What an edge asks a worker, because it takes a graph or the store to answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import msgspec

from runwire.core.records import CheckpointPosition, Principal
from runwire.errors import Refusal
from runwire.nats import calls
from runwire.nats.connection import NoResponders, Unavailable
from runwire.nats.fast_client import Unsubscribe
from runwire.storage.bus import Bus
from runwire.tasks import Tasks

ANY_AGENT = "."
# A query is safe to repeat. Each try waits longer, since a factory can be slow to build its graph.
_TIMEOUTS = (2.0, 4.0, 24.0)
_WAIT_FOR_WORKER = 5.0


class ThreadPlace(msgspec.Struct, frozen=True, kw_only=True):
    """Where a thread's checkpoints are."""

    thread_id: str
    incarnation: str
    position: CheckpointPosition
    """Where its last ended run left them."""
    runs: int
    is_running: bool
    """Checkpoints after `position` count too."""
    is_waiting: bool
    """It has open interrupts. Otherwise those in its last checkpoint were dropped."""


class _Query(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    principal: Principal = Principal()
    """Who asks. A factory is told."""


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


WorkerQuery = ReadState | ReadHistory | Describe | UseStore


class _Answer(msgspec.Struct, frozen=True):
    status: int
    body: msgspec.Raw
    """The result as JSON, or the text of a refusal."""


def _subject(bus: Bus, agent: str) -> str:
    return bus.subjects.of("queries", agent)


async def ask_worker(bus: Bus, agent: str, query: WorkerQuery) -> bytes:
    """The answer as JSON. Raises `Refusal`."""
    timeouts, until = list(_TIMEOUTS), time.monotonic() + _WAIT_FOR_WORKER
    while timeouts:
        try:
            data = await calls.call(
                bus, _subject(bus, agent), msgspec.json.encode(query), timeouts[0]
            )
        except Unavailable as error:
            if not isinstance(error, NoResponders) and bus.connected:
                del timeouts[0]
            elif time.monotonic() > until:
                break
            await asyncio.sleep(0.1)
            continue
        answer = msgspec.json.decode(data, type=_Answer)
        if answer.status != 200:
            raise Refusal(answer.status, "refused_by_worker", msgspec.json.decode(answer.body))
        return bytes(answer.body)
    raise Refusal(503, "unavailable", "This needs a worker, and none answers. Try again.")


async def answer_queries(
    bus: Bus, agent: str, answer: Callable[[WorkerQuery], Awaitable[bytes]], tasks: Tasks
) -> Unsubscribe:
    """`answer` gives JSON, or raises `Refusal`."""

    async def answer_encoded(data: bytes) -> bytes:
        try:
            status, body = 200, await answer(msgspec.json.decode(data, type=WorkerQuery))
        except Refusal as refusal:
            status, body = refusal.status, msgspec.json.encode(str(refusal))
        return msgspec.json.encode(_Answer(status, msgspec.Raw(body)))

    return await calls.serve(bus, _subject(bus, agent), answer_encoded, tasks)

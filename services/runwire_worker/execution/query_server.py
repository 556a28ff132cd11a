"""Answers the queries of edges: about a thread's checkpoints, a graph, or the store."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from cachetools import TTLCache

from runwire.errors import Refusal, quote
from runwire.nats.fast_client import Unsubscribe
from runwire.rpc.worker_queries import (
    ANY_AGENT,
    ReadHistory,
    ReadState,
    ThreadPlace,
    WorkerQuery,
    answer_queries,
)
from runwire.storage.bus import Bus
from runwire.tasks import Tasks
from runwire_worker.execution.checkpoint_cache import CheckpointCache
from runwire_worker.graphs.interface import Graph
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints
from runwire_worker.persistence.reading import read_checkpoints

log = logging.getLogger("runwire.worker")

# A history is read page by page, so what a query has loaded is kept for a moment.
_KEPT_BYTES, _KEPT_FOR = 128 << 20, 10.0


class QueryServer:
    def __init__(
        self, bus: Bus, graphs: Sequence[Graph], cache: CheckpointCache, *, show_errors: bool
    ) -> None:
        self._bus = bus
        self._graphs = graphs
        self._cache = cache
        self._recent: TTLCache[tuple[int, str, int], LoadedCheckpoints] = TTLCache(
            _KEPT_BYTES, _KEPT_FOR, getsizeof=lambda loaded: min(loaded.memory, _KEPT_BYTES)
        )
        """By the count of connects to NATS, the key of the checkpoints, and the position."""
        self._show_errors = show_errors
        self._tasks = Tasks()
        self._unsubscribes: list[Unsubscribe] = []

    async def start(self) -> None:
        await self._listen(ANY_AGENT, None, self._graphs[0])
        for graph in self._graphs:
            await self._listen(graph.name, None, graph)
            await self._listen(graph.name, graph.version, graph)

    async def _listen(self, agent: str, version: str | None, graph: Graph) -> None:
        answer = partial(self._answer, graph)
        self._unsubscribes.append(
            await answer_queries(self._bus, agent, version, answer, self._tasks)
        )

    async def stop(self) -> None:
        while self._unsubscribes:
            await self._unsubscribes.pop()()
        await self._tasks.wait(1)
        await self._tasks.cancel()

    async def _answer(self, graph: Graph, query: WorkerQuery) -> bytes:
        try:
            if not isinstance(query, ReadState | ReadHistory):
                return await graph.answer(query, None, show_errors=self._show_errors)
            async with self._checkpoints(graph.name, query.place) as checkpoints:
                return await graph.answer(query, checkpoints, show_errors=self._show_errors)
        except Refusal:
            raise
        except Exception as error:
            log.exception("The agent %s could not answer a query", quote(graph.name))
            message = f"The agent failed with {type(error).__name__}. The worker's log has more."
            raise Refusal(500, "", message) from None

    @asynccontextmanager
    async def _checkpoints(self, agent: str, place: ThreadPlace) -> AsyncIterator[CheckpointLog]:
        cached = self._cache.peek(place.checkpoint_key)
        is_warm = cached is not None and cached.index.seq == place.position.seq
        key = self._bus.connects, place.checkpoint_key, place.position.seq
        cached = cached if is_warm else self._recent.get(key)
        current = cached if place.is_at_position else None
        yield (checkpoints := await read_checkpoints(self._bus, agent, place, current))
        if place.is_at_position and not is_warm:
            self._recent[key] = checkpoints.loaded

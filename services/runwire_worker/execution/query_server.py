"""Answers the queries of edges: about a thread's checkpoints, a graph, or the store."""

import logging
import sys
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
from runwire_worker.execution.cold_start import SNAPSHOT_EVERY
from runwire_worker.graphs.interface import Graph
from runwire_worker.persistence.checkpoint_index import Revert
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints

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
        """By the count of connects to NATS, the thread's incarnation and its position."""
        self._show_errors = show_errors
        self._tasks = Tasks()
        self._unsubscribes: list[Unsubscribe] = []

    async def start(self) -> None:
        for name, graph in [(ANY_AGENT, self._graphs[0]), *((g.name, g) for g in self._graphs)]:
            answer = partial(self._answer, graph)
            self._unsubscribes.append(await answer_queries(self._bus, name, answer, self._tasks))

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
        """The checkpoints as a run would find them now. Nothing can be written to them."""
        position = place.position
        at_position = not (place.is_running or (position.retry and position.retry.from_head))
        cached = self._cache.peek(place.incarnation)
        is_warm = cached is not None and cached.index.seq == position.seq
        key = self._bus.connects, place.incarnation, position.seq
        cached = cached if is_warm else self._recent.get(key)
        is_current = cached is not None and at_position
        journal = self._bus.journal("checkpoints", agent, place.thread_id, place.incarnation)
        loaded = cached if cached and is_current else LoadedCheckpoints()
        checkpoints = CheckpointLog(journal, place.incarnation, sys.maxsize, loaded)
        checkpoints.refuse_writes()
        if not is_current:
            await checkpoints.load(from_snapshot=place.runs >= SNAPSHOT_EVERY)
            if at_position and position.seq != checkpoints.index.seq:
                await checkpoints.load_older()
                checkpoints.index.apply(Revert(position.seq))
        yield checkpoints
        if at_position and not is_warm:
            self._recent[key] = loaded

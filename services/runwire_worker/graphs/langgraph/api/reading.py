"""Answers an edge's queries from a compiled graph: states, history and the store."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph.errors import InvalidUpdateError
from langgraph.types import StateSnapshot

from runwire.core.graph_interrupts import annotated, budget_pauses
from runwire.errors import Refusal
from runwire.rpc.worker_queries import ReadHistory, ReadState, ThreadPlace
from runwire_worker.graphs.json_values import encode_json, to_json
from runwire_worker.graphs.langgraph.api.shapes import state_json
from runwire_worker.graphs.langgraph.language import CompiledGraph
from runwire_worker.graphs.langgraph.own_checkpointer import STAMP
from runwire_worker.persistence.checkpoint_log import CheckpointLog

Json = dict[str, Any]

# Older states can be larger, so the number that is asked for grows only by this factor.
_GROWTH = 8


class ThreadReader:
    def __init__(
        self,
        compiled: CompiledGraph,
        place: ThreadPlace,
        checkpoints: CheckpointLog,
        show_errors: bool,
    ) -> None:
        self._own_saver = compiled.own_saver
        self._output_of = compiled.output_of
        saver = compiled.new_saver(checkpoints)
        self._engine = compiled.new_engine(saver, compiled.breakpoints, None)
        self._place = place
        self._show_errors = show_errors

    async def state(self, query: ReadState) -> Json | None:
        """None if the thread has no checkpoint yet."""
        if not await self._is_ours():
            return None
        config = self._config(query.checkpoint)
        with _refusing_unreadable():
            snapshot = await self._engine.state(config, subgraphs=query.subgraphs)
        if snapshot.created_at is None and query.checkpoint.get("checkpoint_id"):
            raise Refusal(404, "", "The thread has no such checkpoint.")
        if query.as_output:
            snapshot = snapshot._replace(values=self._output_of(snapshot.values))
        return self._json(snapshot) if snapshot.created_at else None

    async def history(self, query: ReadHistory) -> list[msgspec.Raw]:
        """LangGraph loads all the states that it is asked for at once, so it is asked for few."""
        states: list[msgspec.Raw] = []
        if not await self._is_ours():
            return states
        config: RunnableConfig = {"configurable": self._root | query.checkpoint}
        before, count, room = query.before, 1, query.page_bytes or sys.maxsize
        while True:
            earlier, largest = len(states), 1
            start = self._config({"checkpoint_id": before}) if before else None
            with _refusing_unreadable():
                async for snapshot in self._engine.history(
                    config, metadata=query.metadata, before=start, limit=count
                ):
                    states.append(msgspec.Raw(data := encode_json(state := self._json(snapshot))))
                    before, largest = state["checkpoint_id"], max(largest, len(data))
                    room -= len(data)
            if len(states) - earlier < count or len(states) == query.limit or room < 0:
                return states
            count = min(query.limit - len(states), room // largest + 1, _GROWTH * count)
            await asyncio.sleep(0)

    @property
    def _root(self) -> Json:
        return {"thread_id": self._place.thread_id, "checkpoint_ns": ""}

    def _config(self, checkpoint: Json) -> RunnableConfig:
        place = self._place
        # Another checkpointer can still have the checkpoints of a run that was rolled back.
        if (
            self._own_saver
            and not (checkpoint or place.is_running)
            and place.position.checkpoint_id
        ):
            head = place.position.checkpoint_id
            return {"configurable": self._root | {"checkpoint_id": head}}
        return {"configurable": self._root | checkpoint}

    async def _is_ours(self) -> bool:
        """Whether the checkpoints under this id belong to this thread.

        A graph's own checkpointer can hold someone else's conversation under the same id.
        """
        if self._own_saver is None or self._place.position.checkpoint_id:
            return True
        head = await self._own_saver.aget_tuple({"configurable": self._root})
        return head is not None and head.metadata.get(STAMP) == self._place.incarnation

    def _json(self, snapshot: StateSnapshot) -> Json:
        state, place = state_json(snapshot, show_errors=self._show_errors), self._place
        is_last = state["checkpoint_id"] == place.position.checkpoint_id and not place.is_running
        if is_last and state["interrupts"] and not place.is_waiting:
            return state | {"next": [], "tasks": [], "interrupts": []}
        if is_last and (additions := place.additions):
            for holder in (state, *state["tasks"]):
                holder["interrupts"] = annotated(to_json(holder["interrupts"]), additions)
            for holder in (state, *state["tasks"][-1:]):
                holder["interrupts"] += budget_pauses(additions)
        return state


@contextmanager
def _refusing_unreadable() -> Iterator[None]:
    """The subgraph may be unknown, or two commands may have updated one key at one checkpoint."""
    try:
        yield
    except (ValueError, InvalidUpdateError) as error:
        raise Refusal(400, "", f"The checkpoint cannot be read: {error}") from error

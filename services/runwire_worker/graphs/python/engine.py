"""Runs a Python graph, in the worker's own process."""

import copy
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.runtime import RunControl
from langgraph.store.base import BaseStore
from langgraph.types import StateSnapshot, StreamMode

from runwire_worker.graphs.langgraph.internals import AnyPregel, with_open_start
from runwire_worker.graphs.langgraph.language import Breakpoints, Supersteps
from runwire_worker.graphs.langgraph.own_checkpointer import Saver


class PythonEngine:
    """Implements `Engine`."""

    def __init__(
        self, graph: AnyPregel, saver: Saver, store: BaseStore | None, breakpoints: Breakpoints
    ) -> None:
        self._graph = graph = copy.copy(graph)
        graph.checkpointer, graph.store = saver, store
        self._own_before = breakpoints.before
        self._before = [] if breakpoints.before == "*" else [*breakpoints.before]
        """LangGraph reads this very list before each step."""
        graph.interrupt_before_nodes = "*" if breakpoints.before == "*" else self._before
        graph.interrupt_after_nodes = breakpoints.after
        self._control = RunControl()

    def stream(
        self,
        graph_input: Any,
        config: RunnableConfig,
        *,
        context: Any,
        modes: Sequence[StreamMode],
        interrupt_before: Literal["*"] | Sequence[str] | None,
        with_task_inputs: bool,
    ) -> AsyncGenerator[Any, None]:
        parts = self._graph.astream(
            graph_input,
            config,
            context=context,
            stream_mode=list(modes),
            subgraphs=True,
            version="v2",
            durability="sync",
            control=self._control,
            interrupt_before=interrupt_before,
        )
        assert isinstance(parts, AsyncGenerator)
        return parts

    def drain(self) -> None:
        self._control.request_drain()

    def stop_before(self, node: str, *, wanted: bool) -> None:
        if self._own_before != "*":
            self._before[:] = [*self._own_before, node] if wanted else self._own_before

    async def state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return await self._graph.aget_state(config, subgraphs=subgraphs)

    def history(
        self,
        config: RunnableConfig,
        *,
        metadata: dict[str, Any],
        before: RunnableConfig | None,
        limit: int,
    ) -> AsyncIterator[StateSnapshot]:
        return self._graph.aget_state_history(
            config, filter=metadata or None, before=before, limit=limit
        )

    async def update(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        return await self._graph.abulk_update_state(config, supersteps)

    async def set_values(self, config: RunnableConfig, values: dict[str, Any]) -> None:
        await with_open_start(self._graph).aupdate_state(config, values, as_node=START)

    def breakpoints_at(self, path: Sequence[str]) -> Breakpoints | None:
        if not path:
            return Breakpoints(self._own_before, self._graph.interrupt_after_nodes)
        return None if (graph := subgraph_at(self._graph, path)) is None else breakpoints_of(graph)


def breakpoints_of(graph: AnyPregel) -> Breakpoints:
    return Breakpoints(graph.interrupt_before_nodes, graph.interrupt_after_nodes)


def subgraph_at(graph: AnyPregel, path: Sequence[str]) -> AnyPregel | None:
    """The graph that is in these nested nodes, if LangGraph can see one there."""
    for node in path:
        subgraph = next((inner for _, inner in graph.get_subgraphs(namespace=node)), None)
        if not isinstance(subgraph, Pregel):
            return None
        graph = subgraph
    return graph

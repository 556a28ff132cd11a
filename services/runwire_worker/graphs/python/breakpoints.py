"""Finds the static breakpoint that a graph has stopped at. LangGraph records nothing for one."""

import hashlib
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from runwire_worker.graphs.parts import BreakpointReached
from runwire_worker.graphs.python.internals import AnyPregel


async def find_breakpoint(root: AnyPregel, config: RunnableConfig) -> BreakpointReached | None:
    return await _find(root, root, await root.aget_state(config, subgraphs=True))


def breakpoint_at(snapshot: StateSnapshot) -> BreakpointReached:
    checkpoint = snapshot.config["configurable"]["checkpoint_id"]
    return BreakpointReached(hashlib.sha256(checkpoint.encode()).hexdigest()[:32], [*snapshot.next])


async def _find(root: AnyPregel, graph: Any, snapshot: StateSnapshot) -> BreakpointReached | None:
    begun = False
    for task in snapshot.tasks:
        inner = task.state
        if isinstance(inner, StateSnapshot) and inner.created_at:
            subgraph = next((found for _, found in graph.get_subgraphs(namespace=task.name)), None)
            if isinstance(subgraph, Pregel) and (found := await _find(root, subgraph, inner)):
                return found
            begun = True
        begun = begun or bool(task.interrupts)
    if begun or not snapshot.next:
        return None
    if _names_any(graph.interrupt_before_nodes, snapshot.next):
        return breakpoint_at(snapshot)
    if graph.interrupt_after_nodes and snapshot.parent_config:
        last = [task.name for task in (await root.aget_state(snapshot.parent_config)).tasks]
        if _names_any(graph.interrupt_after_nodes, last):
            return breakpoint_at(snapshot)
    return None


def _names_any(breakpoints: Any, nodes: Sequence[str]) -> bool:
    return any(node != START and (breakpoints == "*" or node in breakpoints) for node in nodes)

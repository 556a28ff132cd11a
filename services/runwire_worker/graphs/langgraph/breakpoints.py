"""Finds the static breakpoint that a graph has stopped at. LangGraph records nothing for one."""

import hashlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.types import StateSnapshot

from runwire_worker.graphs.langgraph.language import Engine
from runwire_worker.graphs.parts import BreakpointReached

JumpsAt = Callable[[RunnableConfig], Awaitable[Collection[str]]]
"""Gives the nodes of a client's `goto` at a checkpoint. A state has no tasks for them."""


async def find_breakpoint(
    engine: Engine, config: RunnableConfig, jumps_at: JumpsAt
) -> BreakpointReached | None:
    return await _find(engine, jumps_at, (), await engine.state(config, subgraphs=True))


def breakpoint_at(snapshot: StateSnapshot) -> BreakpointReached:
    checkpoint = snapshot.config["configurable"]["checkpoint_id"]
    return BreakpointReached(hashlib.sha256(checkpoint.encode()).hexdigest()[:32], [*snapshot.next])


async def _find(
    engine: Engine, jumps_at: JumpsAt, path: tuple[str, ...], snapshot: StateSnapshot
) -> BreakpointReached | None:
    """`snapshot` is the state of the subgraph in the nested nodes of `path`."""
    if (breakpoints := engine.breakpoints_at(path)) is None:
        return None
    begun = False
    for task in snapshot.tasks:
        inner = task.state
        if isinstance(inner, StateSnapshot) and inner.created_at:
            if reached := await _find(engine, jumps_at, (*path, task.name), inner):
                return reached
            begun = True
        begun = begun or bool(task.interrupts)
    if begun or not snapshot.next:
        return None
    if _names_any(breakpoints.before, snapshot.next):
        return breakpoint_at(snapshot)
    if breakpoints.after and snapshot.parent_config:
        last = [task.name for task in (await engine.state(snapshot.parent_config)).tasks]
        if _names_any(breakpoints.after, [*last, *await jumps_at(snapshot.parent_config)]):
            return breakpoint_at(snapshot)
    return None


def _names_any(breakpoints: Any, nodes: Sequence[str]) -> bool:
    return any(node != START and (breakpoints == "*" or node in breakpoints) for node in nodes)

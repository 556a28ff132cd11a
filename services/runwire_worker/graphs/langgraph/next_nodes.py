"""Compares the nodes that a checkpoint is to go on with, and the graph that would do that.

LangGraph lists only the tasks of nodes that the graph has. It drops any other without a word.
"""

from collections.abc import Iterator

from langgraph.types import StateSnapshot

from runwire_worker.graphs.interface import StepChanges
from runwire_worker.graphs.langgraph import checkpoint_nodes
from runwire_worker.graphs.langgraph.language import CompiledGraph, NodePath
from runwire_worker.graphs.langgraph.own_checkpointer import Saver


def _graphs_in(
    snapshot: StateSnapshot, path: NodePath = ()
) -> Iterator[tuple[NodePath, StateSnapshot]]:
    """The root graph's state, and then those of the subgraphs that are under way."""
    if snapshot.created_at:
        yield path, snapshot
        for task in snapshot.tasks:
            if isinstance(task.state, StateSnapshot):
                yield from _graphs_in(task.state, (*path, task.name))


async def step_changes(
    compiled: CompiledGraph, saver: Saver, snapshot: StateSnapshot
) -> StepChanges:
    """`snapshot` must have the states of subgraphs. A node of one is named as `outer/inner`."""
    gone, has_step = [], bool(snapshot.tasks)
    for path, state in _graphs_in(snapshot):
        nodes, saved = compiled.nodes_at(path), await saver.aget_tuple(state.config)
        if nodes is not None and saved:
            lost = checkpoint_nodes.due_nodes(saved, compiled.read_write).difference(nodes)
            # A join's channel is named for all its branches, so it is lost if one of them changes.
            awaited, kept = (
                checkpoint_nodes.awaited_nodes(saved, compiled.read_write),
                compiled.channels_at(path),
            )
            lost.update(node for channel, node in awaited.items() if channel not in kept)
            gone += ["/".join((*path, node)) for node in sorted(lost)]
            has_step |= not checkpoint_nodes.jumped_to(saved, compiled.read_write).isdisjoint(nodes)
    return StepChanges(gone, not has_step, asking_code(compiled, snapshot))


def all_nodes(compiled: CompiledGraph, path: NodePath = ()) -> Iterator[str]:
    """The nodes of a graph and of its subgraphs, named as in `step_changes`."""
    for node in compiled.nodes_at(path) or ():
        if not node.startswith("__"):
            yield "/".join((*path, node))
            yield from all_nodes(compiled, (*path, node))


def asking_code(compiled: CompiledGraph, snapshot: StateSnapshot) -> dict[str, str]:
    """A subgraph's interrupt is on the task that runs the subgraph too. The innermost counts."""
    asking = {
        interrupt.id: (*path, task.name)
        for path, state in _graphs_in(snapshot)
        for task in state.tasks
        for interrupt in task.interrupts
    }
    digests = {path: compiled.code_of(path) for path in set(asking.values())}
    return {source: digest for source, path in asking.items() if (digest := digests[path])}

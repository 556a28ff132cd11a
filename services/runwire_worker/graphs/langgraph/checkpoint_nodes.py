"""Reads from a stored checkpoint which nodes it leads to, with no graph at hand.

It goes by how LangGraph names its channels, which is not documented.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from langgraph._internal._constants import NULL_TASK_ID
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START
from langgraph.types import Send


def due_nodes(saved: CheckpointTuple, read: Callable[[Any], Any]) -> set[str]:
    """The nodes that a checkpoint's step is to run, whichever graph wrote it.

    They are named by the channels that the step before wrote, which have the highest version. An
    older one can be left from a node that a deploy removed. `read` decodes a channel's value.
    """
    values, numbers = saved.checkpoint["channel_values"], _version_numbers(saved)
    newest = max(numbers.values(), default=0)
    written = (item for item in values.items() if numbers.get(item[0]) == newest)
    return _triggered_by(written, read) | jumped_to(saved, read)


def awaited_nodes(saved: CheckpointTuple, read: Callable[[Any], Any]) -> dict[str, str]:
    """The nodes that an earlier step of this turn has led to, and that wait for a later one.

    Those are deferred nodes, and joins that lack a branch. Each is given by its channel.
    """
    numbers, nodes = _version_numbers(saved), {}
    for channel, value in saved.checkpoint["channel_values"].items():
        if not channel.startswith(("join:", "branch:to:")):
            continue
        match read(value):
            case [list() | set() as arrived, bool()]:  # A join of a deferred node.
                waits = bool(arrived)
            case arrived:
                waits = bool(arrived) and isinstance(arrived, list | tuple | set)
        if waits and numbers.get(channel, 0) >= numbers.get(START, 0):
            nodes[channel] = channel.rpartition(":")[2]
    return nodes


def _version_numbers(saved: CheckpointTuple) -> dict[str, int]:
    versions = saved.checkpoint["channel_versions"]
    return {channel: int(str(version).partition(".")[0]) for channel, version in versions.items()}


def jumped_to(saved: CheckpointTuple, read: Callable[[Any], Any]) -> set[str]:
    """The nodes of a client's `goto` at this checkpoint. A state has no tasks for them."""
    writes = saved.pending_writes or ()
    return _triggered_by((write[1:] for write in writes if write[0] == NULL_TASK_ID), read)


def _triggered_by(writes: Iterable[tuple[str, Any]], read: Callable[[Any], Any]) -> set[str]:
    nodes: set[str] = set()
    for channel, value in writes:
        if channel.startswith("branch:to:"):
            nodes.add(channel.removeprefix("branch:to:"))
        elif channel.startswith("join:"):
            starts, _, node = channel.removeprefix("join:").rpartition(":")
            if sorted(starts.split("+")) == sorted(map(str, read(value))):
                nodes.add(node)
        elif channel == "__pregel_tasks":
            nodes.update(_sent_to(read(value)))
    return {node for node in nodes if not node.startswith("__")}


def _sent_to(sends: Any) -> Iterator[str]:
    match sends:
        case Send(node=node) | {"node": str(node)}:
            yield node
        case list() | tuple():
            for send in sends:
                yield from _sent_to(send)


def is_state_key(channel: str) -> bool:
    return not channel.startswith(("branch:", "join:", "start:", "__"))

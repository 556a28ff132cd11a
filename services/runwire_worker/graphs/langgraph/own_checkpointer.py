"""Support for a graph that brings its own durable checkpointer.

That checkpointer can hold threads that Runwire knows nothing of. Runwire stamps the checkpoints
that it causes, and neither continues nor deletes a conversation without its stamp, unless that was
imported.
"""

from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from runwire.core.thread import Thread

STAMP = "runwire_incarnation"
"""The metadata key under which a checkpoint names its thread's incarnation."""


Saver = BaseCheckpointSaver[Any]


def root_of(thread_id: str, checkpoint: str | None = None) -> RunnableConfig:
    place = {"checkpoint_id": checkpoint} if checkpoint else {}
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", **place}}


async def is_foreign(saver: Saver, thread: Thread) -> bool:
    """Whether the checkpointer has a conversation under this id that the thread log lacks."""
    if thread.imported or thread.state.position.checkpoint_id:
        return False
    await purge_deleted(saver, thread)
    head = await saver.aget_tuple(root_of(thread.id))
    return head is not None and not await _has_stamp(saver, thread.id, thread.incarnation)


async def purge_deleted(saver: Saver, thread: Thread) -> None:
    """Delete the conversation under this id, but only if it belongs to a deleted thread."""
    if thread.tombstone is None or thread.imported:
        return
    stamped = [await _has_stamp(saver, thread.id, key) for key in thread.tombstone.incarnations]
    imported = [await saver.aget_tuple(root_of(thread.id, c)) for c in thread.tombstone.checkpoints]
    if any(stamped) or any(imported):
        await saver.adelete_thread(thread.id)


async def _has_stamp(saver: Saver, thread_id: str, incarnation: str) -> bool:
    stamped = saver.alist(root_of(thread_id), filter={STAMP: incarnation}, limit=1)
    async with aclosing(stamped):  # type: ignore[type-var]
        return await anext(stamped, None) is not None

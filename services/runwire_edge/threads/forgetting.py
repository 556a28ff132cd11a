"""Deletes a thread when the store has no room even for its tombstone.

The thread's data and its log are removed outright. Other edges would learn of a delete from the
tombstone, so they are told by a plain message, and drop the thread from their memory and their
index. One that misses the message is put right by the tombstone, which follows once there is room.
"""

import asyncio
import time
from contextlib import suppress

import msgspec

from runwire.core.records import Deleted
from runwire.core.thread import Thread
from runwire.nats.connection import StoreFull
from runwire.nats.fast_client import Incoming
from runwire.storage.threads.purge import Purge
from runwire_edge.threads.store import ThreadStore

_TRY_EVERY = 1.0


async def forget_thread(store: ThreadStore, thread: Thread) -> None:
    bus, ids = store.resources.bus, (thread.agent, thread.id)
    log, owed = store.logs.get(*ids), thread.tombstone_at(time.time())
    await Purge(bus, *ids).all_before(log.seq + 1)
    store.resources.tasks.start("store a tombstone", _store_tombstone(store, thread, owed))
    await bus.publish(_subject(store), msgspec.json.encode([*ids, thread.incarnation]))
    await _drop(store, *ids, thread.incarnation)


async def follow_forgetting(store: ThreadStore) -> None:
    async def receive(message: Incoming) -> None:
        ids = msgspec.json.decode(message.data, type=tuple[str, str, str])
        store.resources.tasks.start("forget a thread", _drop(store, *ids))

    unsubscribe = await store.resources.bus.subscribe(_subject(store), receive)
    try:
        await asyncio.Event().wait()
    finally:
        await unsubscribe()


def _subject(store: ThreadStore) -> str:
    return store.resources.bus.subjects.of("log", "forgotten")


async def _drop(store: ThreadStore, agent: str, thread_id: str, incarnation: str) -> None:
    await store.logs.get(agent, thread_id).check_history()
    await store.index.remove(agent, thread_id, incarnation)


async def _store_tombstone(store: ThreadStore, thread: Thread, owed: Deleted) -> None:
    def unless_reused(current: Thread) -> Deleted | None:
        return None if current.exists else owed

    while True:
        await asyncio.sleep(_TRY_EVERY)
        with suppress(StoreFull):
            await store.logs.get(thread.agent, thread.id).append(unless_reused)
            return

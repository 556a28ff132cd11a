"""Requests share the subscriptions of a thread."""

import asyncio
import itertools

import pytest

from runwire.storage.runs.streams import StreamKind
from runwire.storage.threads.cache import ThreadCache
from runwire.tasks import Tasks
from runwire_edge.threads.watch import ThreadWatches


@pytest.mark.parametrize("subjects", [1, 2], ids=["the log", "a feed"])
async def test_if_the_first_user_is_cancelled_while_subscribing_the_second_subscribes(
    bus, subjects
):
    watches, subscribe = ThreadWatches(ThreadCache(bus), Tasks()), bus.subscribe
    calls, is_stuck, is_open = itertools.count(1), asyncio.Event(), asyncio.Event()

    async def stuck_once(*arguments):
        if next(calls) == subjects:
            is_stuck.set()
            await asyncio.Future()
        return await subscribe(*arguments)

    async def use():
        async with watches.of("a", "t") as watch, watch.feed("r", StreamKind.EVENTS):
            is_open.set()
            await asyncio.Future()

    bus.subscribe = stuck_once
    first, second = asyncio.create_task(use()), asyncio.create_task(use())
    await is_stuck.wait()
    first.cancel()
    await is_open.wait()
    assert [subject for subject, _ in bus.subscriptions] == [
        "runwire.log.a.t",
        "runwire.live.a.t.r",
    ]
    second.cancel()
    await asyncio.wait([first, second])
    assert bus.subscriptions == []

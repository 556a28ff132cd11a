import asyncio

from runwire.tasks import Tasks


async def test_an_essential_loop_that_raises_is_started_again(caplog):
    starts, healthy, tasks = [], asyncio.Event(), Tasks()

    async def loop():
        starts.append(None)
        if len(starts) < 3:
            raise RuntimeError("broken")
        healthy.set()
        await asyncio.Event().wait()

    tasks.start_loop("pull work", loop)
    await asyncio.wait_for(healthy.wait(), 10)
    await tasks.cancel()
    assert (len(starts), len(tasks)) == (3, 0)
    assert caplog.text.count("Failed to pull work; starting again") == 2

"""Background tasks whose failures are always seen."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

log = logging.getLogger("runwire")

_Result = TypeVar("_Result")

_FIRST_RESTART_DELAY = 0.1
_LONGEST_RESTART_DELAY = 10.0


class Tasks:
    """A group of tasks. If one fails, the failure is logged and the others go on."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._done)
        return task

    def start_loop(self, name: str, loop: Callable[[], Awaitable[None]]) -> None:
        """Run an endless loop that the process depends on, and restart it whenever it raises."""
        self.start(name, _restart_on_failure(name, loop))

    async def wait(self, timeout: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.wait(2)

    def _done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Failed to %s", task.get_name(), exc_info=error)


async def _restart_on_failure(name: str, loop: Callable[[], Awaitable[None]]) -> None:
    delay = _FIRST_RESTART_DELAY
    while True:
        started = time.monotonic()
        try:
            return await loop()
        except Exception:
            if time.monotonic() - started > _LONGEST_RESTART_DELAY:
                delay = _FIRST_RESTART_DELAY
            log.exception("Failed to %s; starting again in %.1f s", name, delay)
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LONGEST_RESTART_DELAY)


async def until_stopped(work: Coroutine[Any, Any, None], stop: asyncio.Event) -> None:
    """Run until the work ends or `stop` is set. A failure of the work is raised."""
    await until_first_ends(work, stop.wait())


async def until_first_ends(*works: Coroutine[Any, Any, object]) -> None:
    """Run until one coroutine ends, and cancel the others. If it failed, raise its error."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    await asyncio.wait(tasks, timeout=2)
    for task in done:
        task.result()


def run_from_thread(
    loop: asyncio.AbstractEventLoop, work: Callable[[], Coroutine[Any, Any, _Result]]
) -> _Result:
    """Serve a synchronous call to a store on the event loop that owns the store."""
    with suppress(RuntimeError):
        if asyncio.get_running_loop() is loop:
            raise asyncio.InvalidStateError(
                "A synchronous call to the store would block the event loop."
                " In async code, use `await store.aget(...)`, `aput` or `asearch`."
            )
    return asyncio.run_coroutine_threadsafe(work(), loop).result()

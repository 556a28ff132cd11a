"""Records which run's code is executing, as evidence in case the process dies or stalls.

A run executes in two places: in tasks on the event loop, and in the threads of the default
executor, where sync tools and nodes run. Both inherit the context of the run that started them.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from runwire_worker.supervisor.shared_state import SharedState

_Result = TypeVar("_Result")


class ExitCalled(RuntimeError):
    """An agent's code raised `SystemExit` or `KeyboardInterrupt`."""


class _Activity:
    def __init__(self, state: SharedState, slot: int) -> None:
        self.state, self.slot = state, slot
        self._threads, self._over = 0, False
        self._lock = threading.Lock()

    def in_thread(self, work: Callable[[], _Result]) -> _Result:
        self._count_thread(1)
        try:
            return work()
        finally:
            self._count_thread(-1)

    def end(self) -> None:
        """Stop marking the slot. A thread can outlive its run, and the next run gets that slot."""
        with self._lock:
            self._over = True
            self.state.set_thread_start(self.slot, 0)

    def _count_thread(self, change: int) -> None:
        with self._lock:
            self._threads += change
            if not self._over and (change > 0 or not self._threads):
                self.state.set_thread_start(self.slot, time.monotonic() if self._threads else 0)


_current: ContextVar[_Activity | None] = ContextVar("runwire.activity", default=None)


@contextmanager
def attributed_to(state: SharedState, slot: int) -> Iterator[None]:
    """Attribute the tasks and threads that start in this context to the run in a slot."""
    token = _current.set(activity := _Activity(state, slot))
    try:
        yield
    finally:
        activity.end()
        _current.reset(token)


class _Marked(Coroutine[Any, Any, Any]):
    """A task's coroutine, which marks its run as executing during each step."""

    __slots__ = ("_inner", "_slot", "_state")

    def __init__(self, inner: Any, activity: _Activity) -> None:
        self._inner, self._state, self._slot = inner, activity.state, activity.slot

    def send(self, value: Any, *, throws: bool = False) -> Any:
        """This runs several times for each token, so it calls as little as it can."""
        self._state.enter_loop(self._slot)
        try:
            return self._inner.throw(value) if throws else self._inner.send(value)
        except (SystemExit, KeyboardInterrupt) as error:
            # asyncio would let these two end the event loop, and with it every run.
            raise ExitCalled(f"The agent's code raised {error!r}") from error
        finally:
            self._state.leave_loop()

    def throw(self, error: Any, *_: Any) -> Any:
        return self.send(error, throws=True)

    def close(self) -> None:
        self._inner.close()

    def __await__(self) -> Any:
        return self._inner.__await__()

    def __getattr__(self, name: str) -> Any:
        """Debuggers and anyio look at the frame of a task's coroutine."""
        return getattr(self._inner, name)


class _Executor(ThreadPoolExecutor):
    def submit(self, work: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if activity := _current.get():
            return super().submit(activity.in_thread, partial(work, *arguments, **keywords))
        return super().submit(work, *arguments, **keywords)


def _create_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    context = options.get("context")
    activity = _current.get() if context is None else context.get(_current)
    return asyncio.Task(_Marked(work, activity) if activity else work, loop=loop, **options)


def record_activity(threads: int) -> None:
    """Set up the running event loop, with an executor of this many threads."""
    loop = asyncio.get_running_loop()
    loop.set_task_factory(_create_task)
    loop.set_default_executor(_Executor(threads, "runwire-tool"))

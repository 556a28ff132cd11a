"""The large answers that an edge is sending: a thread's history or values, as events or as JSON.

Each stays in memory until its slowest reader has taken it. So readers of the same one share it, and
all together have a limit. At the limit, new readers wait and stalled viewers are dropped.
"""

import asyncio
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from runwire_edge.nats_guard import unavailable

LARGE = 64 << 10
_PATIENCE = 10.0

Extra = TypeVar("Extra")


@dataclass(eq=False)
class _Answer:
    data: bytes
    extra: Any
    readers: int = 0


class LargeAnswers:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._size = 0
        self._answers: dict[Hashable, _Answer] = {}
        self._building: weakref.WeakValueDictionary[Hashable, asyncio.Lock]
        self._building = weakref.WeakValueDictionary()
        self._freed = asyncio.Event()
        self._waiting = 0

    @property
    def crowded(self) -> bool:
        return self._waiting > 0

    @asynccontextmanager
    async def shared(
        self,
        key: Hashable | None,
        build: Callable[[], Awaitable[tuple[bytes, Extra]]],
        patience: float = _PATIENCE,
    ) -> AsyncIterator[tuple[memoryview, Extra]]:
        """Hold what `build` gives. With no key it is built each time, and shared if it is equal.

        The view is released on leaving, so a caller cannot keep the memory by mistake.
        """
        async with nullcontext() if key is None else self._building.setdefault(key, asyncio.Lock()):
            key, answer, extra = await self._find_or_build(key, build, patience)
            answer.readers += 1
        try:
            with memoryview(answer.data) as view:
                yield view, extra
        finally:
            answer.readers -= 1
            if not answer.readers and self._answers.get(key) is answer:
                self._size -= len(self._answers.pop(key).data)
                self._freed.set()
                self._freed.clear()

    async def _find_or_build(
        self,
        key: Hashable | None,
        build: Callable[[], Awaitable[tuple[bytes, Extra]]],
        patience: float,
    ) -> tuple[Hashable, _Answer, Extra]:
        until = asyncio.get_running_loop().time() + patience
        while key not in self._answers:
            data, extra = await build()
            if (size := len(data)) < LARGE:
                return None, _Answer(data, extra), extra
            name = data if key is None else key
            if name not in self._answers and self._has_room(size):
                self._answers[name] = _Answer(data, extra)
                self._size += size
            if name in self._answers:
                shared = self._answers[name]
                return shared.data if key is None else key, shared, extra
            del data, name
            await self._until_room(size, until)
        return key, self._answers[key], self._answers[key].extra

    def _has_room(self, size: int) -> bool:
        return not self._size or self._size + size <= self._limit

    async def _until_room(self, size: int, until: float) -> None:
        self._waiting += 1
        try:
            async with asyncio.timeout_at(until):
                while not self._has_room(size):
                    await self._freed.wait()
        except TimeoutError:
            raise unavailable(
                "This edge is sending all the history that --snapshot-buffer allows."
            ) from None
        finally:
            self._waiting -= 1

"""Lists that fill as a run is read. Any reader pulls for all, and each has its own place."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from typing import Any, Generic, TypeVar

from runwire.agui import events as ev
from runwire.client.errors import Disconnected
from runwire.client.transport import Batches

Item = TypeVar("Item")

Blocking = Callable[[Coroutine[Any, Any, Any]], Any]
"""Runs a coroutine on another thread's loop, and gives its result."""


class Source:
    def __init__(self, batches: Batches, blocking: Blocking | None) -> None:
        self.receive: Callable[[ev.Event], None] = lambda _: None
        self.blocking = blocking
        self._batches = batches
        self._pull: asyncio.Task[None] | None = None
        self._closed = False

    def wait(self, condition: Callable[[], object]) -> None:
        if not condition():
            if self.blocking is None:
                raise TypeError("This run is async: read it with `async for` and `await`.")
            self.blocking(self.until(condition))

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._closed:
                raise Disconnected("This client has closed the run's stream.")
            # A pull that failed stays, so that every reader gets its error.
            self._pull = pull = self._pull or asyncio.create_task(self._next())
            await asyncio.wait([pull])
            if not pull.cancelled():
                pull.result()

    async def close(self) -> None:
        self._closed = True
        if self._pull:
            self._pull.cancel()
            await asyncio.wait([self._pull])
        await self._batches.aclose()

    async def _next(self) -> None:
        events = await anext(self._batches, None)
        if events is None:
            raise Disconnected("The stream ended before its run did.")
        for event in events:
            self.receive(event)
        if events and isinstance(events[-1], ev.Terminal):
            await self._batches.aclose()
        self._pull = None


class Stream(Generic[Item]):
    """Read it with `for`, or with `async for` in the async client."""

    def __init__(self, source: Source, shown: Callable[[Item], bool] = lambda _: True) -> None:
        self.items: list[Item] = []
        self.done = False
        self._source = source
        self._shown = shown
        self._whole: Stream[Item] | None = None

    def where(self, shown: Callable[[Item], bool]) -> "Stream[Item]":
        """Some of its items, as they come."""
        some = Stream(self._source, shown)
        some.items, some._whole = self.items, self
        return some

    def __iter__(self) -> Iterator[Item]:
        at = 0
        while True:
            self._source.wait(self._has(at))
            if at >= len(self.items):
                return
            if self._shown(item := self.items[at]):
                yield item
            at += 1

    async def __aiter__(self) -> AsyncIterator[Item]:
        at = 0
        while True:
            await self._source.until(self._has(at))
            if at >= len(self.items):
                return
            if self._shown(item := self.items[at]):
                yield item
            at += 1

    def _has(self, at: int) -> Callable[[], bool]:
        return lambda: at < len(self.items) or (self._whole or self).done


class Text(Stream[str]):
    """Its deltas when iterated, and the whole text with `str()` or `await`."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, bool)

    def restate(self, whole: str) -> None:
        """Change the text, and keep the places of those who are reading its deltas."""
        self.items[:] = [whole, *[""] * (len(self.items) - 1)]

    def __str__(self) -> str:
        if self._source.blocking:
            self._source.wait(lambda: self.done)
        return "".join(self.items)

    def __await__(self) -> Generator[Any, None, str]:
        yield from self._source.until(lambda: self.done).__await__()
        return "".join(self.items)

    def __repr__(self) -> str:
        return repr("".join(self.items))

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Text) and str(self) == str(other)

    def __contains__(self, part: str) -> bool:
        return part in str(self)

    def __bool__(self) -> bool:
        return bool(str(self))

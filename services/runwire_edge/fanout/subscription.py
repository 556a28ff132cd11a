"""A subscription that several requests use at once."""

import asyncio
from collections.abc import Awaitable, Callable

from runwire.nats.fast_client import Unsubscribe


class SharedSubscription:
    """It lasts from its first user to its last, whichever of them is cancelled on the way."""

    def __init__(
        self, subscribe: Callable[[], Awaitable[Unsubscribe]], on_unused: Callable[[], object]
    ) -> None:
        """`on_unused` is called as the last user leaves. The object is not used again after it."""
        self._subscribe, self._on_unused = subscribe, on_unused
        self._unsubscribe: Unsubscribe | None = None
        self._subscribing = asyncio.Lock()
        self._users = 0

    async def __aenter__(self) -> None:
        self._users += 1
        try:
            async with self._subscribing:
                if self._unsubscribe is None:
                    self._unsubscribe = await self._subscribe()
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            self._on_unused()
            if self._unsubscribe is not None:
                await self._unsubscribe()

"""HTTP to an edge, tried again until patience runs out. Every request is safe to repeat."""

import asyncio
import io
import random
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from yarl import URL

from runwire.agui import events as ev
from runwire.client.errors import Disconnected, Refused
from runwire.client.reading import EventReader

# An edge sends a keep-alive every 15 s by default.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=90)
_OURS = ("application/json", "text/event-stream")
_PASSING = (502, 503, 504)
# A first connection that fails is most often a wrong URL, so that is reported sooner.
_FIRST_PATIENCE = 1.0

# A stream that is dropped half read is closed by its loop. The collector must not come first.
_open_requests: dict[AsyncExitStack, asyncio.AbstractEventLoop] = {}

Batches = AsyncGenerator[list[ev.Event], None]


class _Held(AsyncExitStack):
    """Not a generator: the collector would close that at the same time as the one that uses it."""

    def __init__(self) -> None:
        super().__init__()
        _open_requests[self] = asyncio.get_running_loop()
        self.callback(_open_requests.pop, self)


async def close_requests() -> None:
    """Close all that is open on this loop."""
    for request, loop in list(_open_requests.items()):
        if loop is asyncio.get_running_loop():
            await request.aclose()


def path_of(*segments: str) -> str:
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)


class Frames:
    """Parses SSE. Events with no cursor wait for the next cursor: a reconnect repeats them."""

    def __init__(self, cursor: str | None) -> None:
        self.cursor = cursor
        self._partial: list[bytes] = []
        self._held: list[ev.Event] = []
        self._id: str | None = None
        self._data: list[bytes] = []
        self._reader = EventReader()

    def feed(self, chunk: bytes) -> list[ev.Event]:
        self._partial.append(chunk)
        if b"\n" not in chunk:
            return []
        *lines, rest = b"".join(self._partial).split(b"\n")
        self._partial = [rest]
        events: list[ev.Event] = []
        for line in lines:
            field, _, value = line.removesuffix(b"\r").partition(b":")
            if field == b"id":
                self._id = value.strip().decode()
            elif field == b"data":
                self._data.append(value)
            elif not line.strip():
                events += self._end_frame()
        return events

    def rest(self) -> list[ev.Event]:
        """At a clean close, the events with no cursor, if they end a run."""
        return self._held if self._held and isinstance(self._held[-1], ev.Terminal) else []

    def _end_frame(self) -> list[ev.Event]:
        if self._data:
            self._held += self._reader.read(b"\n".join(self._data))
            self._data = []
        if not self._id:
            return []
        events, self.cursor, self._id, self._held = self._held, self._id, None, []
        return events


class Transport:
    def __init__(self, url: str, headers: Mapping[str, str], patience: float) -> None:
        self._url = URL(url if "://" in url else f"http://{url}")
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ValueError(f"{url!r} is not the URL of an edge, such as http://127.0.0.1:8420.")
        self._headers = {"Content-Type": "application/json", **headers}
        self._patience = patience
        self._reached = False

    async def json(self, method: str, path: str, body: Any = None) -> Any:
        failing = _Failing()
        while True:
            try:
                async with _Held() as resources:
                    data = None if body is None else msgspec.json.encode(body)
                    response = await self._open(resources, method, path, data)
                    return None if response.status == 204 else await response.json()
            except (aiohttp.ClientError, TimeoutError, Refused) as error:
                await self._wait(failing, error)

    async def pages(
        self, path: str, field: str, query: dict[str, str]
    ) -> AsyncGenerator[Any, None]:
        """The items of a listing. Pages are fetched as they are needed."""
        while True:
            page = await self.json("GET", f"{path}?{urlencode(query)}")
            for item in page[field]:
                yield item
            if not page["nextCursor"]:
                return
            query = query | {"cursor": page["nextCursor"]}

    async def stream(
        self, path: str, start: tuple[str, bytes] | None = None, *, endless: bool = False
    ) -> Batches:
        """Yield a stream's events, and reconnect whenever it is cut.

        An empty batch is yielded when the headers arrive. `start` is the POST that opens the
        stream. Once there is a cursor, a GET of `path` continues it. An `endless` stream is also
        reconnected after a clean close.
        """
        cursor, failing, open_run = None, _Failing(), start is not None
        while True:
            frames = Frames(cursor)
            target, body = start if start and not cursor else (path, None)
            try:
                async with _Held() as resources:
                    method = "POST" if body else "GET"
                    response = await self._open(resources, method, target, body, cursor)
                    yield []
                    async for chunk in response.content.iter_any():
                        failing = _Failing()
                        if events := frames.feed(chunk):
                            cursor, open_run = (
                                frames.cursor,
                                not isinstance(events[-1], ev.Terminal),
                            )
                            yield events
                if not endless and (rest := frames.rest()):
                    open_run = False
                    yield rest
                # A proxy can turn a cut into a clean close.
                if not open_run and not endless:
                    return
                raise aiohttp.ServerDisconnectedError("the stream ended early")
            except (aiohttp.ClientError, TimeoutError, Refused) as error:
                await self._wait(failing, error)

    async def _open(
        self,
        resources: _Held,
        method: str,
        path: str,
        body: bytes | None = None,
        cursor: str | None = None,
    ) -> aiohttp.ClientResponse:
        url = URL(str(self._url).rstrip("/") + path, encoded=True)
        headers = self._headers | ({"Last-Event-ID": cursor} if cursor else {})
        data = io.BytesIO(body) if body else None
        response = await resources.enter_async_context(
            aiohttp.request(method, url, data=data, headers=headers, timeout=_TIMEOUT)
        )
        self._reached = True
        if response.status >= 400:
            raise _refusal(response.status, await response.read())
        if response.status != 204 and response.content_type not in _OURS:
            raise Refused(response.status, "not_runwire", f"{self._place()} is not an edge.")
        return response

    async def _wait(self, failing: "_Failing", error: Exception) -> None:
        patience = self._patience if self._reached else min(self._patience, _FIRST_PATIENCE)
        spent = failing.since() >= patience
        if isinstance(error, Refused) and (spent or error.status not in _PASSING):
            raise error
        if spent:
            cause = str(error) or type(error).__name__
            raise Disconnected(f"Cannot reach an edge at {self._place()}: {cause}") from error
        await asyncio.sleep(min(2.0, 0.1 + failing.since() / 2) * random.uniform(0.5, 1))

    def _place(self) -> URL:
        return self._url.with_user(None)


class _Failing:
    _began: float | None = None

    def since(self) -> float:
        """Seconds since the first of a row of failures."""
        self._began = self._began or time.monotonic()
        return time.monotonic() - self._began


def _refusal(status: int, body: bytes) -> Refused:
    with suppress(msgspec.DecodeError, LookupError, TypeError):
        error = msgspec.json.decode(body)["error"]
        return Refused(status, error["code"], error["message"])
    return Refused(status, "http_error", f"The server answered with HTTP status {status}.")

"""Reads a LangGraph server through its API, one page at a time. It changes nothing there."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote as escape

import aiohttp
import msgspec

from runwire.errors import SetupError
from runwire.sanitize import one_line

Json = dict[str, Any]

_PAGE = 100
_TIMEOUT = aiohttp.ClientTimeout(total=120)
_RETRY_DELAYS = (0.5, 2.0, 8.0)


class NotServed(SetupError):
    """The server has refused one request. Others may still work."""


def seconds_of(moment: str) -> float:
    parsed = datetime.fromisoformat(moment)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


class Server:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._http = aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT, trust_env=True)

    async def close(self) -> None:
        await self._http.close()

    async def count_threads(self) -> int:
        """0 if the server is too old to count."""
        try:
            return int(await self._ask("POST", "/threads/count", {}))
        except NotServed:
            return 0

    def threads(self) -> AsyncIterator[Json]:
        """By id, so that a run on the server moves no thread to another page."""
        return self._pages("/threads/search", {"sort_by": "thread_id", "sort_order": "asc"})

    async def thread(self, thread_id: str) -> Json:
        return dict(await self._ask("GET", f"/threads/{escape(thread_id, safe='')}?include=ttl"))

    async def state(self, thread_id: str) -> Json:
        return dict(await self._ask("GET", f"/threads/{escape(thread_id, safe='')}/state"))

    def assistants(self) -> AsyncIterator[Json]:
        return self._pages("/assistants/search", {"sort_by": "assistant_id", "sort_order": "asc"})

    async def versions(self, assistant_id: str) -> AsyncIterator[Json]:
        """`langgraph dev` answers 404 for an empty page, so none is asked for after version 1."""
        path = f"/assistants/{escape(assistant_id, safe='')}/versions"
        async for version in self._pages(path, {}):
            yield version
            if version["version"] == 1:  # The newest comes first.
                return

    def crons(self) -> AsyncIterator[Json]:
        return self._pages("/runs/crons/search", {"sort_by": "cron_id", "sort_order": "asc"})

    async def items(self) -> AsyncIterator[Json]:
        """A search covers nested namespaces too, so only the outermost are asked for."""
        async for namespace in self._pages("/store/namespaces", {"max_depth": 1}, "namespaces"):
            search = {"namespace_prefix": namespace, "refresh_ttl": False}
            async for item in self._pages("/store/items/search", search, "items"):
                yield item

    async def _pages(self, path: str, query: Json, field: str | None = None) -> AsyncIterator[Any]:
        offset = 0
        while True:
            answer = await self._ask("POST", path, query | {"limit": _PAGE, "offset": offset})
            if not (page := answer[field] if field else answer):
                return
            for entry in page:
                yield entry
            offset += len(page)

    async def _ask(self, method: str, path: str, body: Json | None = None) -> Any:
        for delay in (*_RETRY_DELAYS, None):
            try:
                request = self._http.request(
                    method, self._url + path, json=body, allow_redirects=False
                )
                async with request as response:
                    status, data = response.status, await response.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                if delay is None or isinstance(error, aiohttp.ClientConnectorError | ValueError):
                    raise SetupError(f"Cannot read from --from: {error or 'no answer'}.") from None
            else:
                if delay is None or status not in (429, 502, 503, 504):
                    break
            await asyncio.sleep(delay)
        text = one_line(data.decode(errors="replace"), 200)
        if status != 200:
            advice = " Give --from-key or --from-header." if status in (401, 403) else ""
            raise NotServed(f"The server has answered {path} with {status}: {text}.{advice}")
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            raise SetupError(f"--from is no LangGraph server. It has answered: {text}") from None

"""The requests that a JavaScript graph makes with an SDK client that has no URL.

They go the way of a Python graph's own requests, as the run's user. `child/hosting.mjs` sends them.
"""

import base64
from collections.abc import AsyncIterator
from typing import Any

import httpx
from langgraph_sdk import get_client


class ApiRequests:
    """Those of one invocation."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[httpx.Response, AsyncIterator[bytes]]] = {}

    async def answer(self, step: str, name: str, *request: Any) -> Any:
        """A request is sent, read piece by piece in base64, and closed, under one name."""
        if step == "send":
            method, target, headers, body = request
            http = get_client(api_key=None).http.client
            built = http.build_request(method, target, headers=headers, content=body)
            response = await http.send(built, stream=True)
            self._open[name] = response, response.aiter_bytes()
            return {"status": response.status_code, "headers": dict(response.headers)}
        if step == "read" and (piece := await anext(self._open[name][1], None)):
            return base64.b64encode(piece).decode()
        if opened := self._open.pop(name, None):
            await opened[0].aclose()
        return None

    async def aclose(self) -> None:
        for name in list(self._open):
            await self.answer("close", name)

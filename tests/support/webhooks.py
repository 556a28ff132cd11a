"""A receiver of webhooks, on loopback."""

import asyncio
import json

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.processes import eventually

LOCAL = {"require_https": False, "disable_loopback": False}
"""The `webhooks.url` of a project whose clients may name such a receiver."""


class Receiver:
    """Answers with the statuses that it is given, and then with 200. None never answers."""

    def __init__(self, *statuses, port=None):
        self.statuses, self.got, self.port = list(statuses), [], port

    async def __aenter__(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/{path:.*}", self._take)
        self._server = TestServer(app, host="127.0.0.1", port=self.port)
        await self._server.start_server(shutdown_timeout=0.1)
        self.port, self.url = self._server.port, f"http://127.0.0.1:{self._server.port}/hook"
        return self

    async def __aexit__(self, *error):
        await self._server.close()

    async def _take(self, request):
        self.got.append((request.path, request.headers, await request.read()))
        if (status := self.statuses.pop(0) if self.statuses else 200) is None:
            await asyncio.Event().wait()
        return web.Response(status=status, headers={"Location": "/elsewhere"})

    async def bodies(self, count):
        await eventually(lambda: len(self.got) >= count)
        return [json.loads(body) for _, _, body in self.got]

"""A load balancer on loopback, which sends each request to the next edge."""

import itertools

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer


class Balancer:
    def __init__(self, edges):
        self.edges, self._turns = edges, itertools.count()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._pass_on)
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        self._server = TestServer(app, host="127.0.0.1")
        await self._server.start_server(shutdown_timeout=0.1)
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *error):
        await self._server.close()
        await self._http.close()

    async def _pass_on(self, request):
        url = self.edges[next(self._turns) % len(self.edges)].url + request.raw_path
        sent = {"headers": request.headers, "data": await request.read()}
        async with self._http.request(request.method, url, **sent) as answer:
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            try:
                async for data in answer.content.iter_any():
                    await response.write(data)
            except (aiohttp.ClientError, ConnectionError):
                if request.transport:
                    request.transport.abort()
        return response

"""LangSmith tracing needs only its own variables. The receiver here stands in for LangSmith."""

import signal

import pytest
from aiohttp import web

from runwire.http_server import serve_app
from tests.support.script import call, script


@pytest.fixture
async def langsmith():
    async def receive(request):
        if request.method == "POST":
            received.extend(await request.read())
        return web.json_response({})

    app, received = web.Application(client_max_size=1 << 26), bytearray()
    app.router.add_route("*", "/{path:.*}", receive)
    async with serve_app(app, "127.0.0.1", 0) as port:
        yield f"http://127.0.0.1:{port}", received


async def test_a_run_is_traced_also_if_its_worker_stops_at_once(own, langsmith):
    url, received = langsmith
    own.env |= {"LANGSMITH_TRACING": "true", "LANGSMITH_API_KEY": "key", "LANGSMITH_ENDPOINT": url}
    own.env["LANGSMITH_PROJECT"] = "tides"
    thread = (await own.start()).thread()
    run = await thread.run(script(call("echo", text="hi"), ["The ", "end"]))
    own.workers[0].signal(signal.SIGTERM)
    assert await own.workers[0].exited() == 0
    for part in (
        f'"thread_id":"{thread.id}"',
        f'"run_id":"{run.id}"',
        '"echo"',
        "tides",
        "The end",
    ):
        assert part.encode() in received

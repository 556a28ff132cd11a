"""A project's `http.app` behaves as under uvicorn. Each test runs on both."""

import asyncio
import json
import signal
import sys
import uuid
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from tests.support.processes import Process, eventually, free_port
from tests.support.stack import Stack

PROJECT = Path(__file__).parent / "routes"
MOST = 100_000
WITH_STORE = """
from langgraph.config import get_store
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

def use(request):
    store, place = get_store(), ("own", "x")
    store.put(place, "a", {"n": 1})
    seen = [store.get(place, "a").value, [item.key for item in store.search(("own",))]]
    seen.append(store.list_namespaces(prefix=("own",)))
    store.delete(place, "a")
    return JSONResponse([*seen, store.get(place, "a")])

app = Starlette(routes=[Route("/own", use)])
"""


class Server:
    def __init__(self, stack, process, url):
        self.stack, self.process, self._url, self.name = stack, process, url, None

    def url(self, route, name=None):
        return f"{self._url}/own/{route}?name={name or self.name}"

    async def notes(self, wanted):
        async def has_it():
            return (await self.stack.request("GET", self.url("read_note"))).body == wanted

        await eventually(has_it)


async def start(stack, kind):
    if kind == "runwire":
        await stack.start(workers=0, edge=("--project", PROJECT, "--max-body", MOST))
        return Server(stack, stack.edges[0], stack.edges[0].url)
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "app:app", "--port", port, "--app-dir", PROJECT]
    process = stack.keep(Process(stack.folder, command))
    await process.says("Uvicorn running")
    return Server(stack, process, f"http://127.0.0.1:{port}")


@pytest.fixture(scope="module", params=["uvicorn", "runwire"])
async def started(request, tmp_path_factory, fork_server):
    async with Stack(tmp_path_factory.mktemp("routes"), fork_server=fork_server) as stack:
        yield await start(stack, request.param)


@pytest.fixture
def server(started):
    started.name = uuid.uuid4().hex
    return started


async def test_a_background_task_outlasts_its_client(server):
    assert (await server.stack.request("POST", server.url("background"))).body == "hello"
    await server.notes("finished")


async def test_a_route_is_told_that_its_client_has_left_and_goes_on(server):
    waiting = asyncio.create_task(server.stack.request("GET", server.url("outlasting")))
    await server.notes("begun")
    waiting.cancel()
    await server.notes("went on")


async def test_a_stream_is_sent_as_it_comes_and_stops_when_its_client_leaves(server):
    async with server.stack.http.get(server.url("endless")) as response:
        assert await response.content.readline() == b"line\n"
    await server.notes("stopped")


async def test_a_stream_that_fails_is_cut(server):
    async with server.stack.http.get(server.url("cut")) as response:
        assert await response.content.readany() == b"first"
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


async def test_head_gets_the_headers_alone(server):
    async with server.stack.http.head(server.url("background")) as response:
        assert (response.content_length, await response.read()) == (len('"hello"'), b"")


async def test_an_upload_arrives_as_it_is_sent(server):
    async def pieces():
        yield b"x" * 10
        await server.notes(10)
        yield b"x" * 5

    assert (await server.stack.request("POST", server.url("upload"), data=pieces())).body == 15
    assert (await server.stack.request("POST", server.url("upload"))).body == 0


async def test_a_socket_carries_any_message_and_its_close_code(server):
    async with server.stack.http.ws_connect(server.url("echo"), protocols=["a", "b"]) as socket:
        assert socket.protocol == "b"
        for text in ("", "é" * 10_000):
            await socket.send_str(text)
            assert await socket.receive_str() == text
        await socket.send_bytes(b"")
        assert await socket.receive_bytes() == b""
        await socket.send_str("close")
        assert (await socket.receive())[:3] == (aiohttp.WSMsgType.CLOSE, 4001, "expired")


async def test_a_socket_is_told_how_its_client_closed(server):
    async with server.stack.http.ws_connect(server.url("echo"), protocols=["a"]) as socket:
        await socket.close(code=4002, message=b"bye")
    await server.notes([4002, "bye"])


async def test_firefox_can_open_a_socket(server):
    url = URL(server.url("echo"))
    reader, writer = await asyncio.open_connection(url.host, url.port)
    writer.write(
        f"GET {url.path_qs} HTTP/1.1\r\nHost: localhost\r\nConnection: keep-alive, Upgrade\r\n"
        "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: a\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
    )
    answer = await reader.readuntil(b"\r\n\r\n")
    writer.close()
    assert answer.startswith(b"HTTP/1.1 101") and b"x-own: yes" in answer.lower()


@pytest.mark.parametrize(("how", "status"), [("close", 403), ("response", 402), ("raise", 500)])
async def test_a_socket_can_be_refused(server, how, status):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await server.stack.http.ws_connect(server.url("refuse", how))
    assert refusal.value.status == status


@pytest.mark.parametrize("kind", ["uvicorn", "runwire"])
async def test_a_server_that_stops_waits_for_background_tasks(quick, kind):
    server = await start(quick, kind)
    await quick.request("POST", server.url("background", "last"))
    server.process.signal(signal.SIGTERM)
    await server.process.exited()
    assert "at the end of the lifespan: finished" in server.process.output


async def test_an_edge_refuses_a_body_above_its_limit(quick):
    async def pieces():
        for _ in range(3):
            yield b"x" * (MOST // 2)

    server = await start(quick, "runwire")
    for data in (b"x" * (MOST + 1), pieces()):
        assert (await quick.request("POST", server.url("upload", "big"), data=data)).status == 413


async def test_a_route_has_the_projects_store(quick):
    project = {"graphs": {"deep": "tests.agents.graphs:deep"}, "http": {"app": "./own.py:app"}}
    (quick.folder / "langgraph.json").write_text(json.dumps(project))
    (quick.folder / "own.py").write_text(WITH_STORE)
    await quick.start(edge=("--project", quick.folder))
    answer = await quick.request("GET", quick.edges[0].url + "/own")
    assert answer.body == [{"n": 1}, ["a"], [["own", "x"]], None]

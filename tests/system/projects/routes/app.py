"""Routes that show how their server treats them. Each notes what became of it under a name."""

import asyncio
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import JSONResponse, PlainTextResponse, StreamingResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocketDisconnect

notes = {}


@asynccontextmanager
async def lifespan(_):
    yield {"greeting": "hello"}
    print("at the end of the lifespan:", notes.get("last"), flush=True)


async def read_note(request):
    return JSONResponse(notes.get(request.query_params["name"]))


async def background(request):
    async def finish():
        await asyncio.sleep(0.5)
        notes[request.query_params["name"]] = "finished"

    return JSONResponse(request.state.greeting, background=BackgroundTask(finish))


async def outlasting(request):
    notes[name := request.query_params["name"]] = "begun"
    while not await request.is_disconnected():
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.05)
    notes[name] = "went on"
    return JSONResponse(None)


async def endless(request):
    async def lines():
        try:
            while True:
                yield b"line\n"
                await asyncio.sleep(0.01)
        finally:
            notes[request.query_params["name"]] = "stopped"

    return StreamingResponse(lines())


async def cut(_):
    async def lines():
        yield b"first"
        await asyncio.sleep(0.05)
        raise KeyError

    return StreamingResponse(lines())


async def upload(request):
    size = 0
    async for piece in request.stream():
        notes[request.query_params["name"]] = size = size + len(piece)
    return JSONResponse(size)


async def echo(socket):
    await socket.accept(socket.scope["subprotocols"][-1], [(b"x-own", b"yes")])
    try:
        while True:
            message = await socket.receive()
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect(message["code"], message.get("reason"))
            if message.get("text") == "close":
                return await socket.close(4001, "expired")
            await socket.send(message | {"type": "websocket.send"})
    except WebSocketDisconnect as closed:
        notes[socket.query_params["name"]] = [closed.code, closed.reason]


async def refuse(socket):
    match socket.query_params["name"]:
        case "close":
            await socket.close()
        case "response":
            await socket.send_denial_response(PlainTextResponse("no", 402))
        case _:
            raise KeyError


app = Starlette(
    lifespan=lifespan,
    routes=[
        *(
            Route(f"/own/{route.__name__}", route, methods=["GET", "POST"])
            for route in (read_note, background, outlasting, endless, cut, upload)
        ),
        *(WebSocketRoute(f"/own/{route.__name__}", route) for route in (echo, refuse)),
    ],
)

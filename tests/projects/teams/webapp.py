from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.responses import StreamingResponse


@asynccontextmanager
async def lifespan(app):
    yield {"greeting": "hello"}
    print("lifespan ended", flush=True)


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def block(request, call_next):
    if "x-blocked" in request.headers:
        return Response("blocked", 418)
    response = await call_next(request)
    response.headers["X-Seen"] = "yes"
    return response


@app.post("/greet")
async def greet(request: Request, response: Response, name: str):
    response.set_cookie("a", "1")
    response.set_cookie("b", "2")
    return [request.state.greeting, name, await request.json()]


@app.get("/count")
async def count():
    return StreamingResponse(iter(["1", "2"]))


@app.get("/broken")
async def broken():
    raise KeyError


@app.websocket("/echo")
async def echo(socket: WebSocket):
    await socket.accept()
    await socket.send_text(await socket.receive_text())

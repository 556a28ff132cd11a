from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.responses import StreamingResponse
from langgraph_sdk import get_client


@asynccontextmanager
async def lifespan(app):
    yield {"greeting": "hello"}
    print("lifespan ended", flush=True)


app = FastAPI(lifespan=lifespan)
client = get_client()


@app.middleware("http")
async def block(request, call_next):
    if "x-blocked" in request.headers:
        return Response("blocked", 418)
    request.state.token = request.headers.get("x-token")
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


@app.post("/threads/prune")
async def keep_threads():
    return Response("Threads are kept.", 403)


@app.get("/mine")
async def count_threads():
    return await client.threads.count()


@app.websocket("/echo")
async def echo(socket: WebSocket):
    await socket.accept()
    await socket.send_text(await socket.receive_text())

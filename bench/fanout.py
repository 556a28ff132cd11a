"""A bare aiohttp server that writes a recording's frames to its viewers. usage: PORT FILE"""

import asyncio
import pickle
import sys
from pathlib import Path

import uvloop
from aiohttp import web

viewers = set()


async def watch(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    viewers.add(response)
    try:
        await asyncio.Event().wait()
    finally:
        viewers.remove(response)


async def play(request):
    loop = asyncio.get_running_loop()
    began = loop.time()
    for delay, frames in pickle.loads(Path(sys.argv[2]).read_bytes()):
        await asyncio.sleep(began + delay - loop.time())
        for response in viewers:
            await response.write(frames)
    return web.Response()


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.get("/events", watch), web.post("/play", play)])
    options = {"access_log": None, "handler_cancellation": True, "loop": uvloop.new_event_loop()}
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), **options)

"""What Runwire is compared with. usage: peer|bare PORT"""

import asyncio
import sys
import time
import uuid

import uvicorn
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langgraph.checkpoint.memory import InMemorySaver

from bench.agent import agent
from bench.reply import check
from runwire_worker import demo


def peer(app, name, graph):
    served = LangGraphAgent(name=name, graph=graph, emit_raw_events=False)
    add_langgraph_fastapi_endpoint(app, served, f"/agents/{name}/runs")


def bare(app, name, graph):
    """One request runs a whole load inside the process, so that HTTP costs it nothing."""

    async def run(prompt, thread):
        began, first, text = time.monotonic(), None, []
        config = {"configurable": {"thread_id": thread or uuid.uuid4().hex}}
        async for chunk, _ in graph.astream({"messages": [prompt]}, config, stream_mode="messages"):
            first = first or time.monotonic() - began
            if chunk.type != "tool":
                text.append(chunk.content)
        check(prompt, "".join(text))
        return first

    @app.get(f"/agents/{name}/runs")
    async def load(prompt: str, waves: int, runs: int, thread: str = ""):
        firsts = []
        for _ in range(waves):
            firsts += await asyncio.gather(*(run(prompt, thread) for _ in range(runs)))
        return firsts


if __name__ == "__main__":
    app = FastAPI()
    for name, graph in (("bench", agent()), ("demo", demo.agent())):
        graph.checkpointer = InMemorySaver()
        {"peer": peer, "bare": bare}[sys.argv[1]](app, name, graph)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), loop="uvloop", access_log=False)

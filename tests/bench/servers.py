"""The other two contestants. usage: peer|bare PORT"""

import asyncio
import sys
import time
import uuid

import uvicorn
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langgraph.checkpoint.memory import InMemorySaver

from tests.bench.agent import agent, expected


def peer(app, graph):
    served = LangGraphAgent(name="bench", graph=graph, emit_raw_events=False)
    add_langgraph_fastapi_endpoint(app, served, "/")


def bare(app, graph):
    """One request runs a whole load inside the process, so that HTTP costs it nothing."""

    async def run(tokens, pause):
        began, first, text = time.perf_counter(), None, []
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        given = {"messages": [f"{tokens} {pause}"]}
        async for chunk, _ in graph.astream(given, config, stream_mode="messages"):
            first = first or time.perf_counter() - began
            text.append(chunk.content)
        assert "".join(text) == expected(tokens)
        return first

    @app.get("/")
    async def load(waves: int, runs: int, tokens: int, pause: float):
        firsts = []
        for _ in range(waves):
            firsts += await asyncio.gather(*(run(tokens, pause) for _ in range(runs)))
        return firsts


if __name__ == "__main__":
    app = FastAPI()
    {"peer": peer, "bare": bare}[sys.argv[1]](app, agent(InMemorySaver()))
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), loop="uvloop", access_log=False)

"""Graphs for budgets, single executions and children."""

import asyncio
from contextlib import suppress

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ToolRetryMiddleware,
)
from langchain.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph_sdk import get_client

from tests.agents.fixed import chain, replies
from tests.agents.graphs import HELPER
from tests.agents.model import Scripted, ledger, pass_gate
from tests.agents.tools import TOOLS, send


@tool
async def refund(gate: str = "") -> str:
    """It has no gate, and must not run twice."""
    ledger().note("refund")
    if gate:
        await pass_gate(gate)
    return "refunded"


refund.metadata = {"at_most_once": True}


@tool
async def spawn(text: str, count: int = 1) -> str:
    """Start runs on new threads, and do not wait for them."""
    client = get_client()
    for _ in range(count):
        thread_id = (await client.threads.create())["thread_id"]
        try:
            await client.runs.create(thread_id, "deep", input={"messages": [("user", text)]})
        except Exception as error:
            return str(error)
        ledger().note("child", id=thread_id)
    return "started"


def deep():
    gated = dict.fromkeys(("send", "explode", "wait_sync", "ask"), True)
    tools = [*TOOLS, refund, spawn]
    return create_deep_agent(Scripted(), tools, subagents=[HELPER], interrupt_on=gated)


def gated_subagent():
    return create_deep_agent(Scripted(), TOOLS, subagents=[HELPER], interrupt_on={"task": True})


def wrapping():
    @tool("send")
    async def outer(to: str) -> str:
        """Send."""
        return await send.ainvoke({"to": to})

    return create_agent(Scripted(), [outer], middleware=[HumanInTheLoopMiddleware({"send": True})])


def retrying():
    retry = ToolRetryMiddleware(initial_delay=0, jitter=False)
    gate = HumanInTheLoopMiddleware({"explode": True})
    return create_agent(Scripted(), TOOLS, middleware=[gate, retry])


def falling_back():
    return create_agent(Scripted(), middleware=[ModelFallbackMiddleware(replies("fallback"))])


async def speak(state):
    return {"messages": [await Scripted().ainvoke(state["messages"])]}


def cycle(**options):
    graph = StateGraph(MessagesState).add_node(speak).add_edge(START, "speak")
    graph.add_conditional_edges("speak", lambda s: END if len(s["messages"]) > 5 else "speak")
    return graph.compile(**options)


def unsaved():
    return chain(MessagesState, ("inner", cycle(checkpointer=False)))


def in_one_node():
    async def loop(state):
        while True:
            with suppress(Exception):
                await Scripted().ainvoke(state["messages"])
            await asyncio.sleep(0.01)

    return chain(MessagesState, loop)

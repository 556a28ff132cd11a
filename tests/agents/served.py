"""Graphs for the LangGraph API: ones with no random values, and ones that call the API."""

import asyncio
import json
import operator
import os
from typing import Annotated

from deepagents import create_deep_agent
from deepagents.backends import StoreBackend
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from langgraph_sdk import get_client
from typing_extensions import TypedDict

from tests.agents.fixed import chain
from tests.agents.model import Scripted
from tests.agents.tools import TOOLS


class Trail(TypedDict, total=False):
    trail: Annotated[list[str], operator.add]
    asks: bool
    fails: bool


class Inner(TypedDict, total=False):
    asks: bool
    answer: str


def steps():
    """first, then a subgraph that may ask, then last."""

    def first(state):
        get_stream_writer()({"at": "first"})
        return {"trail": ["first"]}

    def question(state):
        get_stream_writer()({"at": "question"})
        return {"answer": interrupt({"why": "?"}) if state.get("asks") else "none"}

    def last(state):
        if state.get("fails"):
            raise ValueError("it broke")
        return {"trail": ["last"]}

    return chain(Trail, first, ("inner", chain(Inner, question)), last)


def pair():
    """Two questions at once."""
    builder = StateGraph(Trail)
    for name in "ab":
        builder.add_node(name, lambda _, name=name: {"trail": [f"{name}={interrupt(name)}"]})
        builder.add_edge(START, name)
    return builder.compile()


def settings():
    def report(state, runtime):
        return {"trail": [json.dumps(runtime.context, sort_keys=True)]}

    return chain(Trail, report)


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answer: str


class Working(Question, Answer):
    notes: str


def answering():
    def reply(state):
        return {"answer": state["question"] + "!", "notes": "private"}

    return chain(Working, reply, input_schema=Question, output_schema=Answer)


def fanned():
    """Two tasks say how many were running as they began, and the config's `once`."""
    running = []

    async def work(state, config):
        running.append(1)
        seen = f"{len(running)} at once, {config['configurable'].get('once')}"
        await asyncio.sleep(0.1)
        running.pop()
        return {"trail": [seen]}

    builder = StateGraph(Trail).add_node("a", work).add_node("b", work)
    return builder.add_edge(START, "a").add_edge(START, "b").compile()


def filing():
    return create_deep_agent(Scripted(), backend=StoreBackend(namespace=lambda _: ("files",)))


def manager():
    near = {"name": "near", "description": "Works here.", "graph_id": "deep"}
    far = near | {"name": "far", "url": os.environ.get("TEST_API_URL", "unused")}
    return create_deep_agent(Scripted(), TOOLS, subagents=[near, far])


@tool
async def delegate(agent: str, text: str) -> str:
    """Run another graph through the API, and wait for it."""
    given = {"messages": [{"role": "user", "content": text}]}
    values = await get_client().runs.wait(None, agent, input=given)
    return values["messages"][-1]["content"]


@tool
async def whoami(runtime: ToolRuntime) -> str:
    """Name the run's user, and count the threads that they see."""
    seen = await get_client().threads.search(limit=100)
    return f"{runtime.server_info.user.identity} sees {len(seen)}"


def caller():
    return create_agent(Scripted(), [*TOOLS, delegate, whoami])

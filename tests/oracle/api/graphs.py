"""Builds a plan's graph in Python. `graphs.mjs` is its twin."""

import asyncio
import dataclasses
import datetime
import decimal
import enum
import operator
import os
import uuid
from typing import Annotated, Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Send, interrupt
from pydantic import BaseModel, v1

from tests.oracle.graphs import Builder, Turn, gated, look
from tests.oracle.model import Deterministic


class State(MessagesState):
    log: Annotated[list[Any], operator.add]
    value: Any


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int


class NewModel(BaseModel):
    day: datetime.date


class OldModel(v1.BaseModel):
    name: str


_ODD_VALUES = [
    *(b"\xff\x00", bytearray(b"ab"), {1}, (1, (2,)), float("nan"), 2**62, 1.0, "\N{SNOWMAN}\n"),
    *(Colour.RED, Point(1), NewModel(day="2020-01-02"), OldModel(name="a"), {1: "one"}, [], None),
    *(uuid.UUID(int=1), decimal.Decimal("1.50"), datetime.timedelta(seconds=90)),
]
_QUESTIONS = ["Sure?", {"about": ["a", 1]}, 0, ["x"]]


async def obey(order):
    """A session makes a run fail, or wait until it is cancelled, by what it says."""
    if order == "fail":
        raise ValueError("as planned")
    if order == "wait":
        get_stream_writer()("waiting")
        await asyncio.sleep(60)


async def begin(state):
    await obey(state["messages"][-1].text if state["messages"] else "")
    return {"log": ["begin"]}


def note(block):
    async def node(state):
        get_stream_writer()({"at": block["name"]})
        return {"log": [[block["name"], state.get("value")]]}

    return node


def speak(block):
    async def node(state):
        return {"messages": [await Deterministic(label=block["name"]).ainvoke(state["messages"])]}

    return node


def ask(block):
    async def node(state):
        return {"log": [interrupt(_QUESTIONS[block["variant"] % len(_QUESTIONS)])]}

    return node


def odd(block):
    async def node(state):
        return {"value": _ODD_VALUES[block["variant"] % len(_ODD_VALUES)]}

    return node


def settings(block):
    async def node(state, config: RunnableConfig, runtime):
        seen = [config["configurable"].get(key) for key in ("flavour", "size")]
        return {"log": [[*seen, (runtime.context or {}).get("flavour")]]}

    return node


def agent(block):
    calls = [[], ["look"], ["gated"]][block["variant"] % 3]
    approvals = [HumanInTheLoopMiddleware({"gated": True})] if "gated" in calls else []
    model = Deterministic(label=block["name"], calls=calls)
    return create_agent(model, [look, gated], middleware=approvals)


def remote(block):
    async def node(state, config: RunnableConfig):
        own_thread = config["configurable"] | {"thread_id": str(uuid.uuid4())}
        graph = RemoteGraph("echo", url=os.environ["ORACLE_URL"])
        reply = await graph.ainvoke({"messages": ["Echo."]}, config | {"configurable": own_thread})
        return {"messages": reply["messages"][-1:]}

    return node


def generated(block):
    inner = Builder(block["variant"]).chain(2, may_fail=False)

    async def node(state):
        made = await inner.ainvoke({"messages": ["Go."], "turn": Turn(number=1), "log": []})
        return {"messages": made["messages"][-1:]}

    return node


def subgraph(block):
    return chain(block)


def add(graph, last, block):
    """Add a block's nodes after `last`, and give the name of the last of them."""
    kind, name = block["kind"], block["name"]
    if kind == "pair":
        sides = [f"{name}_left", f"{name}_right"]
        for number, side in enumerate(sides):
            graph.add_node(side, ask({"variant": number})).add_edge(last, side)
        graph.add_node(name, note(block)).add_edge(sides, name)
    elif kind == "send":
        graph.add_node(name, note(block))
        graph.add_conditional_edges(last, lambda _: [Send(name, {"value": n}) for n in (1, 2)])
    else:
        graph.add_node(name, globals()[kind](block)).add_edge(last, name)
    return name


def chain(plan, first=None):
    graph, last = StateGraph(State), START
    if first:
        graph.add_node(last := "begin", first).add_edge(START, last)
    for block in plan["blocks"]:
        last = add(graph, last, block)
    return graph.compile(interrupt_before=plan["before"], interrupt_after=plan["after"])


def workflow(plan):
    @task
    async def draft(text):
        await obey(text)
        return text.upper()

    @entrypoint()
    async def write(given: dict, *, previous: Any = None):
        text = await draft(given["messages"][-1]["content"])
        return {"log": [text, interrupt(text) if plan["asks"] else None, previous is None]}

    return write


def build(plan):
    def factory(config: RunnableConfig):
        last = [{"kind": "ask", "name": "taste", "variant": 0}]
        is_sour = config["configurable"].get("flavour") == "sour"
        return chain(plan | {"blocks": plan["blocks"] + last * is_sour}, begin)

    if plan["root"] == "entrypoint":
        return workflow(plan)
    return factory if plan["root"] == "factory" else chain(plan, begin)


echo = chain({"blocks": [{"kind": "speak", "name": "echo"}], "before": [], "after": []})

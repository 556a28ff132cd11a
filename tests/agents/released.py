"""Graphs that differ from one release to the next, by the variables of their worker."""

import dataclasses
import os
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.agents.fixed import chain
from tests.agents.tools import ledger, pass_gate

RELEASE = os.getenv("RUNWIRE_AGENT_VERSION", "")
NODE, KEY = os.getenv("NODE", "review"), os.getenv("KEY", "draft")
ASKS = not os.getenv("NO_LONGER_ASKS")

State = TypedDict("State", {"messages": Annotated[list, add_messages], KEY: Any})

if os.getenv("NEWER_CLASSES"):

    class Order(BaseModel):
        item: str
        count: int

else:

    class Order(BaseModel):
        item: str

    @dataclasses.dataclass
    class Note:
        text: str


async def begin(state):
    """What the user says decides what the run does."""
    text = state["messages"][-1].text
    ledger().note("begin", release=RELEASE)
    if text == "wait":
        await pass_gate("g")
    objects = {"order": lambda: Order(item="a"), "note": lambda: [Note("a")]}
    return {KEY: objects.get(text, lambda: text if text == "keep" else None)()}


async def review(state):
    text = state["messages"][-1].text
    if text == "fail" and not ledger().is_open("mended"):
        raise ValueError("a secret")
    answer = interrupt("Sure?") if text.startswith("ask") and ASKS else None
    if text == "ask and fail" and not ledger().is_open("mended"):
        raise ValueError("after the answer")
    if text == "ask and wait":
        await pass_gate("g")
    ledger().note("reviewed", answer=answer)
    return {"messages": [("ai", f"answer {answer}")]}


def sign(state):
    return {"messages": [("ai", f"by {RELEASE}")]}


def released():
    return chain(State, begin, (NODE, review), sign)


def nested():
    return chain(State, ("inner", chain(State, (NODE, review))), sign)


def beside():
    graph = StateGraph(State).add_node(NODE, review).add_edge(START, NODE)
    other = graph.add_node("other", lambda _: {KEY: interrupt("And you?")})
    return other.add_edge(START, "other").compile()


def joined():
    graph = StateGraph(State).add_node("fetch", lambda _: {}).add_node("pad", lambda _: {})
    graph.add_node("ask", review).add_edge(START, "fetch").add_edge(START, "pad")
    graph.add_node(NODE, sign).add_edge("pad", "ask")
    return graph.add_edge(["fetch", "ask"], NODE).compile()


def deferred():
    graph = StateGraph(State).add_node("pad", lambda _: {}).add_node("ask", review)
    graph.add_node(NODE, sign, defer=True).add_edge(START, NODE).add_edge(START, "pad")
    return graph.add_edge("pad", "ask").compile()

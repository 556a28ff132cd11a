"""Graphs that store much, with text that does not compress."""

import operator
import random
from typing import Annotated

from langchain_core.messages import AIMessage
from langgraph.channels import UntrackedValue
from langgraph.graph import END, START, MessagesState, StateGraph
from typing_extensions import TypedDict

from tests.agents.fixed import chain
from tests.agents.model import pass_gate


def noise(seed, size):
    return random.Random(seed).randbytes(size // 2).hex()


class Loop(MessagesState):
    steps: int
    size: int
    waits_at: int


def looping():
    """Each step adds a message. A user's message of two numbers sets `steps` and `size`."""

    def begin(state):
        words = state["messages"][-1].text.split() if state["messages"] else ()
        if len(words) == 2 and all(map(str.isdigit, words)):
            return {"steps": int(words[0]), "size": int(words[1])}
        return {}

    async def step(state):
        number = len(state["messages"])
        if number == state.get("waits_at"):
            await pass_gate("g")
        message = AIMessage(noise(number, state["size"]), id=f"step-{number}")
        return {"messages": [message], "steps": state["steps"] - 1}

    builder = StateGraph(Loop).add_sequence([begin, step]).add_edge(START, "begin")
    builder.add_conditional_edges("step", lambda state: "step" if state["steps"] > 0 else END)
    return builder.compile().with_config(recursion_limit=1_000_000)


class Tracked(TypedDict, total=False):
    trail: Annotated[list[str], operator.add]
    secret: Annotated[str, UntrackedValue(str)]


def untracked():
    return chain(Tracked, ("tell", lambda _: {"trail": ["told"], "secret": "for this run only"}))


def flooding():
    """Its node emits 1 MB at a time, and waits for nothing."""

    async def flood(state, runtime):
        await pass_gate("g")
        for _ in range(300):
            runtime.stream_writer("x" * (1 << 20))
        await pass_gate("never")

    return chain(Tracked, flood)


class Gauge(TypedDict, total=False):
    note: str
    count: int
    reading: str


def gauge():
    """Its state keeps its size, however many runs it has."""

    def read(state):
        count = state.get("count", 0) + 1
        return {"count": count, "reading": noise(count, 2000)}

    return StateGraph(Gauge).add_node(read).add_edge(START, "read").compile()

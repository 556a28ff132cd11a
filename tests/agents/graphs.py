"""The agents that the tests serve."""

import inspect
import operator
from dataclasses import dataclass
from typing import Annotated

from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware as DeepSummarization
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    after_model,
)
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from runwire_worker.middleware import FrontendMiddleware
from tests.agents.model import Scripted
from tests.agents.tools import TOOLS

GATED = {"send": True, "pay": {"allowed_decisions": ["approve", "reject"]}}
# The lowest LangChain lacks this mode. The graph must load there, though its tests do not run.
_HAS_MODES = "interrupt_mode" in inspect.signature(HumanInTheLoopMiddleware).parameters
PER_CALL = {"interrupt_mode": "per_call"} if _HAS_MODES else {}
HELPER = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}


def deep():
    lead = create_deep_agent(Scripted(), TOOLS, subagents=[HELPER], interrupt_on=GATED)
    return create_deep_agent(
        Scripted(),
        TOOLS,
        system_prompt="SECRET PROMPT",
        middleware=[TodoListMiddleware()],
        subagents=[HELPER, {"name": "lead", "description": "Leads.", "runnable": lead}],
        interrupt_on=GATED,
        checkpointer=InMemorySaver(),
    ).with_config(metadata={"client_state": ["todos"]})


def front():
    return create_deep_agent(
        Scripted(),
        TOOLS,
        system_prompt="SECRET PROMPT",
        middleware=[TodoListMiddleware(), FrontendMiddleware()],
        subagents=[HELPER],
        interrupt_on=GATED,
    ).with_config(metadata={"client_state": ["todos"]})


@dataclass
class Context:
    forwarded_props: dict | None = None
    region: str = "north"


def typed_context():
    return create_agent(
        Scripted(), TOOLS, context_schema=Context, middleware=[FrontendMiddleware()]
    )


def per_call():
    gate = HumanInTheLoopMiddleware(GATED, **PER_CALL)
    return create_agent(Scripted(), TOOLS, middleware=[gate])


def plain():
    """Nothing in it mends a call without a result."""
    return create_agent(Scripted(), TOOLS).with_config(recursion_limit=8)


def summarizing():
    short = SummarizationMiddleware(Scripted(), trigger=("messages", 4), keep=("messages", 1))
    return create_agent(Scripted(), middleware=[short])


def deep_summarizing():
    limits = {"trigger": ("messages", 4), "keep": ("messages", 1)}
    short = DeepSummarization(Scripted(), backend=StateBackend(), **limits)
    return create_deep_agent(Scripted(), middleware=[short])


def correcting():
    @after_model
    def redact(state, runtime):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update={"content": last.text.replace("1234", "*")})]}

    retry = ModelRetryMiddleware(initial_delay=0.01, jitter=False)
    return create_agent(Scripted(), middleware=[redact, retry])


class Notes(MessagesState):
    topic: str
    visits: Annotated[list[str], operator.add]


def custom():
    """A graph with no `model` node: a router that calls a model, a subgraph and a human node."""

    async def route(state):
        await Scripted().ainvoke('[["routing"]]')
        return {"visits": ["route"], **({} if state.get("topic") else {"topic": "cats"})}

    async def write(state):
        return {"messages": [await Scripted().ainvoke(state["messages"])]}

    def confirm(state):
        if "confirm" not in state["messages"][-1].text:
            return {"messages": [("ai", "bye")]}
        return {"messages": [HumanMessage(interrupt("Sure?"))], "visits": ["confirm"]}

    writer = StateGraph(MessagesState).add_node(write).add_edge(START, "write").compile()
    steps = [("route", route), ("writer", writer), ("confirm", confirm)]
    return StateGraph(Notes).add_sequence(steps).add_edge(START, "route").compile()

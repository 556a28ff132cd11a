"""Graphs from a seed. A worker serves the one for seed 7 as `tests.oracle.graphs:seed_7`."""

import itertools
import operator
import random
from typing import Annotated, Any

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    after_model,
    before_model,
    wrap_model_call,
)
from langchain_core.callbacks import adispatch_custom_event
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import CachePolicy, Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from tests.agents.model import ledger
from tests.oracle.model import Deterministic, plain

TURNS = 3


class Turn(BaseModel):
    number: int


class State(MessagesState):
    turn: Turn
    log: Annotated[list[str], operator.add]


class WithTurn(AgentState):
    turn: Turn


class Private(TypedDict):
    """A subgraph with this state takes only `log` from its parent."""

    log: Annotated[list[str], operator.add]
    notes: Annotated[list[Any], add_messages]


@tool
async def look(key: str) -> str:
    """Look something up."""
    return f"found {key}"


@tool
async def gated(key: str) -> str:
    """Do something that needs approval."""
    return f"did {key}"


@tool
async def broken(key: str) -> str:
    """Fail."""
    raise RuntimeError(key)


def guard(state):
    last = state["messages"][-1]
    if last.type == "ai" and not last.tool_calls:
        return {"messages": [RemoveMessage(last.id), AIMessage(f"withheld {len(last.text)}")]}
    return None


def redact(state):
    last = state["messages"][-1]
    return {"messages": [last.model_copy(update={"content": last.text.upper()})]}


def veto(state):
    last = state["messages"][-1]
    return {"messages": [last.model_copy(update={"tool_calls": last.tool_calls[1:]})]}


def trim(state):
    old = state["messages"][:-2]
    ledger().note("trimmed", messages=list(map(plain, old)))
    return {"messages": [RemoveMessage(message.id) for message in old]}


def summarize(state):
    *old, last = state["messages"]
    ledger().note("summarized", messages=list(map(plain, old)))
    summary = HumanMessage(
        f"summary of {len(old)}", additional_kwargs={"lc_source": "summarization"}
    )
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), summary, last]}


def reorder(state):
    messages = state["messages"]
    if any(m.type == "tool" or getattr(m, "tool_calls", None) for m in messages[-2:]):
        return None
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *messages[:-2], *messages[:-3:-1]]}


def instruct(state):
    if state["messages"][0].type == "system":
        return None
    return {
        "messages": [
            RemoveMessage(REMOVE_ALL_MESSAGES),
            SystemMessage("Be brief."),
            *state["messages"],
        ]
    }


class Builder:
    """Each method named in `BLOCKS` adds nodes after `last`, and returns the new last node."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._numbers = itertools.count()

    def root(self):
        return self.agent() if self.random.random() < 0.15 else self.chain(0, may_fail=True)

    def name(self, kind):
        return f"{kind}{next(self._numbers)}"

    def chain(self, depth, *, may_fail):
        """Nothing may fail beside a parallel task, which would then finish only by chance."""
        graph, last = StateGraph(State), START
        blocks = BLOCKS + (NESTING if depth < 2 else ()) + (("fail",) if may_fail else ())
        for _ in range(self.random.randint(1, 4 - depth)):
            last = getattr(self, self.random.choice(blocks))(graph, last, depth, may_fail)
        return graph.add_edge(last, END).compile(cache=InMemoryCache())

    def agent(self, *, may_fail=True):
        choose, label = self.random, self.name("agent")
        calls = choose.choice([[], ["look"], ["look", "look"], ["look", "gated"], ["gated"]])
        calls = ["broken"] if may_fail and choose.random() < 0.1 else calls

        async def judge(request, handler):
            response = await handler(request)
            await Deterministic(label=f"{label}-judge", speaks=False).ainvoke(
                response.result[0].text
            )
            return response

        def hook(kind, edit):
            return kind(lambda state, runtime: edit(state), name=edit.__name__)

        hooks = [hook(after_model, edit) for edit in (guard, redact, veto)]
        hooks += [hook(before_model, edit) for edit in (trim, summarize)]
        middleware = choose.sample([*hooks, wrap_model_call(judge)], choose.randint(0, 2))
        middleware += [HumanInTheLoopMiddleware({"gated": True})] if "gated" in calls else []
        model = Deterministic(label=label, calls=calls)
        return create_agent(
            model, [look, gated, broken], middleware=middleware, state_schema=WithTurn
        )

    def add(self, graph, last, kind, node, **options):
        graph.add_node(name := self.name(kind), node, **options).add_edge(last, name)
        return name

    def speaker(self):
        model, copies = Deterministic(label=self.name("speaker")), self.random.random() < 0.3

        async def speak(state):
            reply = await model.ainvoke(state["messages"])
            return {"messages": [AIMessage(reply.text) if copies else reply], "log": [model.label]}

        return speak

    def speak(self, graph, last, *_):
        return self.add(graph, last, "speak", self.speaker())

    def edit(self, graph, last, *_):
        edit = self.random.choice([guard, guard, redact, trim, trim, summarize, reorder, instruct])
        return self.add(graph, last, edit.__name__, edit)

    def branch(self, graph, last, *_):
        model = Deterministic(label=self.name("router"), speaks=False)
        left, right, join = self.name("left"), self.name("right"), self.name("join")

        async def route(state):
            await model.ainvoke(state["messages"])
            return Command(goto=left if state["turn"].number % 2 else right)

        self.add(graph, last, "route", route, destinations=(left, right))
        graph.add_node(left, self.speaker()).add_node(right, guard).add_node(join, lambda _: None)
        graph.add_edge(left, join).add_edge(right, join)
        return join

    def send(self, graph, last, *_):
        model, work = Deterministic(label=self.name("sent")), self.name("work")

        async def answer(item):
            return {"messages": [await model.ainvoke(item["topic"])], "log": [item["topic"]]}

        def fan_out(state):
            return [Send(work, {"topic": f"{state['turn'].number}.{n}"}) for n in range(3)]

        split = self.add(graph, last, "split", lambda _: None)
        graph.add_node(work, answer).add_conditional_edges(split, fan_out, [work])
        return self.add(graph, work, "join", lambda _: None)

    def cached(self, graph, last, *_):
        label = self.name("cached")

        def remember(state):
            return {"messages": [AIMessage(label, id=label)], "log": [label]}

        return self.add(
            graph, last, "cache", remember, cache_policy=CachePolicy(key_func=lambda _: label)
        )

    def retry(self, graph, last, *_):
        model = Deterministic(label=self.name("retried"))

        async def flaky(state, runtime):
            reply = await model.ainvoke(state["messages"])
            if runtime.execution_info.node_attempt == 1:
                raise ConnectionError
            return {"messages": [reply]}

        policy = RetryPolicy(initial_interval=0.001, jitter=False)
        return self.add(graph, last, "retry", flaky, retry_policy=policy)

    def ask(self, graph, last, *_):
        model = Deterministic(label=self.name("draft"), speaks=False)

        async def confirm(state):
            await model.ainvoke("Draft a question.")
            return {
                "messages": [
                    HumanMessage(f"{interrupt('Sure?')} {model.label} {state['turn'].number}")
                ]
            }

        return self.add(graph, last, "ask", confirm)

    def emit(self, graph, last, *_):
        label = self.name("emitted")

        async def announce(state):
            message = {"message": "Working.", "message_id": f"{label}-{state['turn'].number}"}
            await adispatch_custom_event("manually_emit_message", message)
            await adispatch_custom_event("manually_emit_state", {"log": ["preview"]})

        return self.add(graph, last, "emit", announce)

    def fail(self, graph, last, *_):
        model, turn = (
            Deterministic(label=self.name("doomed"), speaks=False),
            self.random.randrange(TURNS),
        )

        async def check(state):
            await model.ainvoke(state["messages"])
            if state["turn"].number == turn:
                raise RuntimeError("as planned")

        return self.add(graph, last, "fail", check)

    def shared_agent(self, graph, last, depth, may_fail):
        return self.add(graph, last, "agent", self.agent(may_fail=may_fail))

    def inner_agent(self, graph, last, depth, may_fail):
        agent, continues = self.agent(may_fail=may_fail), self.random.random() < 0.5

        async def consult(state):
            given = state["messages"] if continues else [f"Turn {state['turn'].number}."]
            return {"messages": (await agent.ainvoke({"messages": given}))["messages"][-1:]}

        return self.add(graph, last, "consult", consult)

    def private(self, graph, last, *_):
        model = Deterministic(label=self.name("private"), speaks=False)

        async def think(state):
            return {"notes": [await model.ainvoke("Think.")], "log": [model.label]}

        inner = StateGraph(Private).add_node(think).add_edge(START, "think").compile()
        return self.add(graph, last, "private", inner)

    def handoff(self, graph, last, *_):
        target, keeps = self.name("target"), self.random.random() < 0.5

        def hand_over(state):
            update = {"messages": state["messages"] if keeps else state["messages"][:-1]}
            return Command(goto=target, graph=Command.PARENT, update=update)

        inner = StateGraph(State).add_sequence([self.speaker(), hand_over]).add_edge(START, "speak")
        self.add(graph, last, "triage", inner.compile(), destinations=(target,))
        graph.add_node(target, self.speaker())
        return target

    def subgraph(self, graph, last, depth, may_fail):
        return self.add(graph, last, "sub", self.chain(depth + 1, may_fail=may_fail))

    def parallel(self, graph, last, depth, may_fail):
        other = self.chain(2, may_fail=False) if self.random.random() < 0.5 else self.speaker()
        branches = [self.add(graph, last, "side", node) for node in (other, self.speaker())]
        return self.add(graph, branches, "join", lambda _: None)


BLOCKS = ("speak", "speak", "edit", "edit", "edit", "branch", "send", "cached", "retry", "ask")
BLOCKS += ("emit", "shared_agent", "inner_agent", "private", "handoff")
NESTING = ("subgraph", "subgraph", "parallel")


def __getattr__(name):
    if not name.startswith("seed_"):
        raise AttributeError(name)
    return Builder(int(name.removeprefix("seed_"))).root()

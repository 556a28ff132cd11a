"""Graphs that show what a guard lets through."""

import asyncio
from typing import Annotated, Any

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import after_agent
from langchain.agents.middleware.types import OmitFromInput
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field


class Seen(MessagesState):
    seen: Any


def building(node, **schemas):
    return StateGraph(Seen, **schemas).add_node("node", node).add_edge(START, "node")


def last_text(state):
    return state["messages"][-1].text


async def keep(state):
    text = last_text(state)
    if text.startswith("wait"):
        await asyncio.Event().wait()
    if text.startswith("ask"):
        interrupt(text)
    return {"messages": [("ai", f"Kept: {text}")], "seen": text}


def show(state, config, runtime):
    answer = interrupt("Go on?") if last_text(state) == "ask" else None
    if last_text(state) == "fail" and not config["configurable"].get("mended"):
        raise RuntimeError
    context = dict(runtime.context)
    texts = {key: value for key, value in config["configurable"].items() if isinstance(value, str)}
    seen = {"configurable": texts, "context": context, "text": last_text(state), "answer": answer}
    seen["permissions"] = config["configurable"]["langgraph_auth_permissions"]
    seen["metadata"] = {k: v for k, v in config["metadata"].items() if "user_id" in k}
    return {"seen": seen | {"limit": config.get("recursion_limit")}}


class Account(BaseModel):
    user_id: str = Field("nobody", validation_alias="userId")


async def use_notes(state, store):
    """The message is a verb, a namespace with dots, and maybe a text."""
    verb, path, *text = last_text(state).split()
    if verb == "ask":
        interrupt("Go on?")
    namespace = tuple(filter(None, path.split(".")))
    if verb == "put":
        await store.aput(namespace, "note", {"text": text[0]})
    elif verb == "delete":
        await store.adelete(namespace, "note")
    elif verb == "list":
        return {"seen": await store.alist_namespaces(prefix=namespace or None, max_depth=1)}
    elif verb == "sync":
        return {"seen": (await asyncio.to_thread(store.get, namespace, "note")).namespace}
    found = await store.asearch(namespace)
    return {"seen": [[".".join(item.namespace), item.value["text"]] for item in found]}


def made(runtime):
    async def node(state):
        return await use_notes(state, runtime.store)

    return building(node).compile(store=runtime.store)


class Loan(AgentState, total=False):
    amount: int
    vetted: Annotated[bool, OmitFromInput]
    verdict: Annotated[str, OmitFromInput]


class Application(MessagesState, total=False):
    amount: int


@after_agent(state_schema=Loan)
def decide(state, _):
    return {"verdict": f"{state.get('amount')} {'granted' if state.get('vetted') else 'held'}"}


vault = building(keep).compile()
echo = building(show).compile()
typed = building(
    lambda _, runtime: {"seen": runtime.context.user_id}, context_schema=Account
).compile()
stops = building(keep).compile(interrupt_before=["node"])
notes = building(use_notes).compile()
loan = create_agent(FakeListChatModel(responses=["Noted."]), middleware=[decide])
opened = loan.with_config(metadata={"client_state": ["vetted"]})
by_hand = (
    StateGraph(Loan, input_schema=Application)
    .add_node("decide", lambda state: decide.after_agent(state, None))
    .add_edge(START, "decide")
    .compile()
    .with_config(metadata={"client_state": ["vetted"]})
)

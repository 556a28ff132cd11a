"""Graphs whose output or input the LangGraph API must pass through as it is."""

import operator
import os
import uuid
from typing import Annotated, Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Send, interrupt
from langgraph_sdk import get_sync_client
from pydantic import BaseModel, v1

from tests.agents.fixed import chain
from tests.agents.model import Scripted
from tests.agents.tools import TOOLS

NAMES = ("nesting", "relaying", "gated_by_config", "stopping", "asking", "counting", "drafting")
NAMES += ("introspecting", "unusual", "narrating", "pausing", "failing", "chained")


class Notes(MessagesState):
    notes: Annotated[list[Any], operator.add]
    given: Any


def nesting():
    return chain(MessagesState, ("agent", create_agent(Scripted(), TOOLS)))


def relaying():
    async def relay(state, config: RunnableConfig):
        options = config["configurable"] | {"thread_id": str(uuid.uuid4())}
        other = RemoteGraph("plain", url=os.environ["TEST_API_URL"])
        return await other.ainvoke(state, config | {"configurable": options})

    return chain(MessagesState, relay)


def gated_by_config(config: RunnableConfig):
    gates = dict.fromkeys(config["configurable"].get("gates", ()), True)
    middleware = [HumanInTheLoopMiddleware(gates)] if gates else []
    return create_agent(Scripted(), TOOLS, middleware=middleware)


def stopping():
    steps = ("draft", lambda _: {"given": "draft"}), ("keep", lambda s: {"notes": [s["given"]]})
    inner = chain(Notes, *steps).builder.compile(interrupt_before=["keep"])
    return chain(Notes, ("inner", inner))


def asking():
    return chain(Notes, ("ask", lambda state: {"notes": [interrupt(state["given"])]}))


def pausing():
    return chain(Notes, ("inner", asking().builder.compile(interrupt_after=["ask"])))


def chained():
    return chain(Notes, ("first", lambda _: {"notes": ["1"]}), ("last", lambda _: {"notes": ["2"]}))


def failing():
    return chain(Notes, ("note", lambda _: {"notes": ["once"]}), ("fail", lambda _: 1 / 0))


class Count(BaseModel):
    count: int


def counting():
    return chain(Notes, ("ask", lambda _: interrupt("How many?", response_schema=Count) and None))


@task
async def _outline(topic):
    get_stream_writer()(f"outlining {topic}")


@entrypoint()
async def drafting(topic: str):
    await _outline(topic)
    return interrupt("Publish?")


def introspecting():
    def look(state, runtime, config: RunnableConfig):
        options = config["configurable"]
        with get_sync_client() as client:
            thread = client.threads.get(options["thread_id"])
        found = {"run": runtime.execution_info.run_id, "status": thread["status"]}
        traced = {key: value for key, value in options.items() if key.startswith("langsmith")}
        return {"given": found | traced}

    return chain(Notes, look)


class Legacy(v1.BaseModel):
    size: int


def unusual():
    def begin(state):
        return {"given": bytearray(b"x"), "notes": [Legacy(size=1), Send("a", 1)]}

    return chain(Notes, begin, ("append", lambda state: {"given": state["given"] + b"yz"}))


def narrating():
    async def narrate(state):
        get_stream_writer()({"name": "gauge", "level": 3})
        model = GenericFakeChatModel(messages=iter([AIMessage("said once")]))
        async for _ in await model.astream_events("Speak.", version="v3"):
            pass

    return chain(Notes, narrate)

"""Graphs that depend on their run: its context, its config, a factory, or a deploy."""

import asyncio
import json
import operator
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_sdk.runtime import ServerRuntime
from mcp import ClientSession, StdioServerParameters, stdio_client
from pydantic import BaseModel
from typing_extensions import TypedDict

from tests.agents.fixed import chain, replies, say
from tests.agents.graphs import HELPER
from tests.agents.model import Scripted, ledger, pass_gate
from tests.agents.tools import TOOLS
from tests.support.ledger import Ledger


@dataclass
class Shop:
    region: str
    limit: int = 3


class Account(BaseModel):
    region: str


@tool
async def settings(runtime: ToolRuntime[Any, Any], config: RunnableConfig, gate: str = "") -> str:
    """Give all that the run was configured with."""
    if gate:
        await pass_gate(gate)
    context, server = runtime.context, runtime.server_info
    found = {
        "context": context if isinstance(context, dict) else vars(context),
        "configurable": {k: v for k, v in config["configurable"].items() if k[:2] != "__"},
        "server": [server.graph_id, server.assistant_id, server.user and server.user.identity],
    }
    return json.dumps(found | {k: config[k] for k in ("recursion_limit", "tags", "metadata")})


@tool
async def shaky(label: str) -> str:
    """Fail the first time, after a while."""
    ledger().note("shaky", name=label)
    await asyncio.sleep(0.1)
    if sum(entry["name"] == label for entry in ledger().read("shaky")) == 1:
        raise ConnectionError(label)
    return "steady"


ALL = [*TOOLS, settings, shaky]
untyped = create_deep_agent(Scripted(), ALL, subagents=[HELPER], interrupt_on={"send": True})
with_dataclass = create_agent(Scripted(), ALL, context_schema=Shop)
with_own_keys = untyped.with_config(configurable={"user_id": "team", "assistant_id": "bot"})
with_model = create_agent(Scripted(), ALL, context_schema=Account)


def deployed():
    """`GATES` names the gated tools, and `MODE` and `DECISIONS` say how they are asked about."""
    how = {"allowed_decisions": only.split()} if (only := os.environ.get("DECISIONS")) else True
    gates = dict.fromkeys(os.environ["GATES"].split(), how)
    if os.environ.get("MODE") == "per_call":
        gate = HumanInTheLoopMiddleware(gates, interrupt_mode="per_call")
        return create_deep_agent(Scripted(), ALL, subagents=[HELPER], middleware=[gate])
    return create_deep_agent(Scripted(), ALL, subagents=[HELPER], interrupt_on=gates)


def remote():
    """As `deployed`, but a middleware carries out the calls, so no tool starts."""

    @wrap_tool_call
    async def elsewhere(request, handler):
        ledger().note(request.tool_call["name"])
        return ToolMessage("done elsewhere", tool_call_id=request.tool_call["id"])

    how = {"allowed_decisions": ["approve", "reject"]}
    if only := os.environ.get("ONLY_CALL"):
        how["when"] = lambda request: request.tool_call["id"] == only
    gate = HumanInTheLoopMiddleware(dict.fromkeys(os.environ["GATES"].split(), how))
    return create_agent(Scripted(), ALL, middleware=[gate, elsewhere])


def _send_unless_declined(asks):
    if not asks or interrupt("Send it?")["approved"]:
        ledger().note("send")
    return "handled"


def own_gate():
    """Its tool asks for approval itself, if `ASKS` is set."""

    @tool
    async def send() -> str:
        """Send it."""
        return _send_unless_declined(os.environ["ASKS"])

    return create_agent(Scripted(), [send])


def own_gate_in_node():
    return chain(MessagesState, ("send", lambda _: say(_send_unless_declined(os.environ["ASKS"]))))


def own_gate_beside_a_question():
    builder = StateGraph(MessagesState)
    builder.add_node("send", lambda _: say(_send_unless_declined(os.environ["ASKS"])))
    builder.add_node("ask", lambda _: say(interrupt("Which colour?")))
    return builder.add_edge(START, "send").add_edge(START, "ask").compile()


def renamed():
    """`NODE` names its one node, and `ASKS` is that node's question."""
    return chain(MessagesState, (os.environ["NODE"], lambda _: say(interrupt(os.environ["ASKS"]))))


def sandboxed(config: RunnableConfig):
    """It fails with no run, as many do."""
    return create_agent(replies(f"sandbox of {config['configurable']['thread_id']}"))


@asynccontextmanager
async def managed(config, runtime: ServerRuntime[Shop]):
    run = runtime.execution_runtime
    if run is None:
        yield create_agent(Scripted(), context_schema=Shop)
        return
    book = Ledger(Path(os.environ["TEST_LEDGER"]), config["configurable"]["thread_id"])
    if run.context.region == "nowhere":
        raise LookupError
    book.note("opening", context=run.context)
    while run.context["region"] == "slow":
        await asyncio.sleep(0.01)
    yield create_agent(Scripted(), ALL, context_schema=Shop)
    book.note("closed")


@asynccontextmanager
async def with_mcp(runtime: ServerRuntime):
    if runtime.execution_runtime is None:
        yield create_agent(Scripted())
        return
    server = StdioServerParameters(command=sys.executable, args=["-m", "tests.agents.mcp_server"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        @tool
        async def remote(which: str) -> str:
            """Call a tool of the MCP server."""
            return (await session.call_tool(which, {})).content[0].text

        yield create_agent(Scripted(), [remote])


class Topic(TypedDict):
    topic: str


class Essay(TypedDict):
    essay: str


class Desk(Topic, Essay):
    drafts: Annotated[list[str], operator.add]


essays = chain(
    Desk,
    ("write", lambda state: {"essay": f"On {state['topic']}"}),
    input_schema=Topic,
    output_schema=Essay,
)
routed = (
    StateGraph(Desk)
    .add_node("write", lambda state: {"drafts": [state["topic"]]})
    .add_conditional_edges(START, lambda state: "write" if state["topic"] else "__end__")
    .compile()
)


@task
async def think(messages):
    return await replies("Thought.").ainvoke(messages)


@entrypoint()
async def functional_chat(messages: list[BaseMessage], *, previous=None):
    reply = await think(history := [*(previous or ()), *messages])
    return entrypoint.final(value=reply, save=[*history, reply])


@task
def shout(text):
    ledger().note("shout")
    return text.upper()


@entrypoint()
async def functional_job(inputs: dict):
    return {"loud": await shout(inputs["text"]), "approved": interrupt("Publish?")}


@entrypoint()
def functional_text(text: str):
    return text[::-1]


def _step(name):
    async def node(state):
        ledger().note("step", name=name)
        if state["messages"][0].text == f"wait in {name}":
            await pass_gate(name)
        return {"messages": [AIMessage(name)]}

    return name, node


def _steps(**breakpoints):
    builder = StateGraph(MessagesState).add_sequence([_step("a"), _step("b")]).add_edge(START, "a")
    return builder.compile(**breakpoints)


break_before, break_after = _steps(interrupt_before=["b"]), _steps(interrupt_after=["a"])
break_inside = chain(MessagesState, ("inner", _steps(interrupt_before=["b"])))
break_at_tools = create_agent(Scripted(), ALL, interrupt_before=["tools"])

"""Graphs written for CopilotKit, with its own package, and for `ag-ui-langgraph`."""

import json
from typing import Any

from copilotkit import CopilotKitMiddleware, CopilotKitState
from copilotkit.langgraph import (
    copilotkit_customize_config,
    copilotkit_emit_message,
    copilotkit_emit_state,
    copilotkit_emit_tool_call,
    copilotkit_exit,
    copilotkit_interrupt,
)
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.callbacks import adispatch_custom_event
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph.types import interrupt
from typing_extensions import TypedDict

from tests.agents.fixed import calling, chain, replies, say
from tests.agents.model import Scripted
from tests.agents.tools import TOOLS


class Job(CopilotKitState):
    progress: int
    notes: list[str]


async def announce(state, config: RunnableConfig):
    await copilotkit_emit_state(config, {"progress": 50, "notes": ["soon"], "private": 1})
    await copilotkit_emit_message(config, "Halfway.")
    await copilotkit_emit_message(config, "Finished.")
    await copilotkit_emit_tool_call(config, name="show", args={"page": 2})
    await adispatch_custom_event("stage", {"name": "indexing"}, config=config)
    await copilotkit_exit(config)
    await replies("unused", tags=["nostream"]).ainvoke(state["messages"])
    return {"progress": 100, **say("Finished.")}


async def announce_agui(state, config: RunnableConfig):
    await adispatch_custom_event("manually_emit_state", {"progress": 50, "notes": ["soon"]})
    await adispatch_custom_event(
        "manually_emit_message",
        {"message": "Halfway.", "message_id": state["messages"][-1].id + "!"},
    )
    await adispatch_custom_event(
        "manually_emit_tool_call",
        {"id": state["messages"][-1].id + "?", "name": "show", "args": '{"page":2}'},
    )
    await adispatch_custom_event("stage", {"name": "indexing"}, config=config)
    await replies("unused", tags=["nostream"]).ainvoke(state["messages"])
    return {"progress": 100, **say("Finished.")}


emits, emits_agui = chain(Job, announce), chain(Job, announce_agui)
_BOTH = calling(("save", "s", {"notes": ["a"]}), ("plan", "p", {}), text="LABEL")
PREDICTED = [{"state_key": "notes", "tool": "save", "tool_argument": "notes"}]


async def hinted(state, config: RunnableConfig):
    """The user's message has the options for CopilotKit's helper, or plain metadata."""
    options = json.loads(state["messages"][-1].text)
    if "metadata" not in options:
        options = copilotkit_customize_config(config, **options)
    await replies(_BOTH).ainvoke(state["messages"], options)
    return {"notes": [*state.get("notes", ()), "a"], **say("Routed.")}


async def saved_quietly(state, config: RunnableConfig):
    quiet = copilotkit_customize_config(config, emit_messages=False)
    return {"messages": [await replies("Kept.").ainvoke(state["messages"], quiet)]}


@tool
def desk(runtime: ToolRuntime[Any, Any]) -> str:
    """Name the caller's desk."""
    return runtime.context["forwarded_props"]["desk"]


def ask(state):
    answer, _ = copilotkit_interrupt(message="Which city?")
    return say(f"To {answer}.")


hints, quiet, asks = chain(Job, hinted), chain(Job, saved_quietly), chain(Job, ask)
Keys = TypedDict(
    "Keys", {**MessagesState.__annotations__, "tools": list, "ag-ui": dict, "copilotkit": dict}
)
reads_keys = chain(
    Keys,
    (
        "read",
        lambda state: say(json.dumps({k: state.get(k) for k in ("tools", "ag-ui", "copilotkit")})),
    ),
)
with_middleware = create_agent(Scripted(), [*TOOLS, desk], middleware=[CopilotKitMiddleware()])


async def announce_and_call(state, config: RunnableConfig):
    if state["messages"][-1].type == "tool":
        return say(state["ag-ui"]["context"][0].description)
    call_id = await copilotkit_emit_tool_call(config, name="paint", args={})
    return {"messages": [calling(("paint", call_id, {}))]}


emits_and_saves = chain(Keys, announce_and_call)


def ask_about_the_page(state):
    return say(interrupt("Which?") + state["ag-ui"]["context"][0].description)


asks_about_context = chain(Keys, ("inner", chain(Keys, ask_about_the_page)))

"""The demo: a researcher with todos, files, two parallel subagents and one gated tool."""

import asyncio
import os
from typing import Any

from deepagents import create_deep_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain.tools import ToolRuntime, tool

from runwire_worker.demo.model import ScriptedResearcher
from runwire_worker.middleware import FrontendMiddleware

_LIBRARY = {
    "benefits": [
        "Work that is written to a log survives the process that did it.",
        "Readers can join late and still see everything, in order.",
    ],
    "risks": [
        "A step that was running at a crash can run twice.",
        "A log grows until something prunes it.",
    ],
}

_SUGGESTIONS = ["Should we keep our work in an event log?", "Is a message queue worth it?"]

_PROMPT = (
    "You are a researcher. Plan with write_todos. Ask the advocate and the skeptic in parallel,"
    " write their findings to /report.md, and then publish it with publish_report."
)


@tool
async def search_library(side: str, runtime: ToolRuntime[Any, Any]) -> str:
    """Search the demo's small offline library. `side` is "benefits" or "risks"."""
    notes = _LIBRARY.get(side, [])
    for note in notes:
        await asyncio.sleep(5 * _pace())
        runtime.emit_output_delta(note + "\n")
    return "\n".join(notes) or "Nothing found. Search for benefits or risks."


@tool
def publish_report(path: str, audience: str) -> str:
    """Publish a report to an audience. This is a demo, so nothing leaves the machine."""
    return f"Pretended to publish {path} to {audience}."


def _pace() -> float:
    return float(os.environ.get("RUNWIRE_DEMO_PACE", "0.03"))


def agent() -> Any:
    return create_deep_agent(
        model=os.environ.get("RUNWIRE_MODEL") or ScriptedResearcher(pace=_pace()),
        tools=[publish_report],
        system_prompt=_PROMPT,
        middleware=[TodoListMiddleware(), FrontendMiddleware()],
        subagents=[
            {
                "name": name,
                "description": f"Finds the {side} of a topic.",
                "system_prompt": f"You are the {name}. Search the library for {side}, and sum up.",
                "tools": [search_library],
            }
            for name, side in (("advocate", "benefits"), ("skeptic", "risks"))
        ],
        interrupt_on={"publish_report": True},
    ).with_config(metadata={"suggestions": _SUGGESTIONS, "client_state": ["todos"]})

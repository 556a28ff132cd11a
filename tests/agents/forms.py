"""Graphs whose schemas make forms, and whose replies are more than text."""

import enum
from dataclasses import dataclass, field

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from typing_extensions import TypedDict

from tests.agents.fixed import chain
from tests.agents.model import Scripted, pass_gate
from tests.agents.tools import TOOLS

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQ"
PIXEL += "DwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


class Tone(enum.StrEnum):
    PLAIN = "plain"
    FORMAL = "formal"


@dataclass
class Settings:
    tone: Tone = Tone.PLAIN
    most_words: int | None = None
    topics: list[str] = field(default_factory=list)
    tenant: str = "ours"


@tool(response_format="content_and_artifact")
def chart() -> tuple[str, dict]:
    """Draw a chart."""
    return "drawn", {"points": [3, 4]}


@tool
async def log_lines(runtime: ToolRuntime, gate: str) -> str:
    """Write more output than fits."""
    runtime.emit_output_delta("".join(f"line {n}\n" for n in range(200)))
    await pass_gate(gate)
    return "done"


tuned = create_agent(
    Scripted(),
    [*TOOLS, chart, log_lines],
    context_schema=Settings,
    middleware=[HumanInTheLoopMiddleware({"send": {"allowed_decisions": ["approve"]}})],
)


class Order(TypedDict):
    item: str
    amount: int


class Priced(Order, total=False):
    total: int


async def check_stock(state):
    await pass_gate("stock")


def price(state):
    return {"total": state["amount"] * 7}


orders = chain(Priced, check_stock, price, input_schema=Order)


def illustrate(state):
    source = {"type": "citation", "url": "https://example.com/tides", "title": "On tides"}
    blocks = [
        {"type": "text", "text": "See this.", "annotations": [source]},
        {"type": "image", "base64": PIXEL, "mime_type": "image/png"},
    ]
    return {"messages": [AIMessage(content_blocks=blocks)]}


illustrator = chain(MessagesState, illustrate)

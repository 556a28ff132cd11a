"""Tools that write what they do to the ledger."""

import asyncio
import json
import time
from typing import Annotated, Any

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.tools import InjectedToolCallId
from langgraph.types import interrupt
from opentelemetry import trace
from pydantic import BaseModel

from runwire_worker.tools import idempotency_key
from tests.agents.model import Scripted, ledger, pass_gate


@tool
async def echo(text: str) -> str:
    """Give the text back."""
    ledger().note("echo", text=text, key=idempotency_key())
    return text


@tool
async def wait(gate: str) -> str:
    """Wait until the test opens a gate."""
    book = ledger()
    book.note("wait", gate=gate, key=idempotency_key())
    try:
        await pass_gate(gate)
    except asyncio.CancelledError:
        book.note("cancelled", gate=gate, at=time.time())
        raise
    return f"passed {gate}"


@tool
def wait_sync(gate: str) -> str:
    """Wait in a thread."""
    book = ledger()
    book.note("at_gate", name=gate)
    while not book.is_open(gate):
        time.sleep(0.01)
    book.note("sync_done")
    return "done"


@tool
async def block(seconds: float) -> str:
    """Block the event loop."""
    ledger().note("block")
    time.sleep(seconds)
    return "blocked"


@tool
async def send(to: str, gate: str = "") -> str:
    """Send a mail. It needs approval."""
    ledger().note("send", to=to, key=idempotency_key())
    if gate:
        await pass_gate(gate)
    return f"sent to {to}"


@tool
async def pay(amount: int) -> str:
    """Pay. It can be approved or rejected, and not edited."""
    ledger().note("pay", amount=amount)
    return "paid"


@tool
async def ask(questions: list[str], gate: str = "") -> str:
    """Ask a person, one question after another."""
    answers = []
    for question in questions:
        answers.append(interrupt(question))
        if gate:
            await pass_gate(gate)
    ledger().note("answered", answers=answers)
    return repr(answers)


class Age(BaseModel):
    years: int


@tool
async def ask_age() -> str:
    """Ask for an answer with a schema."""
    return f"{interrupt({'message': 'How old?'}, response_schema=Age).years} years"


@tool
async def explode(gate: str = "") -> str:
    """Fail."""
    if gate:
        await pass_gate(gate)
    raise ValueError("secret sk-12345")


@tool
async def progress(
    runtime: ToolRuntime, call_id: Annotated[str, InjectedToolCallId], gate: str = ""
) -> str:
    """Report progress. The first two arguments are injected."""
    runtime.emit_output_delta("half")
    if gate:
        await pass_gate(gate)
    runtime.stream_writer({"name": "progress", "value": None})
    runtime.stream_writer({"percent": 100})
    return call_id


@tool
async def consult(how: str) -> str:
    """Call a model, or a whole agent, for the tool's own use."""
    script = '[["private words"]]'
    if how == "model":
        return (await Scripted().ainvoke(script)).text.upper()
    state = await create_agent(Scripted()).ainvoke({"messages": [script]})
    return state["messages"][-1].text.upper()


@tool
def consult_sync() -> str:
    """Run an agent synchronously, in the tool's thread."""
    state = create_agent(Scripted()).invoke({"messages": ['[["private words"]]']})
    return state["messages"][-1].text.upper()


@tool
async def memory(runtime: ToolRuntime, key: str, text: str = "") -> str:
    """Remember a text, or recall it."""
    if text:
        await runtime.store.aput(("notes",), key, {"text": text})
    return (await runtime.store.aget(("notes",), key)).value["text"]


@tool
async def context(runtime: ToolRuntime[Any, Any]) -> str:
    """Give the runtime context."""
    given = runtime.context
    return json.dumps(given if isinstance(given, dict) else vars(given), default=vars)


@tool
async def traced() -> str:
    """Start a span."""
    with trace.get_tracer("test").start_as_current_span("own span"):
        return "traced"


@tool
def traced_sync() -> str:
    """Start a span in a thread."""
    with trace.get_tracer("test").start_as_current_span("own sync span"):
        return "traced"


TOOLS = [
    *(traced, traced_sync),
    *(echo, wait, wait_sync, block, send, pay, ask, ask_age),
    *(explode, progress, consult, consult_sync, memory, context),
]

"""Runs a graph under plain LangGraph, and says what Runwire must then show.

It shares no code with Runwire. After a failure it adds what the manual lists: the results of the
tasks that finished, and a stand-in result for each open call.
"""

from collections import Counter
from dataclasses import dataclass

from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END
from langgraph.types import Command

from tests.oracle.graphs import TURNS, Builder, Turn
from tests.oracle.model import plain

STAND_IN = "The tool call did not complete: it was stopped, or its result never came."


@dataclass
class Expected:
    """The end of one turn."""

    outcome: str
    interrupts: int
    messages: list
    must_stay: Counter
    """The messages that the graph no longer has, and viewers must."""
    may_stay: Counter
    log: list
    model_calls: list


def answer_to(value):
    return {"decisions": [{"type": "approve"}]} if isinstance(value, dict) else "yes"


def model_calls(ledger):
    return [(call["label"], list(map(tuple, call["given"]))) for call in ledger.read("model")]


class Reference:
    def __init__(self, seed, thread_id, ledger):
        self._graph = Builder(seed).root().copy({"checkpointer": InMemorySaver()})
        self._config = {"configurable": {"thread_id": thread_id}}
        self._ledger = ledger
        self._held, self._sent, self._stand_ins = {}, set(), []

    async def play(self):
        return [await self._turn(number) for number in range(TURNS)]

    async def _turn(self, number):
        asked = HumanMessage(f"turn {number}", id=f"turn-{number}")
        given = {"messages": [*self._stand_ins, asked], "turn": Turn(number=number)}
        self._sent |= {message.id for message in given["messages"]}
        outcome, interrupts, self._stand_ins = "success", 0, []
        try:
            while waiting := await self._invoke(given):
                interrupts += 1
                given = Command(resume={one.id: answer_to(one.value) for one in waiting})
        except Exception:
            outcome = "agent_error"
            await self._graph.aupdate_state(self._config, None, as_node=END)
        values = (await self._graph.aget_state(self._config)).values
        messages = values["messages"]
        results = {m.tool_call_id for m in messages if m.type == "tool"}
        calls = [c["id"] for m in messages if m.type == "ai" for c in m.tool_calls]
        self._stand_ins = [
            ToolMessage(STAND_IN, tool_call_id=c, id=f"no-{c}") for c in calls if c not in results
        ]
        must, may = self._removed({message.id for message in messages})
        # The stock client sends all that it holds with its next run.
        self._sent |= {message.id for message in messages}
        shown = [
            plain(m)
            for m in (*messages, *self._stand_ins)
            if "lc_source" not in m.additional_kwargs
        ]
        return Expected(
            outcome, interrupts, shown, must, may, values.get("log", []), model_calls(self._ledger)
        )

    async def _invoke(self, given):
        waiting = []
        async for values in self._graph.astream(given, self._config, stream_mode="values"):
            waiting += values.get("__interrupt__", ())
            self._held |= {
                m.id: m for m in values["messages"] if "lc_source" not in m.additional_kwargs
            }
        return waiting

    def _removed(self, kept):
        def noted(kind, field, **where):
            entries = (e for e in self._ledger.read(kind) if where.items() <= e.items())
            return {tuple(message) for entry in entries for message in entry[field]}

        summarized = noted("summarized", "messages")
        trimmed, read = noted("trimmed", "messages") | summarized, noted("model", "given")
        answered = noted("model", "given", speaks=True)
        must, may = Counter(), Counter()
        for message_id in self._held.keys() - kept:
            message = plain(self._held[message_id])
            sent = message_id in self._sent
            must[message] += message_id.startswith("turn-") or (
                message in trimmed and message in answered and message[1].lower().startswith("f")
            )
            may[message] += sent or message in read or message in summarized
        return +must, +may

"""A model that plays fixed replies, for graphs whose behaviour is written into them."""

import asyncio
import json
from typing import Any

from langchain_core.language_models.chat_models import BaseChatModel, agenerate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import START, StateGraph

from tests.agents.model import check_like_a_provider, describe, ledger, pass_gate


def calling(*calls, text=""):
    """A reply with tool calls, each given as (name, id, arguments)."""
    return AIMessage(text, tool_calls=[{"name": n, "id": i, "args": a} for n, i, a in calls])


def say(text):
    return {"messages": [AIMessage(text)]}


def chain(state, *nodes, **schemas):
    builder = StateGraph(state, **schemas).add_sequence(list(nodes))
    return builder.add_edge(START, next(iter(builder.nodes))).compile()


def replies(*steps, **options):
    """The nth call after a user's message gives the nth reply, and "done" after the last."""
    return Fixed(steps=list(steps), **options)


class Fixed(BaseChatModel):
    steps: list[Any]
    gate: str | None = None
    """It waits at this gate after its reply's text, if the user's message is "wait"."""

    @property
    def _llm_type(self):
        return "fixed"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[t if isinstance(t, dict) else t.name for t in tools])

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _agenerate(self, messages, *args, **kwargs):
        return await agenerate_from_stream(self._astream(messages, tools=kwargs.get("tools", ())))

    async def _astream(self, messages, *args, tools=(), **kwargs):
        check_like_a_provider(messages)
        ledger().note("model", messages=list(map(describe, messages)), tools=tools)
        asked = max(n for n, message in enumerate(messages) if message.type == "human")
        done = sum(message.type == "ai" for message in messages[asked:])
        reply = self.steps[done] if done < len(self.steps) else "done"
        reply = reply(messages) if callable(reply) else reply
        reply = AIMessage(reply) if isinstance(reply, str) else reply
        calls = [
            {"index": n, "name": call["name"], "id": call["id"], "args": json.dumps(call["args"])}
            for n, call in enumerate(reply.tool_calls)
        ]
        kept = {"content", "additional_kwargs", "response_metadata", "usage_metadata"}
        chunk = AIMessageChunk(**reply.model_dump(include=kept), tool_call_chunks=calls)
        yield ChatGenerationChunk(message=chunk)
        await asyncio.sleep(0)
        if self.gate and messages[asked].text == "wait":
            await pass_gate(self.gate)

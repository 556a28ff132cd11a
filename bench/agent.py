"""The Deep Agents that every server runs. A message is a `Reply`, which the model acts out."""

import asyncio
import time
import uuid
from typing import NotRequired

from deepagents import create_deep_agent
from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.tools import tool
from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from bench.reply import Reply


class Counting(BaseChatModel):
    @property
    def _llm_type(self):
        return "counting"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, *args, **kwargs):
        """Only the call that summarizes a long thread may not stream."""
        return ChatResult(generations=[ChatGeneration(message=AIMessage("A summary."))])

    async def _astream(self, messages, *args, **kwargs):
        asked = next(n for n, m in enumerate(reversed(messages)) if m.type == "human")
        prompt = messages[-1 - asked].text
        reply = Reply.parse(prompt) if prompt[0].isdigit() else Reply()
        if asked // 2 < reply.calls:
            name, args = "echo", '{"text": "a"}'
            if reply.kind == "write":
                name, args = "write_file", f'{{"file_path": "/{uuid.uuid4()}", "content": "a"}}'
            call = {"id": uuid.uuid4().hex, "name": name, "args": args, "index": 0}
            yield ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=[call]))
            return
        stamped = reply.kind == "stamp"
        for number in range(reply.tokens):
            await asyncio.sleep(reply.pause)
            text = f"{time.monotonic() if stamped else number} "
            yield ChatGenerationChunk(message=AIMessageChunk(content=text))


@tool
async def echo(text: str) -> str:
    """Give the text back."""
    return text


def agent():
    return create_deep_agent(Counting(), [echo])


class Table(AgentState):
    table: NotRequired[dict]


class ChangesOneRow(AgentMiddleware):
    state_schema = Table

    async def aafter_model(self, state, runtime):
        if "table" in state:
            return {"table": state["table"] | {"7": {"text": uuid.uuid4().hex}}}
        return None


async def watched():
    """Its worker prints each stall of its event loop."""

    async def watch():
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            if (stall := time.thread_time() - before) > 0.002:
                print(f"stalled {stall}", flush=True)

    watched.task = asyncio.create_task(watch())
    return create_deep_agent(Counting(), middleware=[ChangesOneRow()])

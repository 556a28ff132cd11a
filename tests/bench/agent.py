"""The Deep Agent that all three contestants run. The message says how many tokens, how fast."""

import asyncio

from deepagents import create_deep_agent
from langchain_core.language_models.chat_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk


class Counting(BaseChatModel):
    @property
    def _llm_type(self):
        return "counting"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, *args, **kwargs):
        raise NotImplementedError("the benchmark streams")

    async def _astream(self, messages, *args, **kwargs):
        count, pause = messages[-1].text.split()
        for number in range(int(count)):
            await asyncio.sleep(float(pause))
            yield ChatGenerationChunk(message=AIMessageChunk(content=f"{number} "))


def agent(checkpointer=None):
    return create_deep_agent(Counting(), checkpointer=checkpointer)


def expected(count):
    return "".join(f"{number} " for number in range(count))

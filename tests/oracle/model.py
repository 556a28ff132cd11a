"""A model whose reply depends only on what it is given, so that two runs of a graph agree."""

import asyncio
import json
import zlib

from langchain_core.language_models.chat_models import BaseChatModel, agenerate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from tests.agents.model import ledger


def plain(message):
    """A LangChain message in the form that the oracle compares."""
    role = {"human": "user", "ai": "assistant"}.get(message.type, message.type)
    calls = (
        [message.tool_call_id]
        if role == "tool"
        else [c["id"] for c in getattr(message, "tool_calls", ())]
    )
    return (role, str(message.text), *calls)


class Deterministic(BaseChatModel):
    label: str
    calls: list[str] = []  # noqa: RUF012
    """The tools that it calls, unless it is given a result."""
    speaks: bool = True
    """Its reply is meant for the conversation."""

    @property
    def _llm_type(self):
        return "deterministic"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, *args, **kwargs):
        raise NotImplementedError

    async def _agenerate(self, messages, *args, **kwargs):
        return await agenerate_from_stream(self._astream(messages))

    async def _astream(self, messages, *args, **kwargs):
        given = list(map(plain, messages))
        ledger().note("model", label=self.label, given=given, speaks=self.speaks)
        key = f"{self.label}-{zlib.crc32(json.dumps(given).encode()):x}"
        for text in ("from ", key):
            yield ChatGenerationChunk(message=AIMessageChunk(text))
            await asyncio.sleep(0.002)
        for number, name in enumerate(self.calls if messages[-1].type != "tool" else ()):
            call = {
                "index": number,
                "id": f"{key}-{number}",
                "name": name,
                "args": json.dumps({"key": key}),
            }
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))

"""A model whose script is the user's message, so that each test brings its own.

A script is a JSON list of turns, and a turn is a list of steps. A subagent's script is its task.
Any other message is answered with "ok".
"""

import asyncio
import json
import os
import re
import signal
import uuid
from pathlib import Path

from langchain_core.language_models.chat_models import BaseChatModel, agenerate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langgraph.config import get_config

from tests.support.ledger import Ledger


def ledger():
    return Ledger(Path(os.environ["TEST_LEDGER"]), get_config()["configurable"]["thread_id"])


async def pass_gate(name):
    book = ledger()
    book.note("at_gate", name=name)
    while not book.is_open(name):
        await asyncio.sleep(0.01)


class ProviderError(Exception):
    def __init__(self, status=429, after="0.05", text="busy"):
        super().__init__(text)
        self.status_code, self.headers = status, {"retry-after": after}


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "test", "ls_model_name": "scripted", "ls_model_type": "chat"}

    def bind_tools(self, tools, **kwargs):
        return self.bind(
            tools=[t.get("function", t) if isinstance(t, dict) else t.name for t in tools]
        )

    def _generate(self, messages, *args, **kwargs) -> ChatResult:
        return asyncio.run(agenerate_from_stream(self._astream(messages)))

    async def _astream(self, messages, *args, tools=(), **kwargs):
        check_like_a_provider(messages)
        ledger().note(
            "model",
            messages=[describe(m) for m in messages if m.type != "system"],
            system=messages[0].text[-500:] if messages[0].type == "system" else None,
            tools=tools,
        )
        for number, step in enumerate(turn_for(messages)):
            async for fields in perform(number, step):
                yield ChatGenerationChunk(message=AIMessageChunk(**{"content": "", **fields}))
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        about = {"model_provider": "test", "model_name": "scripted"}
        last = AIMessageChunk(content="", usage_metadata=usage, response_metadata=about)
        yield ChatGenerationChunk(message=last)


def describe(message):
    content = message.content
    if isinstance(content, str) and len(content) > 10_000:
        content = f"{len(content)} characters"
    return {"id": message.id, "type": message.type, "content": content}


def check_like_a_provider(messages):
    waiting = []
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
        elif waiting:
            raise ValueError(f"calls without a result: {waiting}")
        elif isinstance(message, AIMessage):
            waiting = [call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)]
    if waiting:
        raise ValueError(f"calls without a result: {waiting}")


def turn_for(messages):
    asked = max(n for n, message in enumerate(messages) if isinstance(message, HumanMessage))
    text = messages[asked].text
    script = json.loads(text) if text.startswith("[[") else []
    done = sum(isinstance(message, AIMessage) for message in messages[asked:])
    return script[done] if done < len(script) else ["ok"]


async def perform(number, step):
    match step:
        case str():
            for word in re.findall(r"\s*\S+\s*", step):
                await asyncio.sleep(0)
                yield {"content": word}
        case {"think": text}:
            yield {"additional_kwargs": {"reasoning_content": text}}
        case {"call": name, "args": args}:
            call_id = step.get("id") or f"call_{uuid.uuid4().hex[:10]}"
            text = json.dumps(args)
            yield {"tool_call_chunks": [{"index": number, "id": call_id, "name": name}]}
            for piece in (text[: len(text) // 2], text[len(text) // 2 :]):
                yield {"tool_call_chunks": [{"index": number, "args": piece}]}
        case {"chunk": chunk}:
            yield {"tool_call_chunks": [chunk]}
        case {"tokens": count, "size": size, "pause": pause}:
            for n in range(count):
                await asyncio.sleep(pause)
                yield {"content": f"{n} ".rjust(size, "x")}
        case {"gate": name}:
            await pass_gate(name)
        case {"fail": text}:
            raise RuntimeError(text)
        case {"fail_once": name}:
            ledger().note(name)
            if len(ledger().read(name)) == 1:
                raise ConnectionError(name)
        case {"busy": times, **how}:
            ledger().note("busy")
            if len(ledger().read("busy")) <= times:
                raise ProviderError(**how)
        case {"die": True}:
            os.kill(os.getpid(), signal.SIGKILL)
        case _:
            raise AssertionError(f"unknown step {step}")

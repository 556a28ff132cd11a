"""A chat model that says what a test tells it to."""

import asyncio
import json
import re
import threading
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Self, TypeAlias

from langchain_core.language_models.chat_models import (
    BaseChatModel,
    agenerate_from_stream,
    generate_from_stream,
)
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import PrivateAttr

from runwire_testing.graph_thread import server_ended


class ToolCall:
    """A call that the model makes, as in `ToolCall("search", query="tides")`."""

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name, self.arguments = name, arguments


class Pause:
    """A point in a reply where the model waits until the test calls `release()`."""

    def __init__(self) -> None:
        self._reached, self._released = threading.Event(), threading.Event()

    def wait_until_reached(self, timeout: float = 30) -> None:
        if not self._reached.wait(timeout):
            raise TimeoutError(f"The model did not reach this pause within {timeout} s.")

    def release(self) -> None:
        self._released.set()

    def _hold(self) -> None:
        """Python does not exit while a thread waits, so this one gives up with its server."""
        self._reached.set()
        while not self._released.wait(0.02):
            if (ended := server_ended.get()) and ended.is_set():
                raise RuntimeError("The server stopped while the model was paused.")

    async def _hold_async(self) -> None:
        """Wait for the hold to end by polling, so that a stopped run leaves no thread waiting."""
        self._reached.set()
        while not self._released.is_set():
            await asyncio.sleep(0.005)


Piece: TypeAlias = str | ToolCall | Pause | Exception
Reply: TypeAlias = Piece | Sequence[Piece] | Callable[[list[BaseMessage]], Piece | Sequence[Piece]]


class ScriptedModel(BaseChatModel):
    """Each model call takes the next reply. Text is streamed word by word."""

    _replies: deque[Reply] = PrivateAttr(default_factory=deque)
    _requests: list[list[BaseMessage]] = PrivateAttr(default_factory=list)

    def __init__(self, *replies: Reply) -> None:
        super().__init__()
        self.add(*replies)

    def add(self, *replies: Reply) -> None:
        self._replies.extend(replies)

    @property
    def requests(self) -> list[list[BaseMessage]]:
        """The messages that each call so far was given."""
        return self._requests

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    async def _agenerate(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages))

    def _stream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        for item in self._next_reply(messages):
            if isinstance(item, Pause):
                item._hold()
            else:
                yield ChatGenerationChunk(message=item)

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for item in self._next_reply(messages):
            if isinstance(item, Pause):
                await item._hold_async()
            else:
                yield ChatGenerationChunk(message=item)

    def _next_reply(self, messages: list[BaseMessage]) -> Iterator[AIMessageChunk | Pause]:
        self._requests.append(messages)
        if not self._replies:
            raise LookupError(f"The script has no reply for model call {len(self._requests)}.")
        reply = self._replies.popleft()
        scripted = reply(messages) if callable(reply) else reply
        yield AIMessageChunk(content="")
        for index, piece in enumerate(
            scripted if isinstance(scripted, list | tuple) else [scripted]
        ):
            match piece:
                case str():
                    yield from (
                        AIMessageChunk(content=word) for word in re.findall(r"\S+\s*|\s+", piece)
                    )
                case ToolCall(name=name, arguments=arguments):
                    call_id, text = f"call_{uuid.uuid4().hex[:12]}", json.dumps(arguments)
                    chunk = tool_call_chunk(name=name, args=text, id=call_id, index=index)
                    yield AIMessageChunk(content="", tool_call_chunks=[chunk])
                case Pause():
                    yield piece
                case Exception():
                    raise piece
                case _:
                    kinds = "text, a ToolCall, a Pause or an exception"
                    raise TypeError(f"A reply holds {kinds}, and not {type(piece).__name__}.")

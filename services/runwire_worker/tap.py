"""The callbacks of a run's models and tools.

LangGraph's "messages" stream would wake the graph's loop for each token. This hands a token
straight to the translator.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM

from runwire_worker.observer import Observer
from runwire_worker.translation.models import ModelCall
from runwire_worker.translation.translator import Translator


class Tap(BaseCallbackHandler):
    run_inline = True
    raise_error = True
    ignore_chain = True

    def __init__(
        self, translator: Translator, emitted: Callable[[], None], observer: Observer | None
    ) -> None:
        self._translator = translator
        self.emitted = emitted
        self._observer = observer
        self._calls: dict[UUID, ModelCall] = {}
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        about = metadata or {}
        call = self._calls[run_id] = ModelCall(
            task=about.get("langgraph_checkpoint_ns", "").rpartition(":")[2],
            provider=about.get("ls_provider"),
            model=about.get("ls_model_name"),
            shown=TAG_NOSTREAM not in (tags or ()),
        )
        self._on_loop(self._translator.model_started, call)
        if self._observer:
            self._observer.model_started(run_id, call, messages[0])

    def on_llm_new_token(
        self, token: Any, *, run_id: UUID, chunk: Any = None, **kwargs: Any
    ) -> None:
        call = self._calls.get(run_id)
        if call and isinstance(chunk, ChatGenerationChunk):
            call.first_chunk = call.first_chunk or time.time()
            if isinstance(chunk.message, AIMessageChunk):
                self._on_loop(self._translator.models.chunk, call, chunk.message)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        first = next((made for prompt in response.generations for made in prompt), None)
        message = first.message if isinstance(first, ChatGeneration) else None
        self._end_model(run_id, message if isinstance(message, AIMessage) else None, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        stopped = isinstance(error, asyncio.CancelledError | GeneratorExit)
        self._end_model(run_id, None, "cancelled" if stopped else type(error).__name__)

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if self._observer:
            name, call_id = serialized["name"], kwargs.get("tool_call_id")
            self._observer.tool_started(run_id, name, call_id, inputs or {})

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if self._observer:
            self._observer.tool_ended(run_id, output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if self._observer:
            self._observer.tool_raised(run_id, error)

    def _end_model(self, run_id: UUID, message: AIMessage | None, error: str | None) -> None:
        def end(call: ModelCall) -> None:
            call.ended, call.error = now, error
            if message:
                call.usage = message.usage_metadata or call.usage
                call.message_id = call.message_id or message.id
            self._translator.models.end(call)
            if self._observer:
                self._observer.model_ended(run_id, call, message)

        now = time.time()
        if call := self._calls.pop(run_id, None):
            self._on_loop(end, call)

    def _on_loop(self, step: Callable[..., None], *given: Any) -> None:
        """A sync node calls its model from a thread. The graph's own parts take the same queue."""
        if threading.get_ident() == self._thread:
            step(*given)
            self.emitted()
        else:
            self._loop.call_soon_threadsafe(self._on_loop, step, *given)

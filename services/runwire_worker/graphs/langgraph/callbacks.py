"""The LangChain callbacks that report a run's model and tool calls.

Tokens are taken from here and not from LangGraph's "messages" stream, which would wake the graph's
own loop for each token. Models stream because `internals.STREAM_MODES` includes "tools".
"""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from runwire_worker.graphs.interface import CallObserver, PromptSink
from runwire_worker.graphs.json_values import clean, text_or_none, to_json
from runwire_worker.graphs.langgraph import internals, span_content
from runwire_worker.graphs.langgraph.brakes import Brakes
from runwire_worker.graphs.langgraph.content import text_and_reasoning
from runwire_worker.graphs.langgraph.copilotkit import display_of
from runwire_worker.graphs.langgraph.gatekeeper import Gatekeeper
from runwire_worker.graphs.langgraph.messages import has_attachments
from runwire_worker.graphs.langgraph.prompts import lane_of, prompt_json
from runwire_worker.graphs.langgraph.provider_errors import may_concern_content
from runwire_worker.graphs.langgraph.token_counts import token_counts
from runwire_worker.graphs.parts import (
    Caller,
    Dispatched,
    ModelCall,
    ModelChunk,
    ModelEnded,
    ModelStarted,
    Part,
)


class Callbacks(BaseCallbackHandler):
    run_inline = True
    # Reporting on a call must not fail it. LangChain logs an error of a callback.
    raise_error = False
    ignore_chain = True

    def __init__(
        self,
        receive: Callable[[Part], None],
        observer: CallObserver | None,
        brakes: Brakes,
        keeper: Gatekeeper,
        prompts: PromptSink | None = None,
    ) -> None:
        self.brakes, self.keeper = brakes, keeper
        self.prompt_sink = prompts
        self.tool_starts: dict[str, float] = {}
        self.rejection: BaseException | None = None
        """The last error of a model call that the attachments in its prompt can have caused."""
        self._receive = receive
        self._observer = observer
        self._content = observer is not None and observer.wants_content
        self._calls: dict[UUID, ModelCall] = {}
        self._prompts: dict[UUID, list[BaseMessage]] = {}
        self._usage: dict[UUID, UsageMetadata] = {}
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
        caller: Caller | None = None,
        **kwargs: Any,
    ) -> None:
        about = metadata or {}
        prompt_ids = {message.id for message in messages[0] if message.id}
        caller = caller or internals.caller_of_model(has_history=internals.has_history(prompt_ids))
        call = self._calls[run_id] = ModelCall(
            task=internals.task_id_of(about),
            path=internals.task_path_of(about),
            provider=text_or_none(about.get("ls_provider")),
            model=text_or_none(about.get("ls_model_name")),
            streams=TAG_NOSTREAM not in (tags or ()) and caller is not Caller.MIDDLEWARE,
            caller=caller,
            display=display_of(about),
            prompt_ids=prompt_ids,
        )
        self._prompts[run_id] = messages[0]
        self._send(ModelStarted(call))
        if self.prompt_sink:
            sent = prompt_json(messages[0], kwargs.get("invocation_params") or {}, about)
            self._on_loop(self.prompt_sink.add, sent, lane_of(about))
        if self._observer:
            prompt = span_content.messages(messages[0]) if self._content else None
            self._observer.model_started(run_id, call, prompt)

    def on_llm_new_token(
        self, token: Any, *, run_id: UUID, chunk: Any = None, **kwargs: Any
    ) -> None:
        call = self._calls.get(run_id)
        if call is None or not isinstance(chunk, ChatGenerationChunk):
            return
        call.first_chunk = call.first_chunk or time.time()
        if not isinstance(message := chunk.message, AIMessageChunk):
            return
        call.message_id = call.message_id or message.id
        if message.usage_metadata:
            self._usage[run_id] = add_usage(self._usage.get(run_id), message.usage_metadata)
            call.tokens = token_counts(self._usage[run_id])
        if call.streams:
            self._send(ModelChunk(call, *text_and_reasoning(message), message.tool_call_chunks))

    def take_text(self, run_id: UUID, text: str) -> None:
        """A cheaper `on_llm_new_token`, for plain text after a call's first chunk."""
        if (call := self._calls.get(run_id)) and call.streams:
            self._send(ModelChunk(call, text, "", ()))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        replies = (getattr(made, "message", None) for some in response.generations for made in some)
        self.keeper.gate.note_reply(
            [(call["id"], call["name"]) for m in replies for call in getattr(m, "tool_calls", ())]
        )
        first = next((made for prompt in response.generations for made in prompt), None)
        message = first.message if isinstance(first, ChatGeneration) else None
        self._end_model(run_id, message if isinstance(message, AIMessage) else None, None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if may_concern_content(error) and any(map(has_attachments, self._prompts.get(run_id, ()))):
            self.rejection = error
        if call := self._calls.get(run_id):
            self.brakes.model_failed(call, error)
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
        name, call_id = serialized["name"], kwargs.get("tool_call_id")
        self.tool_starts[call_id or ""] = time.time()
        self.brakes.tool_started(name, internals.task_path_of(kwargs.get("metadata") or {}))
        if self._observer:
            self._observer.tool_started(run_id, name, call_id, inputs or {})

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self.keeper.tool_ended(run_id, None)
        if self._observer is None:
            return
        if isinstance(output, ToolMessage) and output.status == "error":
            self._observer.tool_ended(run_id, "error", "tool_error")
        else:
            result = span_content.result(output) if self._content else None
            self._observer.tool_ended(run_id, "success", result=result)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.keeper.tool_ended(run_id, error)
        if self._observer is None:
            return
        if isinstance(error, GraphBubbleUp):
            self._observer.tool_ended(run_id, "interrupted")
        elif isinstance(error, asyncio.CancelledError):
            self._observer.tool_ended(run_id, "cancelled")
        else:
            self._observer.tool_ended(run_id, "error", type(error).__name__)

    def on_custom_event(
        self, name: str, data: Any, *, metadata: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        # The value is copied now, since its task may go on changing it.
        self._send(Dispatched(internals.task_id_of(metadata or {}), clean(name), to_json(data)))

    def _end_model(self, run_id: UUID, message: AIMessage | None, error: str | None) -> None:
        self._usage.pop(run_id, None)
        self._prompts.pop(run_id, None)
        if (call := self._calls.pop(run_id, None)) is None:
            return
        call.ended, call.error = time.time(), error
        if message:
            counts = token_counts(message.usage_metadata, message.response_metadata)
            call.tokens = counts or call.tokens
            call.message_id = call.message_id or message.id
        self.brakes.model_ended(run_id, call, calls_tools=bool(message and message.tool_calls))
        self._send(ModelEnded(call))
        if self._observer:
            reply = span_content.reply(message, self._content) if message else None
            self._observer.model_ended(run_id, call, reply)

    def _send(self, part: Part) -> None:
        self._on_loop(self._receive, part)

    def _on_loop(self, call: Callable[..., None], *arguments: Any) -> None:
        """A sync node reports from a thread."""
        if threading.get_ident() == self._thread:
            call(*arguments)
        else:
            self._loop.call_soon_threadsafe(call, *arguments)

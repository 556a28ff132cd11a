"""The stream mode `events`, in the shape of `astream_events` v2."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGenerationChunk, LLMResult
from langchain_core.tracers._streaming import _StreamingCallbackHandler
from langgraph.constants import TAG_HIDDEN

from runwire_worker.graphs.interface import FrameSink
from runwire_worker.graphs.json_values import encode_json
from runwire_worker.graphs.langgraph.api.shapes import error_json, public_metadata


@dataclass
class _Call:
    kind: str
    about: bytes
    """The fields that all its events share, as JSON without the opening brace."""
    parent_ids: list[str]
    input: Any = None
    has_streamed: bool = False
    is_tapped: bool = False


class EventsMode(BaseCallbackHandler, _StreamingCallbackHandler[Any]):
    """The second base makes LangGraph stream each node's output through the two taps."""

    run_inline = True
    raise_error = False

    def __init__(self, frames: FrameSink, run_id: str, show_errors: bool) -> None:
        self._frames = frames
        self._run_id = run_id
        self._show_errors = show_errors
        self._calls: dict[UUID, _Call] = {}
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    def on_chain_start(self, serialized: Any, inputs: Any, **call: Any) -> None:
        # LangChain gives this in place of an input that is still being streamed.
        is_unknown = (
            isinstance(inputs, dict) and list(inputs) == ["input"] and inputs["input"] == ""
        )
        self._start(
            call.get("run_type") or "chain", serialized, None if is_unknown else inputs, call
        )

    def on_chain_end(self, outputs: Any, *, run_id: UUID, inputs: Any = None, **_: Any) -> None:
        if call := self._calls.get(run_id):
            call.input = next((known for known in (inputs, call.input) if known is not None), {})
            self._end(f"on_{call.kind}_end", run_id, {"output": outputs})

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._fail(run_id, error)

    def on_chat_model_start(self, serialized: Any, messages: Any, **call: Any) -> None:
        self._start("chat_model", serialized, {"messages": messages}, call)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if (call := self._calls.get(run_id)) and isinstance(chunk, ChatGenerationChunk):
            data = {"chunk": vars(chunk.message)}
            self._send("on_chat_model_stream", call.about, data, urgent=not call.has_streamed)
            call.has_streamed = True

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        first = next((made for prompt in response.generations for made in prompt), None)
        self._end("on_chat_model_end", run_id, {"output": getattr(first, "message", None)})

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._fail(run_id, error)

    def on_tool_start(self, serialized: Any, input_str: str, **call: Any) -> None:
        self._start("tool", serialized, call.get("inputs") or {}, call)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._end("on_tool_end", run_id, {"output": output})

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._fail(run_id, error)

    def on_retriever_start(self, serialized: Any, query: str, **call: Any) -> None:
        self._start("retriever", serialized, {"query": query}, call)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self._end("on_retriever_end", run_id, {"output": documents})

    def on_retriever_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._fail(run_id, error)

    async def tap_output_aiter(
        self, run_id: UUID, output: AsyncIterator[Any]
    ) -> AsyncIterator[Any]:
        call = self._untapped(run_id)
        async for chunk in output:
            yield self._streamed(call, chunk)

    def tap_output_iter(self, run_id: UUID, output: Iterator[Any]) -> Iterator[Any]:
        call = self._untapped(run_id)
        for chunk in output:
            yield self._streamed(call, chunk)

    def on_custom_event(self, name: str, data: Any, **call: Any) -> None:
        parent = self._calls.get(call["run_id"])
        self._send(
            "on_custom_event", self._about(name, parent.parent_ids if parent else [], call), data
        )

    def _untapped(self, run_id: UUID) -> _Call | None:
        """LangChain can tap one call twice."""
        if (call := self._calls.get(run_id)) is None or call.is_tapped:
            return None
        call.is_tapped = True
        return call

    def _streamed(self, call: _Call | None, chunk: Any) -> Any:
        if call:
            self._send(f"on_{call.kind}_stream", call.about, {"chunk": chunk})
        return chunk

    def _fail(self, run_id: UUID, error: BaseException) -> None:
        if call := self._calls.get(run_id):
            data = {"error": error_json(error, shown=self._show_errors)}
            self._end(f"on_{call.kind}_error", run_id, data)

    def _about(self, name: str, parent_ids: list[str], call: dict[str, Any]) -> bytes:
        fields = {
            "name": name,
            "run_id": str(call["run_id"]),
            "parent_ids": parent_ids,
            "tags": call.get("tags") or [],
            "metadata": public_metadata(call.get("metadata")) | {"run_id": self._run_id},
        }
        return encode_json(fields)[1:]

    def _start(self, kind: str, serialized: Any, call_input: Any, call: dict[str, Any]) -> None:
        if TAG_HIDDEN in (call.get("tags") or ()):
            return
        parent = self._calls.get(call.get("parent_run_id"))  # type: ignore[arg-type]
        parent_ids = [*parent.parent_ids, str(call["parent_run_id"])] if parent else []
        name = call.get("name") or (serialized or {}).get("name") or "Unnamed"
        self._calls[call["run_id"]] = made = _Call(
            kind, self._about(name, parent_ids, call), parent_ids, call_input
        )
        self._send(
            f"on_{kind}_start", made.about, {} if call_input is None else {"input": call_input}
        )

    def _end(self, event: str, run_id: UUID, data: dict[str, Any]) -> None:
        if call := self._calls.pop(run_id, None):
            self._send(
                event, call.about, data if call.input is None else data | {"input": call.input}
            )

    def _send(self, event: str, about: bytes, data: Any, *, urgent: bool = False) -> None:
        frame = b'{"event":"%b","data":%b,%b' % (event.encode(), encode_json(data), about)
        if threading.get_ident() == self._thread:
            self._frames.add("events", frame, urgent=urgent)
        else:
            self._loop.call_soon_threadsafe(
                partial(self._frames.add, "events", frame, urgent=urgent)
            )

"""Model calls as events.

Their chunks come straight from the model's callbacks, ahead of the graph's own stream. So a call
is held back until the stream has announced the task that makes it.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.messages.ai import UsageMetadata, add_usage

from runwire.protocol import events as ev
from runwire.protocol import reports
from runwire_worker.translation.convert import text_and_reasoning
from runwire_worker.translation.reply import Reply
from runwire_worker.translation.transcript import Transcript


@dataclass(slots=True, eq=False)
class ModelCall:
    task: str
    provider: str | None
    model: str | None
    shown: bool
    started: float = field(default_factory=time.time)
    first_chunk: float | None = None
    ended: float | None = None
    error: str | None = None
    usage: UsageMetadata | None = None
    message_id: str | None = None
    owner: str | None = None
    held: list[AIMessageChunk] | None = field(default_factory=list)
    """None once its task is known."""
    reply: Reply | None = None
    reported: bool = False

    def report(self) -> reports.ModelCall:
        return reports.ModelCall(
            provider=self.provider,
            model=self.model,
            message_id=self.message_id,
            started_at=int(self.started * 1000),
            duration_ms=self._since_start(self.ended or time.time()),
            first_chunk_ms=self._since_start(self.first_chunk) if self.first_chunk else None,
            error=self.error if self.ended else "cancelled",
            **token_counts(self.usage),
        )

    def _since_start(self, moment: float) -> float:
        return round((moment - self.started) * 1000, 1)


def token_counts(usage: UsageMetadata | None) -> dict[str, Any]:
    if usage is None:
        return {}
    inputs = usage.get("input_token_details", {})
    return {
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "reasoning_tokens": usage.get("output_token_details", {}).get("reasoning"),
        "cached_input_tokens": inputs.get("cache_read"),
        "cache_write_input_tokens": inputs.get("cache_creation"),
    }


class ModelCalls:
    def __init__(self, out: Transcript) -> None:
        self.reports: list[reports.ModelCall] = []
        """Of the whole run, earlier attempts included."""
        self._out = out
        self._by_task: dict[str, list[ModelCall]] = {}

    def add(self, call: ModelCall) -> None:
        self._by_task.setdefault(call.task, []).append(call)

    def place(self, task: str, owner: str | None, speaks: bool) -> None:
        """Let the held calls of a task through."""
        for call in self._by_task.get(task, ()):
            if call.held is not None:
                held, call.held, call.owner = call.held, None, owner
                call.shown &= speaks
                for chunk in held:
                    self._show(call, chunk)
                if call.ended:
                    self.end(call)

    def chunk(self, call: ModelCall, chunk: AIMessageChunk) -> None:
        if chunk.usage_metadata:
            call.usage = add_usage(call.usage, chunk.usage_metadata)
        call.message_id = call.message_id or chunk.id
        if call.held is None:
            self._show(call, chunk)
        elif call.shown:
            call.held.append(chunk)

    def end(self, call: ModelCall) -> None:
        if call.held is None and not call.reported:
            call.reported = True
            self.report(call.report(), call.owner)

    def report(self, call: reports.ModelCall, owner: str | None) -> None:
        self.reports.append(call)
        owner = None if owner in self._out.view.subagent_ends else owner
        self._out.emit(reports.report(ev.MODEL_CALL, call, owner))

    def close(self, task: str, *, whole: bool) -> list[str]:
        """End the calls of a task, and give the ids of the replies that were shown."""
        replies = []
        for call in self._by_task.pop(task, ()):
            call.held, call.shown = None, False
            self.end(call)
            if call.reply:
                call.reply.finish(whole=whole)
                replies.append(call.reply.id)
        return replies

    def close_all(self) -> None:
        for task in list(self._by_task):
            self.close(task, whole=False)

    def _show(self, call: ModelCall, chunk: AIMessageChunk) -> None:
        if not call.shown:
            return
        text, reasoning = text_and_reasoning(chunk)
        if (text or reasoning or chunk.tool_call_chunks) and (
            reply := call.reply or self._reply(call)
        ):
            if reasoning:
                reply.reasoning(reasoning)
            if text:
                reply.text(text)
            for part in chunk.tool_call_chunks:
                reply.call(part)

    def _reply(self, call: ModelCall) -> Reply | None:
        # Streaming under a known id would append to that message. Its saved form will replace it.
        if call.message_id is None or self._out.view.get(call.message_id):
            call.shown = False
        else:
            call.reply = Reply(self._out, call.message_id, call.owner)
        return call.reply

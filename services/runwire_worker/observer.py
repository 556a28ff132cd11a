"""The spans and metrics of one attempt: its agent, and that agent's models, tools and subagents."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from opentelemetry import context, trace
from opentelemetry.trace import Link, Span, SpanKind
from opentelemetry.util.types import AttributeValue

from runwire.protocol import events as ev
from runwire.protocol.thread import Run, Thread
from runwire.telemetry import metrics, names, spans
from runwire.telemetry.exporting import is_observed
from runwire_worker import span_content
from runwire_worker.translation.convert import dump_json
from runwire_worker.translation.models import ModelCall
from runwire_worker.translation.scopes import SUBAGENT_TOOL

Attributes = dict[str, AttributeValue]


@dataclass(slots=True)
class _Open:
    labels: Attributes
    spans: list[Span]
    """A `task` call has two: the tool's, and in it the subagent's."""
    started: float


@contextmanager
def observing(thread: Thread, run: Run) -> Iterator["Observer | None"]:
    if not is_observed():
        yield None
        return
    attributes: Attributes = {
        names.OPERATION: names.INVOKE_AGENT,
        names.AGENT: thread.agent,
        names.CONVERSATION: thread.id,
        names.RUN: run.id,
    }
    name, links = f"{names.INVOKE_AGENT} {thread.agent}", _resumed(thread, run)
    with spans.current(name, SpanKind.INTERNAL, attributes, links=links) as span:
        observer = Observer(thread, run, span)
        try:
            yield observer
        finally:
            observer.close()


def _resumed(thread: Thread, run: Run) -> list[Link]:
    """The run that left the thread waiting for an answer, or for a frontend's tool."""
    for earlier in reversed(thread.runs[: run.number]):
        match earlier.terminal:
            case ev.RunFinished(outcome=ev.Interrupted() | ev.Success(pending_tool_call_ids=[*_])):
                return [Link(spans.context_of(earlier), {names.RUN: earlier.id})]
        if earlier.ended and earlier.ended.change:
            break
    return []


class Observer:
    def __init__(self, thread: Thread, run: Run, span: Span) -> None:
        self._thread = thread
        self._run = run
        self._span = span
        self._open: dict[UUID, _Open] = {}
        self._content = span.is_recording() and span_content.is_wanted()
        self._first = len(run.starts) == 1

    def model_started(self, key: UUID, call: ModelCall, prompt: list[BaseMessage]) -> None:
        provider = names.PROVIDERS.get(call.provider or "", call.provider or "unknown")
        labels: Attributes = {names.OPERATION: names.CHAT, names.PROVIDER: provider}
        if call.model:
            labels[names.REQUEST_MODEL] = call.model
        span = self._start(f"{names.CHAT} {call.model or ''}".strip(), labels, SpanKind.CLIENT)
        if self._content:
            span.set_attribute(names.INPUT_MESSAGES, span_content.messages(prompt))
        self._open[key] = _Open(labels | {names.AGENT: self._thread.agent}, [span], call.started)

    def model_ended(self, key: UUID, call: ModelCall, reply: AIMessage | None) -> None:
        if (opened := self._open.get(key)) is None:
            return
        span, usage = opened.spans[0], call.report()
        span.set_attributes(_usage([usage]))
        for field, counter in metrics.tokens.items():
            if count := getattr(usage, field):
                counter.add(count, opened.labels | {names.TOKEN_MODALITY: "unknown"})
        if call.first_chunk:
            wait = max(0.0, call.first_chunk - call.started)
            span.set_attributes({names.REQUEST_STREAM: True, names.FIRST_CHUNK: wait})
            metrics.model_first_chunk.record(wait, opened.labels)
            if self._first:
                self._first, wait = False, max(0.0, call.first_chunk - self._run.accepted.at)
                metrics.first_token.record(wait, {names.AGENT: self._thread.agent})
        if reply:
            self._describe_reply(span, reply)
        stopped = call.error == "cancelled"
        self._end(key, "cancelled" if stopped else "success", None if stopped else call.error)

    def tool_started(self, key: UUID, name: str, call: str | None, given: dict[str, Any]) -> None:
        labels: Attributes = {names.OPERATION: names.EXECUTE_TOOL, names.TOOL_NAME: name}
        named = labels | ({names.TOOL_CALL: call} if call else {})
        nested = [self._start(f"{names.EXECUTE_TOOL} {name}", named)]
        if self._content:
            nested[0].set_attribute(names.TOOL_ARGUMENTS, dump_json(given))
        if name == SUBAGENT_TOOL and isinstance(subagent := given.get("subagent_type"), str):
            about: Attributes = {names.OPERATION: names.INVOKE_AGENT, names.AGENT: subagent}
            nested.append(self._start(f"{names.INVOKE_AGENT} {subagent}", about, parent=nested[0]))
        self._open[key] = _Open(labels | {names.AGENT: self._thread.agent}, nested, time.time())
        # The tool runs in a copy of this context, which ends with the task that calls it.
        context.attach(trace.set_span_in_context(nested[-1]))

    def tool_ended(self, key: UUID, output: Any) -> None:
        failed = isinstance(output, ToolMessage) and output.status == "error"
        if self._content and not failed and (opened := self._open.get(key)):
            opened.spans[0].set_attribute(names.TOOL_RESULT, span_content.result(output))
        self._end(key, "success", "tool_error" if failed else None)

    def tool_raised(self, key: UUID, error: BaseException) -> None:
        if isinstance(error, GraphBubbleUp):
            self._end(key, "interrupted")
        elif isinstance(error, asyncio.CancelledError):
            self._end(key, "cancelled")
        else:
            self._end(key, "error", type(error).__name__)

    def close(self) -> None:
        for key in reversed(list(self._open)):
            self._end(key, "cancelled")
        terminal = self._run.terminal
        self._span.set_attribute(names.OUTCOME, self._run.status if terminal else "handed_over")
        if terminal:
            self._span.set_attributes(_usage(terminal.usage or []))
        if isinstance(terminal, ev.RunError):
            spans.fail(self._span, terminal.code)

    def _start(
        self,
        name: str,
        attributes: Attributes,
        kind: SpanKind = SpanKind.INTERNAL,
        parent: Span | None = None,
    ) -> Span:
        parent = parent or trace.get_current_span()
        # A tool that has ended can still be current in the code that called it.
        within = trace.set_span_in_context(parent if parent.is_recording() else self._span)
        attributes = attributes | {names.CONVERSATION: self._thread.id}
        return spans.tracer.start_span(name, within, kind, attributes)

    def _describe_reply(self, span: Span, reply: AIMessage) -> None:
        about = reply.response_metadata
        if isinstance(model := about.get("model_name"), str):
            span.set_attribute(names.RESPONSE_MODEL, model)
        if reason := about.get("finish_reason") or about.get("stop_reason"):
            span.set_attribute(names.FINISH_REASONS, [str(reason)])
        if self._content:
            span.set_attribute(names.OUTPUT_MESSAGES, span_content.messages([reply], reason))

    def _end(self, key: UUID, outcome: str, error: str | None = None) -> None:
        if (opened := self._open.pop(key, None)) is None:
            return
        for span in reversed(opened.spans):
            span.set_attribute(names.OUTCOME, "error" if error else outcome)
            if error:
                spans.fail(span, error)
            span.end()
        is_tool = names.TOOL_NAME in opened.labels
        duration = metrics.tool_duration if is_tool else metrics.model_duration
        labels = opened.labels | ({names.ERROR_TYPE: error} if error else {})
        duration.record(max(0.0, time.time() - opened.started), labels)


def _usage(usage: list[ev.Usage]) -> Attributes:
    counts = {
        attribute: [count for item in usage if (count := getattr(item, field)) is not None]
        for field, attribute in names.USAGE_ATTRIBUTES.items()
    }
    return {attribute: sum(found) for attribute, found in counts.items() if found}

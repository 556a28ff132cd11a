"""The spans and metrics of one attempt: its agent, and that agent's models, tools and subagents."""

import os
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from opentelemetry import context, trace
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE
from opentelemetry.trace import Link, Span, SpanKind
from opentelemetry.util.types import AttributeValue

from runwire.agui import events as ev
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.telemetry import metrics, names, spans
from runwire.telemetry.exporting import is_observed
from runwire_worker.graphs.interface import SUBAGENT_TOOL, ModelReply
from runwire_worker.graphs.json_values import dump_json
from runwire_worker.graphs.parts import ModelCall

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
        names.OPERATION_NAME: names.INVOKE_AGENT,
        names.AGENT_NAME: thread.agent,
        names.CONVERSATION_ID: thread.id,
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
    """Link to the run that left the thread waiting for an answer or a frontend tool's result."""
    for earlier in reversed(thread.runs[: run.number]):
        match earlier.terminal:
            case ev.RunFinished(outcome=ev.Interrupted() | ev.Success(pending_tool_call_ids=[*_])):
                return [Link(spans.context_of(earlier), {names.RUN: earlier.id})]
        if earlier.ended and earlier.ended.change:
            break
    return []


class Observer:
    """Implements `CallObserver`."""

    def __init__(self, thread: Thread, run: Run, span: Span) -> None:
        self._thread = thread
        self._run = run
        self._span = span
        self._open: dict[Hashable, _Open] = {}
        self.wants_content = span.is_recording() and _captures_content()
        self._first = len(run.starts) == 1

    def model_started(self, key: Hashable, call: ModelCall, prompt: str | None) -> None:
        provider = names.PROVIDERS.get(call.provider or "", call.provider or "unknown")
        labels: Attributes = {
            names.OPERATION_NAME: names.CHAT,
            names.PROVIDER_NAME: provider,
        }
        if call.model:
            labels[names.REQUEST_MODEL] = call.model
        span = self._start(f"{names.CHAT} {call.model or ''}".strip(), labels, SpanKind.CLIENT)
        if prompt:
            span.set_attribute(names.INPUT_MESSAGES, prompt)
        self._open[key] = _Open(
            labels | {names.AGENT_NAME: self._thread.agent}, [span], call.started
        )

    def model_ended(self, key: Hashable, call: ModelCall, reply: ModelReply | None) -> None:
        if (opened := self._open.get(key)) is None:
            return
        span, usage = opened.spans[0], call.report()
        span.set_attributes(_usage([usage]))
        for field, counter in metrics.tokens.items():
            if count := getattr(usage, field):
                counter.add(count, opened.labels | {names.TOKEN_MODALITY: "unknown"})
        if call.first_chunk:
            wait = max(0.0, call.first_chunk - call.started)
            span.set_attributes(
                {
                    names.REQUEST_STREAM: True,
                    names.RESPONSE_TIME_TO_FIRST_CHUNK: wait,
                }
            )
            metrics.model_first_chunk.record(wait, opened.labels)
            if self._first:
                self._first, wait = False, max(0.0, call.first_chunk - self._run.accepted.at)
                metrics.first_token.record(wait, {names.AGENT_NAME: self._thread.agent})
        if reply:
            self._describe_reply(span, reply)
        stopped = call.error == "cancelled"
        self._end(key, "cancelled" if stopped else "success", None if stopped else call.error)

    def tool_started(
        self, key: Hashable, name: str, call: str | None, arguments: dict[str, Any]
    ) -> None:
        labels: Attributes = {
            names.OPERATION_NAME: names.EXECUTE_TOOL,
            names.TOOL_NAME: name,
        }
        named = labels | ({names.TOOL_CALL_ID: call} if call else {})
        nested = [self._start(f"{names.EXECUTE_TOOL} {name}", named)]
        if self.wants_content:
            nested[0].set_attribute(names.TOOL_CALL_ARGUMENTS, dump_json(arguments))
        if name == SUBAGENT_TOOL and isinstance(subagent := arguments.get("subagent_type"), str):
            about: Attributes = {
                names.OPERATION_NAME: names.INVOKE_AGENT,
                names.AGENT_NAME: subagent,
            }
            nested.append(self._start(f"{names.INVOKE_AGENT} {subagent}", about, parent=nested[0]))
        self._open[key] = _Open(
            labels | {names.AGENT_NAME: self._thread.agent}, nested, time.time()
        )
        # The tool runs in a copy of this context, which ends with the task that calls it.
        context.attach(trace.set_span_in_context(nested[-1]))

    def tool_ended(
        self, key: Hashable, outcome: str, error: str | None = None, result: str | None = None
    ) -> None:
        if result and (opened := self._open.get(key)):
            opened.spans[0].set_attribute(names.TOOL_CALL_RESULT, result)
        self._end(key, outcome, error)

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
        attributes = attributes | {names.CONVERSATION_ID: self._thread.id}
        return spans.tracer.start_span(name, within, kind, attributes)

    def _describe_reply(self, span: Span, reply: ModelReply) -> None:
        if reply.model:
            span.set_attribute(names.RESPONSE_MODEL, reply.model)
        if reply.finish_reason:
            span.set_attribute(names.RESPONSE_FINISH_REASONS, [reply.finish_reason])
        if reply.content:
            span.set_attribute(names.OUTPUT_MESSAGES, reply.content)

    def _end(self, key: Hashable, outcome: str, error: str | None = None) -> None:
        if (opened := self._open.pop(key, None)) is None:
            return
        for span in reversed(opened.spans):
            span.set_attribute(names.OUTCOME, "error" if error else outcome)
            if error:
                spans.fail(span, error)
            span.end()
        is_tool = names.TOOL_NAME in opened.labels
        duration = metrics.tool_duration if is_tool else metrics.model_duration
        labels = opened.labels | ({ERROR_TYPE: error} if error else {})
        duration.record(max(0.0, time.time() - opened.started), labels)


def _usage(usage: list[ev.Usage]) -> Attributes:
    counts = {
        attribute: [count for item in usage if (count := getattr(item, field)) is not None]
        for field, attribute in names.USAGE_ATTRIBUTES.items()
    }
    return {attribute: sum(values) for attribute, values in counts.items() if values}


def _captures_content() -> bool:
    setting = os.environ.get(names.CAPTURE_CONTENT, "").strip().lower()
    return setting in ("true", "span_only", "span_and_event")

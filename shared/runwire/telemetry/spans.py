"""The spans that carry a run's trace across NATS."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE
from opentelemetry.trace import Link, Span, SpanContext, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import AttributeValue

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.subjects import Subjects
from runwire.telemetry import names

tracer = trace.get_tracer(names.SCOPE)
_w3c = TraceContextTextMapPropagator()


@contextmanager
def current(
    name: str,
    kind: SpanKind,
    attributes: dict[str, AttributeValue],
    parent: Context | None = None,
    links: Sequence[Link] = (),
) -> Iterator[Span]:
    """Start a span and make it current. It records no exception, whose text can hold secrets."""
    with tracer.start_as_current_span(
        name, parent, kind, attributes, links, record_exception=False, set_status_on_exception=False
    ) as span:
        yield span


def fail(span: Span, error_type: str) -> None:
    span.set_attribute(ERROR_TYPE, error_type)
    span.set_status(StatusCode.ERROR)


def new_trace() -> dict[str, str]:
    return {"traceparent": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"}


def context_of(run: Run) -> SpanContext:
    return trace.get_current_span(_w3c.extract(run.accepted.trace)).get_span_context()


@contextmanager
def sending(subjects: Subjects, thread: Thread, run_id: str) -> Iterator[dict[str, str]]:
    """Trace the submission of a run, and yield the trace context to store with it."""
    name, attributes = _messaging("send", subjects, thread, run_id)
    with current(name, SpanKind.PRODUCER, attributes):
        carrier: dict[str, str] = {}
        _w3c.inject(carrier)
        yield carrier or new_trace()


@contextmanager
def processing(subjects: Subjects, thread: Thread, run: Run) -> Iterator[None]:
    name, attributes = _messaging("process", subjects, thread, run.id)
    attributes[names.ATTEMPT] = len(run.starts)
    attributes[names.QUEUE_WAIT] = max(0.0, run.starts[0] - run.accepted.at)
    with current(name, SpanKind.CONSUMER, attributes, _w3c.extract(run.accepted.trace, Context())):
        yield


def _messaging(
    operation: str, subjects: Subjects, thread: Thread, run_id: str
) -> tuple[str, dict[str, AttributeValue]]:
    template = subjects.of("threads", thread.agent) + ".{thread}"
    return f"{operation} {template}", {
        names.MESSAGING_SYSTEM: "nats",
        names.MESSAGING_OPERATION_NAME: operation,
        names.MESSAGING_OPERATION_TYPE: operation,
        names.MESSAGING_DESTINATION_NAME: subjects.of("threads", thread.agent, thread.id),
        names.MESSAGING_DESTINATION_TEMPLATE: template,
        names.CONVERSATION_ID: thread.id,
        names.RUN: run_id,
    }

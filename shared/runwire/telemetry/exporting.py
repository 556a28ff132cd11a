"""The OpenTelemetry SDK, set up from the standard variables. With none set, nothing is sent."""

import asyncio
import importlib
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import (
    ConsoleMetricExporter,
    MetricReader,
    PeriodicExportingMetricReader,
)
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.semconv.attributes.service_attributes import SERVICE_NAME, SERVICE_VERSION

from runwire.telemetry.variables import drop_unknown_values, with_defaults_on_failure

_FLUSH_PATIENCE = 2.0
_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}
_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter", ConsoleSpanExporter),
    "METRICS": ("metric_exporter", "OTLPMetricExporter", ConsoleMetricExporter),
}


@asynccontextmanager
async def exporting(
    service: str, *, scraped: bool, also_flush: Sequence[Callable[[], object]] = ()
) -> AsyncIterator[None]:
    """`scraped` keeps metrics for /metrics, whether or not they are also sent.

    `also_flush` is for other exporters. A service exits without running Python's exit handlers.
    """
    drop_unknown_values()
    own = {SERVICE_NAME: service, SERVICE_VERSION: version("runwire")}
    resource = Resource.create(own).merge(OTELResourceDetector().detect())
    flushes = list(also_flush)
    if span_exporters := _exporters("TRACES"):
        tracing = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in span_exporters:
            batching = partial(BatchSpanProcessor, exporter)
            tracing.add_span_processor(with_defaults_on_failure(batching, "_BSP_"))
        trace.set_tracer_provider(tracing)
        flushes.append(tracing.shutdown)
    readers: list[MetricReader] = [
        with_defaults_on_failure(partial(PeriodicExportingMetricReader, sink), "_METRIC_EXPORT_")
        for sink in _exporters("METRICS")
    ]
    if scraped:
        readers.append(PrometheusMetricReader())
    if readers:
        metering = _meter_provider(readers, resource)
        metrics.set_meter_provider(metering)
        flushes.append(metering.shutdown)
    try:
        yield
    finally:
        await _flush(flushes)


def _meter_provider(readers: list[MetricReader], resource: Resource) -> MeterProvider:
    """`OTEL_SDK_DISABLED` stops all sending. It must not empty /metrics, which autoscalers read."""
    disabled = os.environ.pop("OTEL_SDK_DISABLED", None)
    provider = MeterProvider(readers, resource, shutdown_on_exit=False)
    if disabled is not None:
        os.environ["OTEL_SDK_DISABLED"] = disabled
    return provider


def is_observed() -> bool:
    """Whether anything takes spans or metrics. An agent's own code may have set that up."""
    return isinstance(trace.get_tracer_provider(), TracerProvider) or isinstance(
        metrics.get_meter_provider(), MeterProvider
    )


def pushes_metrics() -> bool:
    return bool(_exporter_names("METRICS"))


def _otlp_setting(signal: str, name: str) -> str:
    own, shared = f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return (os.environ.get(own) or os.environ.get(shared, "")).strip()


def _exporter_names(signal: str) -> set[str]:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return set()
    default = "otlp" if _otlp_setting(signal, "ENDPOINT") else ""
    setting = os.environ.get(f"OTEL_{signal}_EXPORTER") or default
    return {name.strip().lower() for name in setting.split(",")} - {"", "none", "prometheus"}


def _exporters(signal: str) -> list[Any]:
    module, otlp, console = _EXPORTERS[signal]
    names = _exporter_names(signal)
    exporters = [console()] if "console" in names else []
    if "otlp" in names:
        protocol = _otlp_setting(signal, "PROTOCOL").lower() or "http/protobuf"
        path = f"opentelemetry.exporter.otlp.proto.{_PROTOCOLS[protocol]}.{module}"
        make = getattr(importlib.import_module(path), otlp)
        exporters.append(with_defaults_on_failure(make, "_COMPRESSION"))
    return exporters


async def _flush(flushes: list[Callable[[], object]]) -> None:
    """Export what is left, but only for a moment: a dead collector must not hold up the exit."""
    threads = [threading.Thread(target=flush, daemon=True) for flush in flushes]
    for thread in threads:
        thread.start()
    loop = asyncio.get_running_loop()
    until = loop.time() + _FLUSH_PATIENCE
    while loop.time() < until and any(thread.is_alive() for thread in threads):
        await asyncio.sleep(0.01)

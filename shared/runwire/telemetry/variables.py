"""Takes out `OTEL_*` values that OpenTelemetry would fail on.

Its specification asks for a warning and the default instead, but the Python SDK raises for some.
"""

import logging
import os
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import TypeVar

from runwire.errors import quote

log = logging.getLogger("runwire")


_Made = TypeVar("_Made")

_EXPORTERS = ("otlp", "console", "prometheus", "none")
_PROTOCOLS = ("http/protobuf", "grpc")
_CHOICES: dict[str, Callable[[], tuple[str, ...]]] = {
    "OTEL_TRACES_EXPORTER": lambda: _EXPORTERS,
    "OTEL_METRICS_EXPORTER": lambda: _EXPORTERS,
    "OTEL_EXPORTER_OTLP_PROTOCOL": lambda: _PROTOCOLS,
    "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": lambda: _PROTOCOLS,
    "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL": lambda: _PROTOCOLS,
    "OTEL_METRICS_EXEMPLAR_FILTER": lambda: ("always_on", "always_off", "trace_based"),
    "OTEL_PROPAGATORS": lambda: ("none", *entry_points(group="opentelemetry_propagator").names),
}


def drop_unknown_values() -> None:
    """Call it before `opentelemetry.propagate` is imported, which reads its variable only then."""
    for name, value in list(os.environ.items()):
        parts = [part.strip().lower() for part in value.split(",") if part.strip()]
        if name in _CHOICES:
            choices = _CHOICES[name]()
            known, wanted = [part for part in parts if part in choices], ", ".join(choices)
        elif name.startswith("OTEL_") and name.endswith("_LIMIT"):
            known, wanted = parts if value.strip().isdecimal() else [], "a whole number"
        else:
            continue
        if unknown := [part for part in parts if part not in known]:
            log.warning("%s: %s is ignored. It takes %s.", name, quote(unknown[0]), wanted)
        if known:
            os.environ[name] = ",".join(known)
        else:
            del os.environ[name]


def with_defaults_on_failure(make: Callable[[], _Made], about: str) -> _Made:
    """If the SDK refuses the `OTEL_*` variables whose names hold `about`, go on without them."""
    try:
        return make()
    except Exception as error:
        names = [name for name in os.environ if name.startswith("OTEL_") and about in name]
        if not names:
            raise
        log.warning("%s is ignored: %s", ", ".join(names), error)
        for name in names:
            del os.environ[name]
        return make()

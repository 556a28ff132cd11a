"""The instruments. No label holds a thread or a run."""

from collections.abc import Callable, Iterable

from opentelemetry.metrics import CallbackOptions, Histogram, Observation, get_meter

from runwire.core.records import Claimed, Ended, Record
from runwire.core.thread import Thread
from runwire.telemetry import names

_meter = get_meter(names.SCOPE)
_SECONDS = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)


def _timing(name: str, description: str) -> Histogram:
    return _meter.create_histogram(
        name, "s", description, explicit_bucket_boundaries_advisory=_SECONDS
    )


queue_wait = _timing(names.QUEUE_WAIT, "From a run's acceptance to its first start.")
run_duration = _timing(names.RUN_DURATION, "From a run's acceptance to its end.")
first_token = _timing(names.RUN_FIRST_TOKEN, "From a run's acceptance to its first model chunk.")
model_duration = _timing(names.MODEL_DURATION, "The length of a model call.")
model_first_chunk = _timing(
    names.MODEL_FIRST_CHUNK, "From a model call's start to its first chunk."
)
tool_duration = _timing(names.TOOL_DURATION, "The length of a tool call.")
takeovers = _meter.create_counter(names.TAKEOVERS, "{run}", "Runs taken from a lost worker.")
dropped = _meter.create_counter(names.VIEWERS_DROPPED, "{viewer}", "Viewers that were too slow.")

cron_delay = _timing(names.CRON_DELAY, "From a cron's due time until its run is accepted.")
cron_failures = _meter.create_counter(names.CRON_FAILURES, "{run}", "Cron runs that were refused.")
webhooks = _meter.create_counter(names.WEBHOOKS, "{attempt}", "Attempts to deliver a webhook.")
tokens = {
    field: _meter.create_counter(name, "{token}", "Tokens of model calls.")
    for field, name in names.USAGE_METRICS.items()
}


def gauge(name: str, description: str, read: Callable[[], dict[str, int]]) -> None:
    """`read` gives a value for each agent. It is called from the exporter's thread."""

    def observe(_: CallbackOptions) -> Iterable[Observation]:
        return [Observation(value, {names.AGENT_NAME: agent}) for agent, value in read().items()]

    _meter.create_observable_gauge(name, [observe], description=description)


def version_gauge(
    name: str, description: str, read: Callable[[], dict[tuple[str, str], int]]
) -> None:
    """As `gauge`, with a value for each agent and version."""

    def observe(_: CallbackOptions) -> Iterable[Observation]:
        return [
            Observation(value, {names.AGENT_NAME: agent, names.AGENT_VERSION: version})
            for (agent, version), value in read().items()
        ]

    _meter.create_observable_gauge(name, [observe], description=description)


def plain_gauge(name: str, unit: str, description: str, read: Callable[[], int | None]) -> None:
    """A gauge with no labels. `read` gives None while the value is not known."""

    def observe(_: CallbackOptions) -> Iterable[Observation]:
        return [] if (value := read()) is None else [Observation(value)]

    _meter.create_observable_gauge(name, [observe], unit, description)


def count_record(thread: Thread, record: Record) -> None:
    """Record the metrics for a thread log record. Only the process that stored it calls this."""
    labels = {names.AGENT_NAME: thread.agent}
    if thread.deleted:
        return
    if isinstance(record, Claimed) and record.lease is not None:
        run = thread.by_id[record.run]
        if run.epoch == run.first_epoch:
            queue_wait.record(max(0, record.at - run.accepted.at), labels)
    elif isinstance(record, Ended):
        run = thread.by_id[record.run]
        labels[names.OUTCOME] = run.status
        run_duration.record(max(0, record.at - run.accepted.at), labels)

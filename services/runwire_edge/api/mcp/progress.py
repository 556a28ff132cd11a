"""The progress of a call, as far as a run's events tell of it. No I/O."""

from collections.abc import Iterable, Iterator

from runwire.agui import events as ev

# Text and reasoning are reported too, since a client may give up on a call that stays silent.
_WRITING_EVERY = 1.0


class Progress:
    """Its measure is the number of the chain's events, which is the same on every edge."""

    def __init__(self, reported: int) -> None:
        self.reported = reported
        self._reported_at = 0.0

    def of_events(self, events: Iterable[ev.Event], before: int, now: float) -> Iterator[str]:
        """The messages to send. `reported` is that of each as it is given."""
        for number, event in enumerate(events, before + 1):
            is_writing = isinstance(event, ev.Delta) and now > self._reported_at + _WRITING_EVERY
            if number > self.reported and (message := "Writing" if is_writing else _about(event)):
                self.reported, self._reported_at = number, now
                yield message


def _about(event: ev.Event) -> str | None:
    match event:
        case ev.RunStarted():
            return "Started"
        case ev.StepStarted():
            return f"Running {event.step_name}"
        case ev.ToolCallStart():
            return f"Calling {event.tool_call_name}"
        case ev.SubagentStarted():
            return f"Asking {event.name}"
        case ev.Custom(name=ev.WAITING):
            return "Waiting for the model's provider, which is busy"
    return None

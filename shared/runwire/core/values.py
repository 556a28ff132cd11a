"""A thread's values: the JSON of its graph's whole state, as each run left it.

They are in the runs' "ended" records, so an edge gives them with no worker. Each is stored as its
difference from the last one before it, whether or not an edit has since gone back past that run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from runwire.core.records import StoredValues
from runwire.core.run import Run
from runwire.differences.difference import Difference, find_difference
from runwire.differences.rope import Rope

_EARLIER = 1


@dataclass(frozen=True)
class GraphValues:
    json: bytes = b"null"
    interrupts: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The graph's open interrupts, by task."""
    not_output: list[str] = field(default_factory=list)
    """The keys that the graph does not return."""

    @property
    def all_interrupts(self) -> list[dict[str, Any]]:
        return [interrupt for of_task in self.interrupts.values() for interrupt in of_task]

    def stored_after(self, earlier_json: bytes) -> StoredValues:
        ranges, text = find_difference(self.json, {_EARLIER: earlier_json})
        return StoredValues(
            ranges=ranges,
            text=text.decode(),
            interrupts=self.interrupts,
            not_output=self.not_output,
        )


class ValuesHistory:
    """Builds a thread's values from its runs. It remembers the newest that it has built."""

    __slots__ = ("_json", "_next", "_runs")

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._json, self._next = b"", 0
        """The remembered JSON, and the number of the run after the one that stored it."""

    def json_before(self, number: int) -> bytes:
        """The last JSON that a run before this number stored. All those runs must have ended."""
        is_later = number >= self._next
        rope, first = (Rope.of(self._json), self._next) if is_later else (Rope.of(b""), 0)
        following = first
        for run in self._runs[first:number]:
            if run.ended and (stored := run.ended.values):
                difference = Difference(stored.ranges, stored.text.encode())
                rope = Rope.from_difference(difference, {_EARLIER: rope}).compacted()
                following = run.number + 1
        json = bytes(rope)
        if is_later:
            self._json, self._next = json, following
        return json

    def stored_by(self, number: int) -> GraphValues:
        ended = self._runs[number].ended
        assert ended is not None and ended.values is not None
        return GraphValues(
            self.json_before(number + 1), ended.values.interrupts, ended.values.not_output
        )

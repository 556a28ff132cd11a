"""A thread's prompts as differences. Each prompt repeats nearly all of the one before it.

A *lane* is one conversation with a model: the agent's, or a subagent's. A prompt is stored as its
difference from the last one of its lane, and from the texts that the thread log has anyway. A
*chain* of prompts begins with one that refers to no other, so that older ones can expire.
"""

import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.differences.difference import Difference, Range, find_difference
from runwire.differences.rope import Rope

# These four are a part of the stored format.
_TEXTS, _FIRST_LANE = 1, 2
_LANES_KEPT = 32
_LONG_TEXT = 128

_LANES_TRIED = 3


class StoredPrompt(msgspec.Struct, frozen=True, array_like=True):
    run_key: str
    at: float
    begins_chain: bool
    lane: int
    source_lanes: list[int]
    ranges: list[Range]
    compressed_text: bytes
    checksum: int


class PromptChain:
    """The newest prompt of each lane. Its writer and its readers apply the same prompts to one."""

    def __init__(self) -> None:
        self.began_at: float | None = None
        """None if the first prompt of the chain is not known, so that no other can be read."""
        self._lanes: dict[int, Rope] = {}

    @property
    def size(self) -> int:
        return sum(map(len, self._lanes.values()))

    def encode(
        self, prompt: bytes, lane_name: str, thread: Thread, run: Run, at: float, max_age: float
    ) -> StoredPrompt:
        """`max_age` is how much older than this prompt the first of its chain may be."""
        lane = zlib.crc32(lane_name.encode())
        begins = self.began_at is None or at > self.began_at + max_age
        lanes = [lane] if lane in self._lanes else [*reversed(self._lanes)][:_LANES_TRIED]
        lanes = [] if begins else lanes
        sources = {number: bytes(rope) for number, rope in self._sources(lanes).items()}
        ranges, text = find_difference(prompt, sources | {_TEXTS: _texts_for(thread, run)})
        packed, checksum = zlib.compress(text), zlib.crc32(prompt)
        return StoredPrompt(run.key, at, begins, lane, lanes, ranges, packed, checksum)

    def apply(self, stored: StoredPrompt, thread: Thread, run: Run) -> Rope | None:
        """Give the prompt, unless one that it refers to is missing."""
        if stored.begins_chain:
            self.began_at, self._lanes = stored.at, {}
        if self.began_at is None:
            return None
        sources: dict[int, bytes | Rope] = {**self._sources(stored.source_lanes)}
        sources[_TEXTS] = _texts_for(thread, run)
        difference = Difference(stored.ranges, zlib.decompress(stored.compressed_text))
        self._lanes.pop(stored.lane, None)
        self._lanes[stored.lane] = prompt = Rope.from_difference(difference, sources).compacted()
        if len(self._lanes) > _LANES_KEPT:
            del self._lanes[next(iter(self._lanes))]
        return prompt

    def _sources(self, lanes: list[int]) -> dict[int, Rope]:
        return {number: self._lanes[lane] for number, lane in enumerate(lanes, _FIRST_LANE)}


def _texts_for(thread: Thread, run: Run) -> bytes:
    """The long texts of what the run before has added to the thread, and of this run's messages."""
    before = thread.runs[run.number - 1].ended if run.number else None
    messages = [
        *(before.change.messages if before and before.change else ()),
        *run.request.messages,
    ]
    contents = msgspec.to_builtins([message.content for message in messages])
    return b"".join(map(msgspec.json.encode, _long_texts(contents)))


def _long_texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _long_texts(part)
    elif isinstance(value, str) and len(value) >= _LONG_TEXT:
        yield value

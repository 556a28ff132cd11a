"""Large values that repeat, stored once for each thread.

Every subagent gets a copy of its parent's files, and LangGraph stores each copy several times: as
an input, as a write and as a channel. So a large value is compared with the thread's earlier ones,
and is stored as references to the parts that they share. Like a splice, this works on serialized
bytes, and knows nothing of what they mean.
"""

import hashlib
import heapq
from collections import deque

import msgspec

from runwire_worker.persistence.splice import longest

_LARGE = 8 << 10
_PROBE = 64
_SHORTEST_MATCH = 1 << 10
_MOST_MISSES = 10
# A value is compared with this many of the largest earlier ones, and as many of the newest.
_CANDIDATES = 4


class Reference(msgspec.Struct, frozen=True, array_like=True):
    digest: bytes
    start: int
    end: int


Pieces = list[bytes | Reference]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


class SharedBytes:
    """The large byte strings that a thread's checkpoint log holds in full."""

    def __init__(self) -> None:
        self._by_digest: dict[bytes, bytes] = {}
        self._largest: list[bytes] = []
        self._newest: deque[bytes] = deque(maxlen=_CANDIDATES)

    def add(self, stored: bytes | Pieces) -> None:
        for data in stored if isinstance(stored, list) else [stored]:
            if isinstance(data, bytes) and len(data) >= _LARGE:
                digest = _digest(data)
                self._by_digest[digest] = data
                self._newest.append(digest)
                known = {digest, *self._largest}
                self._largest = heapq.nlargest(
                    _CANDIDATES, known, lambda d: len(self._by_digest[d])
                )

    def can_join(self, stored: bytes | Pieces) -> bool:
        return isinstance(stored, bytes) or all(
            isinstance(piece, bytes) or piece.digest in self._by_digest for piece in stored
        )

    def join(self, stored: bytes | Pieces) -> bytes:
        if isinstance(stored, bytes):
            return stored
        return b"".join(
            piece
            if isinstance(piece, bytes)
            else memoryview(self._by_digest[piece.digest])[piece.start : piece.end]
            for piece in stored
        )

    def split(self, data: bytes) -> bytes | Pieces:
        """The value as pieces, or as it is if it shares little with earlier ones."""
        if len(data) < _LARGE:
            return data
        pieces: Pieces = []
        candidates = list(dict.fromkeys([*self._largest, *self._newest]))
        done = at = misses = 0
        while candidates and misses < _MOST_MISSES and at + _SHORTEST_MATCH <= len(data):
            if match := self._match(data, done, at, candidates):
                start, reference = match
                pieces += [data[done:start], reference]
                done = at = start + reference.end - reference.start
                misses = 0
            else:
                # The steps grow, so that a new value costs only a few searches.
                at, misses = at + (_PROBE << 2 * misses), misses + 1
        pieces.append(data[done:])
        saved = len(data) - sum(len(piece) for piece in pieces if isinstance(piece, bytes))
        return pieces if saved >= len(data) // 4 else data

    def _match(
        self, data: bytes, done: int, at: int, candidates: list[bytes]
    ) -> tuple[int, Reference] | None:
        """Find the bytes at `at` in an earlier value, and widen the match back to `done`."""
        for digest in candidates:
            old = self._by_digest[digest]
            if (old_at := old.find(data[at : at + _PROBE])) >= 0:
                before, after = _shared_around(data, at, at - done, old, old_at)
                if before + after >= _SHORTEST_MATCH:
                    return at - before, Reference(digest, old_at - before, old_at + after)
        return None


def _shared_around(new: bytes, at: int, room: int, old: bytes, old_at: int) -> tuple[int, int]:
    view = memoryview(old)
    before = longest(
        min(room, old_at), lambda a, b: new.startswith(view[old_at - b : old_at - a], at - b)
    )
    after = longest(
        min(len(new) - at, len(old) - old_at),
        lambda a, b: new.startswith(view[old_at + a : old_at + b], at + a),
    )
    return before, after

"""Large values that repeat, stored once for each thread.

Every subagent gets a copy of its parent's files, and LangGraph stores each copy several times: as
an input, as a write and as a channel. A file that grows is written whole each time. So a large
value is compared with the thread's earlier ones, and is stored as references to the parts that they
share. Like a splice, this works on serialized bytes, and knows nothing of what they mean.

A reference names a value by a digest: of its bytes, or of its pieces if it was stored as pieces.
Only format 3 refers to the second kind.
"""

import hashlib
import heapq
from collections import Counter
from collections.abc import Mapping

import msgspec

from runwire.differences.difference import OWN, find_difference
from runwire.differences.rope import Rope

_LARGE = 8 << 10
# A value is compared with this many of the largest earlier ones, and this many of the newest. A
# `DeltaChannel` of Deep Agents repeats its last 50 writes in one value.
_LARGEST, _NEWEST = 4, 64
# The newest ones are joined in memory, so together they are limited to this many bytes.
_NEWEST_BYTES = 8 << 20
# A value that a later one holds, but for this many bytes, is compared no more.
_LEFT_OVER = 1 << 10


class Reference(msgspec.Struct, frozen=True, array_like=True):
    digest: bytes
    start: int
    end: int


Pieces = list[bytes | Reference]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


class SharedBytes:
    """The large values of a thread's checkpoint log."""

    def __init__(self, values: Mapping[bytes, bytes] | None = None) -> None:
        """`values` is what `largest` gave."""
        self._by_digest: dict[bytes, bytes | Rope] = dict(values or {})
        self._candidates = dict(self._by_digest)
        """What a new value is compared with, oldest first."""
        self._early: list[Pieces] = []
        """0.2.0 could store pieces just before a value that they refer to, from two threads."""

    def add(self, stored: bytes | Pieces) -> None:
        if isinstance(stored, list):
            self._add_pieces(stored)
        elif len(stored) >= _LARGE:
            self._add_candidate(_digest(stored), stored)
        else:
            return
        while ready := next(filter(self.can_join, self._early), None):
            self._early.remove(ready)
            self._add_pieces(ready)

    def can_join(self, stored: bytes | Pieces) -> bool:
        return isinstance(stored, bytes) or all(
            isinstance(piece, bytes) or piece.digest in self._by_digest for piece in stored
        )

    def join(self, stored: bytes | Pieces) -> bytes:
        return stored if isinstance(stored, bytes) else bytes(self._rope(stored))

    def largest(self) -> dict[bytes, bytes]:
        """The values that later ones are most likely to repeat, by digest."""
        return {digest: bytes(self._candidates[digest]) for digest in self._largest_digests()}

    def split(self, data: bytes) -> bytes | Pieces:
        """The value as pieces, or as it is if it shares little with earlier ones."""
        if len(data) < _LARGE:
            return data
        joined = {digest: bytes(old) for digest, old in self._candidates.copy().items()}
        self._candidates.update(joined)
        digests = dict(enumerate(reversed(joined), OWN + 1))
        ranges, text = find_difference(data, {n: joined[name] for n, name in digests.items()})
        if len(text) > len(data) * 3 // 4:
            return data
        return [text[a:b] if n == OWN else Reference(digests[n], a, b) for n, a, b in ranges]

    def _add_pieces(self, pieces: Pieces) -> None:
        names, copied = list[bytes](), Counter[bytes]()
        for piece in pieces:
            if isinstance(piece, Reference):
                names.append(b"%b %d %d;" % (piece.digest, piece.start, piece.end))
                copied[piece.digest] += piece.end - piece.start
            else:
                names.append(_digest(piece))
                if len(piece) >= _LARGE:  # Format 2 refers to such a piece by itself.
                    self._by_digest[names[-1]] = piece
        if not self.can_join(pieces):
            self._early.append(pieces)
            return
        rope = self._rope(pieces)
        for digest, size in copied.items():
            if size >= len(self._by_digest[digest]) - _LEFT_OVER:
                self._candidates.pop(digest, None)
        self._add_candidate(_digest(b"".join(names)), rope)

    def _add_candidate(self, digest: bytes, value: bytes | Rope) -> None:
        self._by_digest.setdefault(digest, value)
        self._candidates.pop(digest, None)
        self._candidates[digest] = value
        largest, room = self._largest_digests(), _NEWEST_BYTES
        for age, (name, candidate) in enumerate(reversed(self._candidates.copy().items())):
            if name not in largest:
                room -= len(candidate)
                if age >= _NEWEST or (age and room < 0):
                    self._candidates.pop(name, None)

    def _largest_digests(self) -> list[bytes]:
        candidates = self._candidates.copy()
        return heapq.nlargest(_LARGEST, candidates, lambda digest: len(candidates[digest]))

    def _rope(self, pieces: Pieces) -> Rope:
        return Rope(
            [
                (piece, 0, len(piece))
                if isinstance(piece, bytes)
                else (self._by_digest[piece.digest], piece.start, piece.end)
                for piece in pieces
            ]
        )

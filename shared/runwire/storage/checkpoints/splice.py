"""A channel's value, stored as its difference from the one before.

LangGraph saves a growing list whole, at every step or every so often, which is quadratic. A splice
works on the serialized bytes, so it knows nothing of reducers and cannot lose a message.
"""

import msgspec

from runwire.differences.difference import longest
from runwire.differences.rope import Rope
from runwire.storage.checkpoints.shared_bytes import Pieces, SharedBytes

_WORTH_IT = 512
# A container's length comes first, and its encoding grows with it.
_HEAD = 16


class Splice(msgspec.Struct, frozen=True, array_like=True):
    head: bytes
    start: int
    end: int
    middle: bytes | Pieces
    """What is new. It is mostly what a task has just written, so format 3 can refer to that."""
    rest: int

    def apply(self, old: Rope, shared: SharedBytes) -> Rope:
        head, middle = self.head, shared.join(self.middle)
        kept, tail = (old, self.start, self.end), (old, self.rest, len(old))
        return Rope([(head, 0, len(head)), kept, (middle, 0, len(middle)), tail]).compacted()


def splice(old: bytes, new: bytes, shared: SharedBytes) -> Splice | None:
    """Describe a value by its difference from the old one, or None if it is best stored whole."""
    if min(len(old), len(new)) < _WORTH_IT:
        return None
    at = new.find(old[_HEAD : 4 * _HEAD], 0, 5 * _HEAD)
    start, at = (_HEAD, at) if at >= 0 else (0, 0)
    view, most = memoryview(old), min(len(old) - start, len(new) - at)
    kept = longest(most, lambda a, b: new.startswith(view[start + a : start + b], at + a))
    tail = longest(most - kept, lambda a, b: new.endswith(view[-b:][: b - a], 0, len(new) - a))
    if kept + tail < _WORTH_IT // 2:
        return None
    middle = shared.split(new[at + kept : len(new) - tail])
    return Splice(new[:at], start, start + kept, middle, len(old) - tail)

"""Subject and stream names. An id becomes part of one only through `subject_token`."""

import hashlib
import re
from dataclasses import dataclass

_PLAIN = re.compile(r"[A-Za-z0-9_-]{1,64}")


def subject_token(name: str) -> str:
    """Make any id one subject token. A hash starts with `~`, so it never equals a plain id."""
    if _PLAIN.fullmatch(name):
        return name
    return "~" + hashlib.sha256(name.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Subjects:
    prefix: str

    def stream(self, kind: str) -> str:
        return f"{self.prefix}_{kind}"

    def of(self, kind: str, *ids: str) -> str:
        return ".".join((self.prefix, kind, *map(subject_token, ids)))

    def under(self, kind: str, *ids: str) -> str:
        """The wildcard for all subjects that begin with these ids."""
        return self.of(kind, *ids) + ".>"

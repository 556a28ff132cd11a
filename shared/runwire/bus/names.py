"""Subjects, stream names and headers. No id reaches NATS except through `token` or `escape`."""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import quote

FORMAT_VERSION = 1

FORMAT = "Runwire-Format"
AGENT = "Runwire-Agent"
THREAD = "Runwire-Thread"
RUN = "Runwire-Run"
KEY = "Runwire-Key"
EPOCH = "Runwire-Epoch"
OFFSET = "Runwire-Offset"
AFTER = "Runwire-After"
WRITE = "Runwire-Write"
PIECE = "Runwire-Piece"
SUMMARY = "Runwire-Summary"
ACCEPTED = "Runwire-Accepted"
WAKE = "Runwire-Wake"

_PLAIN = re.compile(r"[A-Za-z0-9_-]{1,64}")


def token(name: str) -> str:
    """An id as one subject token. A plain id cannot start with the marker, so none collide."""
    if _PLAIN.fullmatch(name):
        return name
    return "~" + hashlib.sha256(name.encode()).hexdigest()[:32]


def escape(name: str) -> str:
    """An id as a header value."""
    return quote(name, safe="")


@dataclass(frozen=True)
class Names:
    prefix: str

    def stream(self, kind: str) -> str:
        return f"{self.prefix}_{kind}"

    def subject(self, kind: str, *ids: str) -> str:
        return ".".join((self.prefix, kind, *map(token, ids)))

    def under(self, kind: str, *ids: str) -> str:
        return self.subject(kind, *ids) + ".>"

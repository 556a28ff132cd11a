"""HTTP requests from a graph to the LangGraph API, carried over NATS to any edge.

The edge answers with the start of the response. If there is more, it names a subject from which the
worker fetches the rest, piece by piece.
"""

import msgspec

from runwire.core.lineage import Lineage
from runwire.core.records import Principal
from runwire.nats.connection import Connection
from runwire.rpc.claims import Ticket

PIECE_WAIT = 1.0
"""Seconds that an edge waits for the next piece, before it says that there is none yet."""


class GraphRequest(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    """The same when a request is sent again, so that it creates the same thread or run."""
    principal: Principal
    from_run: bool = False
    """A run makes it. Otherwise a route of the project's own application does."""
    lineage: Lineage | None = None
    """For the runs that it starts. A worker of 0.2.0 sends none."""
    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    ticket: Ticket | None = None
    """A worker of 0.2.0 sends none, and can still be running during an upgrade."""


class ResponsePiece(msgspec.Struct, frozen=True, kw_only=True):
    status: int = 0
    headers: list[tuple[str, str]] = []
    data: bytes = b""
    rest: str | None = None
    """The subject to ask for the next piece. None at the end."""
    is_cut: bool = False


def graph_requests_subject(bus: Connection) -> str:
    return bus.subjects.of("loopback")

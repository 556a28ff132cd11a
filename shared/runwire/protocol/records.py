"""The records of a thread's log, as they are stored."""

from typing import Any, Literal

import msgspec

from runwire.protocol.events import Event
from runwire.protocol.input import Answer, Context, Tool
from runwire.protocol.messages import Interrupt, Message
from runwire.protocol.patch import Patch


class _Stored(msgspec.Struct, kw_only=True, omit_defaults=True, frozen=True):
    pass


class Seen(_Stored, frozen=True, kw_only=True):
    """The newest message of the thread that a client holds."""

    id: str
    whole: bool


class Request(_Stored, frozen=True, kw_only=True):
    """Of a run's input, what the thread did not have when the run was accepted."""

    messages: list[Message] = []
    seen: Seen | None = None
    state: dict[str, Any] = {}
    resume: list[Answer] = []
    partial: bool = False
    """The answers may leave other interrupts open."""
    tools: list[Tool] | None = None
    """None means those of the run before it, here and in `context`."""
    context: list[Context] | None = None
    props: Any = None


class Mark(_Stored, frozen=True, kw_only=True):
    """Where the checkpoints stand, and what of the log they lack.

    The log is the truth. A run gives the graph what is listed here before it goes on.
    """

    position: int = 0
    """The sequence of the last checkpoint record that counts."""
    checkpoint: str | None = None
    messages: list[str] = []
    keys: list[str] = []
    unsealed: bool = False
    """The checkpoint may hold a step that must not go on."""


class Change(_Stored, frozen=True, kw_only=True):
    """What a run did to its thread: the history from `start` on is now `messages`."""

    start: int
    messages: list[Message] = []
    removed: list[str] = []
    state: Patch = []
    touched: list[str] = []
    """The state keys that it patched on its way, even if it was then rolled back."""
    interrupts: list[Interrupt] = []
    mark: Mark


class Identity(_Stored, frozen=True, kw_only=True):
    """Who sent a run, as an edge verified it."""

    sub: str
    scopes: list[str] = []
    claims: dict[str, Any] = {}


class _Timed(_Stored, frozen=True, kw_only=True, tag_field="type"):
    at: float


class _Record(_Timed, frozen=True, kw_only=True):
    run: str


class Accepted(_Record, frozen=True, kw_only=True, tag="accepted"):
    key: str
    """Random. It ties cursors and stored events to this very run, even if its id comes again."""
    request: Request
    start_by: float
    trace: dict[str, str]
    """W3C trace context headers."""
    supersedes: Literal["interrupt", "rollback"] | None = None
    identity: Identity | None = None
    listed: list[int] = []
    """In a thread's first run, the sequences of its entries in the listing."""


class Claimed(_Record, frozen=True, kw_only=True, tag="claimed"):
    """The sequence of this record is the run's epoch."""

    owner: str
    lease: int | None = None
    """The sequence of the delivery that the owner holds. None if it only ends the run."""
    end_by: float | None = None


class Released(_Record, frozen=True, kw_only=True, tag="released"):
    """The owner hands the run over."""


class AbortAsked(_Record, frozen=True, kw_only=True, tag="abort"):
    pass


class Ended(_Record, frozen=True, kw_only=True, tag="ended"):
    stored: int
    """How many of the run's events were stored before `closing`."""
    closing: list[Event]
    change: Change | None = None


class Imported(_Timed, frozen=True, kw_only=True, tag="imported"):
    """A first run that brings a history. It is one record, so that no worker ever claims it."""

    accepted: Accepted
    ended: Ended


class Deleted(_Timed, frozen=True, kw_only=True, tag="deleted"):
    """The tombstone. What it names lets a worker find the thread in a graph's own checkpointer."""

    incarnations: list[str] = []
    checkpoints: list[str] = []
    """Those that were imported."""


Record = Accepted | Claimed | Released | AbortAsked | Ended | Imported | Deleted

encode_record = msgspec.json.Encoder().encode
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
decode_record = _decoder.decode

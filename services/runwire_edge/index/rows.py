"""A thread's row in the index, and how a record of the thread log changes it. No I/O.

This follows `Thread.apply`, but decodes only the few fields that a row needs.
"""

from datetime import datetime
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from runwire.agui.messages import Message
from runwire.core.expiry import Expiry
from runwire.core.formats import decode_record, in_current_format
from runwire.core.lineage import Lineage
from runwire.core.records import NOTE_TYPES, CheckpointPosition, records_in
from runwire.core.thread import Thread
from runwire.core.title import title_from
from runwire.nats.headers import FORMAT, FORMAT_HEADER
from runwire.nats.journal import Entry, format_of
from runwire.storage.headers import AGENT_HEADER, SUMMARY_HEADER, THREAD_HEADER
from runwire.storage.threads.summary import DELETED, Summary, summary_after

_SEQ_BITS = 20


class ThreadRow(msgspec.Struct):
    id: int
    """The `order_key` of the thread's creation."""
    agent: str
    thread_id: str
    incarnation: str
    user: str | None
    created: float
    title: str = ""
    is_renamed: bool = False
    metadata: str = "{}"
    status: str = "queued"
    updated: float = 0
    changed: int = 0
    """The `order_key` of `updated`."""
    seq: int = 0
    """The sequence of the record that `updated` comes from."""
    interrupts: str = "[]"
    asked: int = 0
    """The `order_key` of the record that first had one of the open interrupts."""
    asked_at: float = 0
    temporary: bool = False
    had_no_agent: bool = False
    api_status: str = "queued"
    """As `status`, but a run that was rolled back, or never began, leaves it as it was."""
    settled: str = "success"
    """The last `api_status` with no run pending."""
    discarded: str = ""
    """The last run that was to be rolled back."""
    version: str | None = None
    """As `ThreadState.version`."""
    claimed_by: str | None = None
    """The version of the worker that has claimed a run last."""
    last_write: str = CheckpointPosition().last_write
    expires: float | None = None
    """The first deadline of its open interrupts."""
    expiry: str = "null"
    """Its `Expiry`, as JSON."""
    due: float | None = None
    """When that is due."""
    is_copy: bool = False


def order_key(at: float, seq: int) -> int:
    """Sorts by time, since a restored thread has a new sequence. The sequence settles a tie."""
    return max(0, int(at * 1000)) << _SEQ_BITS | seq % (1 << _SEQ_BITS)


class _Messages(msgspec.Struct):
    messages: list[msgspec.Raw] = []

    def title(self) -> str:
        return title_from(msgspec.json.decode(raw, type=Message) for raw in self.messages)


class _Options(msgspec.Struct):
    assistant_id: str | None = None


class _Change(_Messages):
    start: int = 0
    interrupts: list[dict[str, Any]] = []
    mark: CheckpointPosition = CheckpointPosition()


class _Identity(msgspec.Struct):
    sub: str


class _Origin(msgspec.Struct):
    at: float
    user: str | None


class _Record(msgspec.Struct):
    """The fields of all kinds of record together."""

    type: str = ""
    at: float = 0
    key: str = ""
    run: str = ""
    discard: bool = False
    version: str | None = None
    request: _Messages | None = None
    options: _Options | None = None
    identity: _Identity | None = None
    origin: _Origin | None = None
    temporary: bool = False
    thread_metadata: dict[str, Any] = {}
    expiry: Expiry | None = None
    seq: int = 0
    copied_from: str | None = None
    change: _Change | None = None
    title: str | None = None
    metadata: dict[str, Any] = {}
    accepted: "_Record | None" = None
    ended: "_Record | None" = None


class RunRecord(msgspec.Struct):
    """What a record of any format says of the run that it is about."""

    type: str
    run: str = ""
    version: str | None = None
    identity: _Identity | None = None
    accepted: "RunRecord | None" = None
    at: float = 0
    key: str = ""
    lineage: Lineage | None = None
    incarnations: list[str] = []
    earlier_keys: list[str] = []
    origin: _Origin | None = None
    moved: bool = False
    old_key: str = ""
    copied_from: str | None = None
    copied_users: list[str] = []

    @property
    def user(self) -> str | None:
        identity = (self.accepted or self).identity
        return identity.sub if identity else None


_decode = msgspec.json.Decoder(_Record).decode
_decode_expiry = msgspec.json.Decoder(Expiry | None).decode
_decode_run_record = msgspec.json.Decoder(RunRecord).decode


def run_record_in(entry: Entry) -> RunRecord:
    return _decode_run_record(entry.data)


def ids_in(entry: Entry) -> tuple[str, str]:
    return unquote(entry.headers[AGENT_HEADER]), unquote(entry.headers[THREAD_HEADER])


def entries_in(rewritten: Entry) -> list[Entry]:
    """The records of a "rewritten" one, as if each had been stored by itself."""
    whole = decode_record(rewritten.data, format_of(rewritten))
    thread, entries = Thread(*ids_in(rewritten)), []
    for record in records_in(whole):
        own = {SUMMARY_HEADER: str(summary_after(thread, record)), FORMAT_HEADER: str(FORMAT)}
        thread.apply(rewritten.seq, record)
        data = msgspec.json.encode(record)
        entries.append(replace(rewritten, headers=rewritten.headers | own, data=data))
    return entries


def row_after(row: ThreadRow | None, entry: Entry) -> ThreadRow | None:
    """Apply a record to a thread's row. None if the thread is deleted or lacks its first record."""
    summary = Summary.parse(entry.headers[SUMMARY_HEADER])
    if summary.status == DELETED:
        return None
    record = _decode(in_current_format(entry.data, format_of(entry)))
    if row is None or row.incarnation != summary.incarnation:
        first = record.accepted or record
        if first.request is None or first.key != summary.incarnation:
            return None
        user = first.identity.sub if first.identity else None
        origin = first.origin or _Origin(first.at or summary.at, user)
        created = order_key(origin.at, entry.seq)
        row = ThreadRow(created, *ids_in(entry), first.key, origin.user, origin.at)
        row.temporary, row.had_no_agent = first.temporary, first.origin is not None
        row.is_copy = record.copied_from is not None
        row.title, row.metadata = first.request.title(), _as_text(first.thread_metadata)
    row = _with_expiry(row, record)
    if record.type == "pruned" and record.key:
        _, *rest = row.last_write.split(" ")
        row = replace(row, last_write=" ".join([str(record.seq), *rest]))
    if record.type in NOTE_TYPES:
        return row
    changed = order_key(summary.at, entry.seq)
    row = replace(row, status=summary.status, updated=summary.at, changed=changed, seq=entry.seq)
    _apply_api_status(row, record)
    _apply_version(row, record)
    if record.options and record.options.assistant_id:
        _add_metadata(row, {"assistant_id": record.options.assistant_id})
    if change := (record.ended or record).change:
        _apply_change(row, change)
    if record.title is not None:
        row.title, row.is_renamed = record.title, True
    if record.type == "patched":
        _add_metadata(row, record.metadata)
    return row


def _with_expiry(row: ThreadRow, record: _Record) -> ThreadRow:
    old = expiry = _decode_expiry(row.expiry)
    if record.type == "patched":
        expiry = record.expiry or old
    elif record.type in ("accepted", "imported"):
        expiry = old or (record.accepted or record).expiry
    elif old and record.type == "ended" and record.change:
        expiry = old.after_run(record.at)
    elif old and record.type == "pruned":
        expiry = old.after_pruning()
    if expiry is None or expiry == old:
        return row
    return replace(row, expiry=_as_text(expiry), due=expiry.due)


def _add_metadata(row: ThreadRow, metadata: dict[str, Any]) -> None:
    row.metadata = _as_text(msgspec.json.decode(row.metadata) | metadata)


def _apply_api_status(row: ThreadRow, record: _Record) -> None:
    if record.discard:
        row.discarded = record.run
    if row.status in ("queued", "running"):
        row.api_status = row.status
        return
    left_no_trace = record.type == "ended" and (not record.change or record.run == row.discarded)
    if record.type in ("ended", "imported") and not (left_no_trace and row.status == "cancelled"):
        row.settled = row.status
    row.api_status = row.settled


def _apply_version(row: ThreadRow, record: _Record) -> None:
    row.claimed_by = record.version or row.claimed_by
    change = (record.ended or record).change
    if change and change.mark.last_write != row.last_write:
        row.last_write = change.mark.last_write
        if record.type == "imported" or record.run != row.discarded:
            row.version = row.claimed_by or row.version


def _apply_change(row: ThreadRow, change: _Change) -> None:
    if change.start == 0 and not row.is_renamed:
        row.title = change.title() or row.title
    before = {interrupt["id"] for interrupt in msgspec.json.decode(row.interrupts)}
    if before.isdisjoint(interrupt["id"] for interrupt in change.interrupts):
        row.asked, row.asked_at = row.changed, row.updated
    row.interrupts = _as_text(change.interrupts)
    deadlines = filter(None, (interrupt.get("expiresAt") for interrupt in change.interrupts))
    row.expires = min((datetime.fromisoformat(at).timestamp() for at in deadlines), default=None)


def _as_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()

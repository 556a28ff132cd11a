"""Encodes the records of a thread's log, and decodes those of every released format.

| Format | Since | Differs from the next in                                                      |
|--------|-------|-------------------------------------------------------------------------------|
| 1      | 0.1.0 | Nothing but the fields that it lacks                                          |
| 2      | 0.2.0 | A request has no `kind`. The field `graph` holds all but a turn, with the     |
|        |       | run's options. An exception's text is only in the message of the `RUN_ERROR`  |
| 3      | 0.3.0 |                                                                               |

An old record is changed as it is read, and stays as it was in NATS.

An "ended" record has a run's new messages twice: in its `change`, and in its `values`. So a long
`values.text` is stored as a difference from the JSON of `change`, whose ranges are `values.quotes`.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.core.records import Ended, Record, Rewritten
from runwire.differences.difference import Difference, find_difference
from runwire.differences.rope import Rope

Json = dict[str, Any]

_TYPED_REQUESTS = 3
_OPTION_NAMES = {
    "assistant_id": "assistant_id",
    "interrupt_before": "interrupt_before",
    "interrupt_after": "interrupt_after",
    "stream_mode": "stream_modes",
    "subgraphs": "subgraphs",
    "strategy": "strategy",
    "webhook": "webhook",
}

_WORTH_QUOTING = 4096
_CHANGE = 1

_encode = msgspec.json.Encoder().encode
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


class _ChangeAsStored(msgspec.Struct):
    change: msgspec.Raw


class _RewrittenAsStored(msgspec.Struct, tag_field="type", tag="rewritten"):
    at: float
    dropped_runs: int
    records: list[msgspec.Raw]
    """Each as `encode_record` gives it."""


def is_rewritten(data: bytes) -> bool:
    return data.startswith(b'{"type":"rewritten"')


def encode_record(record: Record) -> bytes:
    if isinstance(record, Rewritten):
        records = [msgspec.Raw(encode_record(inner)) for inner in record.records]
        return _encode(_RewrittenAsStored(record.at, record.dropped_runs, records))
    if (
        isinstance(record, Ended)
        and (values := record.values)
        and len(values.text) > _WORTH_QUOTING
    ):
        quotes, text = find_difference(values.text.encode(), {_CHANGE: _encode(record.change)})
        record = replace(record, values=replace(values, quotes=quotes, text=text.decode()))
    return _encode(record)


def decode_record(data: bytes, stored_format: int) -> Record:
    if is_rewritten(data):
        stored = msgspec.json.decode(data, type=_RewrittenAsStored)
        records = [decode_record(bytes(inner), stored_format) for inner in stored.records]
        return Rewritten(at=stored.at, dropped_runs=stored.dropped_runs, records=records)
    record = _decoder.decode(in_current_format(data, stored_format))
    if isinstance(record, Ended) and (values := record.values) and values.quotes:
        change = bytes(msgspec.json.decode(data, type=_ChangeAsStored).change)
        text = Rope.from_difference(
            Difference(values.quotes, values.text.encode()), {_CHANGE: change}
        )
        return replace(record, values=replace(values, quotes=[], text=bytes(text).decode()))
    return record


def in_current_format(data: bytes, stored_format: int) -> bytes:
    """A record's JSON as this release would have written it."""
    if stored_format >= _TYPED_REQUESTS:
        return data
    record = msgspec.json.decode(data)
    if "request" in (accepted := record.get("accepted", record)):
        _split_request(accepted)
    elif "exception" in record:
        _add_exception_text(record)
    else:
        return data
    return msgspec.json.encode(record)


def _split_request(accepted: Json) -> None:
    request = accepted["request"]
    if (graph := request.pop("graph", None)) is None:
        request["kind"] = "turn"
        return
    accepted["options"] = {
        new: graph.pop(old) for old, new in _OPTION_NAMES.items() if old in graph
    }
    is_command = graph.keys() & {"resume", "update", "goto"}
    kind = "update" if "supersteps" in graph else "command" if is_command else "input"
    request.update(graph, kind=kind)


def _add_exception_text(ended: Json) -> None:
    """Under `--show-errors`, the message was the exception's class, its text and the trace id."""
    terminal, start = ended["closing"][-1], f"{ended['exception']}: "
    if terminal.get("message", "").startswith(start):
        end = f" Trace id: {terminal['metadata']['runwire']['traceId']}."
        ended["exception_text"] = terminal["message"].removeprefix(start).removesuffix(end)

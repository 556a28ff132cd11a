"""The records of every released format are read as today's types."""

import msgspec
import pytest

from runwire.core.formats import decode_record, encode_record
from runwire.core.records import CheckpointPosition, Claimed, ThreadChange
from runwire.core.requests import (
    GraphCommand,
    GraphInput,
    NodeUpdate,
    RunOptions,
    StateUpdate,
    Turn,
)
from runwire.nats.headers import FORMAT

ACCEPTED = {"type": "accepted", "run": "r", "at": 0, "key": "k", "start_by": 1, "trace": {}}


def decoded(record, stored_format):
    return decode_record(msgspec.json.encode(record), stored_format)


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ({"input": {"a": 1}}, GraphInput(input={"a": 1})),
        ({}, GraphInput()),
        ({"resume": False}, GraphCommand(resume=False)),
        ({"goto": "x", "checkpoint": {"a": "b"}}, GraphCommand(goto="x", checkpoint={"a": "b"})),
        ({"supersteps": [[{"values": 1}]]}, StateUpdate(supersteps=[[NodeUpdate(values=1)]])),
    ],
)
def test_format_2_had_one_type_for_every_request_but_a_turn(graph, expected):
    graph = graph | {"assistant_id": "a", "stream_mode": ["values"]}
    record = decoded(ACCEPTED | {"request": {"graph": graph}}, 2)
    assert record.request == expected
    assert record.options == RunOptions(assistant_id="a", stream_modes=["values"])
    assert decode_record(encode_record(record), FORMAT) == record


@pytest.mark.parametrize("stored_format", [1, 2])
def test_an_old_request_with_no_graph_is_a_turn(stored_format):
    record = decoded(ACCEPTED | {"request": {"state": {"a": 1}}}, stored_format)
    assert record.request == Turn(state={"a": 1})


@pytest.mark.parametrize(
    ("message", "text"), [("KeyError: 'x'", "'x'"), ("The agent failed with KeyError.", None)]
)
def test_format_2_had_an_exceptions_text_only_in_the_message(message, text):
    error = {"type": "RUN_ERROR", "code": "agent_error", "message": f"{message} Trace id: 1."}
    error["metadata"] = {"runwire": {"traceId": "1"}}
    ended = {"type": "ended", "run": "r", "at": 0, "stored": 0, "closing": [error]}
    assert decoded(ended | {"exception": "KeyError"}, 2).exception_text == text


def test_renamed_attributes_keep_their_stored_names():
    position = CheckpointPosition(
        seq=1, checkpoint_id="c", missing_messages=["m"], missing_keys=["k"], needs_seal=True
    )
    stored = {"position": 1, "checkpoint": "c", "messages": ["m"], "keys": ["k"], "unsealed": True}
    assert msgspec.to_builtins(ThreadChange(start=0, position=position))["mark"] == stored
    assert msgspec.to_builtins(Claimed(run="r", at=0, worker_id="w"))["owner"] == "w"

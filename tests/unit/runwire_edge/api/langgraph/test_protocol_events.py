"""The numbering and the filtering of the command protocol's events."""

import json
import re

import msgspec
import pytest

from runwire.core.cursor import Cursor
from runwire_edge.api.langgraph.protocol_events import RUN_SPAN, ProtocolFramer, Subscription


def line(name, **data):
    return name.encode() + b"\t" + msgspec.json.encode({"data": data})


LINES = [
    line("messages", event="message-start", run_id="m"),
    line("tools|inner:1", event="tool-started"),
    line("values", messages=[]),
]


def events(*batches, **wanted):
    framer, seen, sent = ProtocolFramer(Subscription(**wanted), "run", 2), 0, b""
    for batch in batches:
        data, framer = framer.frame(batch, Cursor("k", 0, seen))
        seen, sent = seen + len(batch), sent + data
    return [json.loads(data) for data in re.findall(rb"data: (.*)", sent)]


def test_the_events_are_the_same_however_the_lines_were_batched():
    channels = ("messages", "tools", "values")
    whole = events(LINES, channels=channels)
    assert events(*([one] for one in LINES), channels=channels) == whole
    assert [event["seq"] - 2 * RUN_SPAN for event in whole] == [3, 5, 6, 7]
    assert whole[2]["params"]["data"]["messages"] == [{"type": "ai", "id": "m", "content": ""}]


@pytest.mark.parametrize(
    ("wanted", "methods"),
    [
        ({"namespaces": (("inner",),)}, ["tools"]),
        ({"namespaces": ((),), "depth": 0}, ["messages"]),
        ({"since": 2 * RUN_SPAN + 3}, ["tools"]),
    ],
)
def test_a_subscription_filters(wanted, methods):
    sent = events(LINES, channels=("messages", "tools"), **wanted)
    assert [event["method"] for event in sent] == methods

import datetime
import enum
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy
import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel, SecretStr

from runwire_worker.graphs.json_values import to_json


class Report(BaseModel):
    day: datetime.date
    key: SecretStr


@dataclass
class Point:
    x: float


class Score(float):
    pass


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (AIMessage("hi").text, "hi"),
        (Report(day="2026-01-02", key="sk"), {"day": "2026-01-02", "key": "<SecretStr>"}),
        ([Point(float("nan")), Score(0.5), Path("/a")], [{"x": None}, 0.5, "/a"]),
        ({1: enum.StrEnum("Kind", "big").big}, {"1": "big"}),
        ({"half": "\ud83d", "point": Point(1)}, {"half": "\ufffd", "point": {"x": 1}}),
        ({("a", "b"): 1, "kept": 2}, {"('a', 'b')": 1, "kept": 2}),
        ([deque([1]), numpy.int64(2), numpy.array([0.5])], [[1], 2, [0.5]]),
        (object(), "<object>"),
    ],
)
def test_any_value_becomes_json(value, expected):
    assert to_json(value) == expected

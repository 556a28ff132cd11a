"""Small changes to large values."""

import copy
import enum
import json
import random

import jsonpatch
import pytest

from runwire.agui import patch
from runwire_worker.graphs.json_values import to_json
from runwire_worker.translation.structural_sharing import to_json_like
from tests.support.random_runs import changed, random_value


def edited(rng, rows):
    rows, at = list(rows), rng.randrange(len(rows))
    rows[at : at + rng.randint(0, 2)] = [changed(rng, rows[at]) for _ in range(rng.randint(0, 2))]
    return rows


def test_sharing_changes_neither_the_value_nor_what_its_patch_gives():
    for seed in range(400):
        rng = random.Random(seed)
        rows = [random_value(rng) for _ in range(rng.choice((1, 5, 150)))]
        pairs = (rows, edited(rng, rows))
        old = to_json({"list": rows, "map": dict(enumerate(rows))})
        value = copy.deepcopy(
            {"list": pairs[1], "map": {str(n): row for n, row in enumerate(pairs[1])}}
        )
        new = to_json_like(value, old)
        assert json.dumps(new) == json.dumps(to_json(value))
        steps, wanted = patch.diff(old, new), json.dumps(new, sort_keys=True)
        assert json.dumps(patch.apply(old, steps), sort_keys=True) == wanted
        assert json.dumps(jsonpatch.apply_patch(old, steps), sort_keys=True) == wanted


@pytest.mark.parametrize(
    "value", [True, 1.0, "1", "\ud83d", 1 << 70, {1: 1}, (1,), object(), float("nan"), b"1"]
)
def test_a_value_that_only_looks_like_the_old_one_is_converted(value):
    for old in (1, [1], {"1": 1}, "1"):
        assert repr(to_json_like({"a": [value]}, {"a": [old]})) == repr({"a": [to_json(value)]})


@pytest.mark.parametrize("shape", [list, lambda rows: {str(n): r for n, r in enumerate(rows)}])
def test_one_changed_row_of_many_is_one_step_and_the_rest_is_shared(shape):
    rows = [{"n": n} for n in range(1000)]
    old = to_json(shape(rows))
    rows[700]["n"] = "changed"
    new = to_json_like(shape(rows), old)
    assert patch.diff(old, new) == [{"op": "replace", "path": "/700/n", "value": "changed"}]
    first = 0 if shape is list else "0"
    assert new[first] is old[first]


def test_keys_that_only_equal_strings_are_converted():
    Colour = enum.StrEnum("Colour", "red blue")
    new = to_json_like({Colour.red: 1, Colour.blue: 2}, {"red": 1})
    assert repr(new) == "{'red': 1, 'blue': 2}"

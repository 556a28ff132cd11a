"""Finding what a byte string shares with earlier ones, and building it again."""

import json
import random

import pytest

from runwire.differences.difference import find_difference
from runwire.differences.rope import Rope


def edited(rng, text, alphabet):
    for _ in range(rng.randrange(4)):
        at = rng.choice([0, len(text), rng.randint(0, len(text))])
        new = "".join(rng.choices(alphabet, k=rng.choice([0, 1, 30, 2000])))
        text = text[:at] + new + text[at + rng.choice([0, 0, 1, 500]) :]
    return text


@pytest.mark.parametrize("alphabet", ["ab", "abcdefghijklmnop", "é😀😁語誤a"])
def test_a_chain_of_differences_gives_back_each_text(alphabet):
    rng = random.Random(alphabet)
    texts = ["".join(rng.choices(alphabet, k=3000)) for _ in range(2)]
    ropes = [Rope.of(text.encode()) for text in texts]
    for _ in range(300):
        new = edited(rng, rng.choice([texts[-1], texts[-1], texts[-2]]), alphabet)
        difference = find_difference(new.encode(), {1: texts[-1].encode(), 2: texts[-2].encode()})
        difference.text.decode()  # No character is cut.
        rope = Rope.from_difference(difference, {1: ropes[-1], 2: ropes[-2]}).compacted()
        assert (len(rope), bytes(rope)) == (len(new.encode()), new.encode())
        texts.append(new)
        ropes.append(rope)


def test_scattered_changes_cost_little_each():
    rng = random.Random(1)
    rows = [{"id": rng.randbytes(8).hex(), "text": "word " * 40, "n": 1} for _ in range(5000)]
    old = json.dumps(rows).encode()
    for row in rng.sample(rows, 100):
        row["n"] = rng.random()
    new = json.dumps({"wrapped": rows}).encode()
    difference = find_difference(new, {1: old})
    assert bytes(Rope.from_difference(difference, {1: old})) == new
    assert len(difference.text) + 30 * len(difference.ranges) < 100 * 1000


@pytest.mark.parametrize("new", [b"", b"short", b"x" * 128, b"\x80" * 1000])
def test_odd_strings_come_back(new):
    for sources in ({}, {1: b""}, {1: new}, {1: b"\x80" * 300}):
        assert bytes(Rope.from_difference(find_difference(new, sources), sources)) == new

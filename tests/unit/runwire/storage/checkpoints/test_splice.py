"""Storing a value as its difference from the one before."""

import random

from runwire.differences.rope import Rope
from runwire.storage.checkpoints.shared_bytes import SharedBytes
from runwire.storage.checkpoints.splice import splice


def test_a_splice_holds_only_what_changed():
    for seed in range(200):
        rng, shared = random.Random(seed), SharedBytes()
        old = rng.randbytes(rng.randint(1000, 3000))
        at, middle = rng.randint(64, len(old)), rng.randbytes(rng.randint(0, 50))
        new = old[:at] + middle + old[at + rng.randint(0, 50) :]
        found = splice(old, new, shared)
        assert bytes(found.apply(Rope.of(old), shared)) == new
        assert len(found.middle) <= len(middle)


def test_a_splice_gives_back_the_very_bytes():
    chance, spliced, shared = random.Random(6), 0, SharedBytes()
    for _ in range(3000):
        old = new = bytes(chance.choices(b"ab" if chance.random() < 0.3 else range(256), k=800))
        for _ in range(chance.randrange(3)):
            at = chance.choice([0, 3, chance.randrange(800), 800])
            new = (
                new[:at] + chance.randbytes(chance.randrange(40)) + new[at + chance.randrange(40) :]
            )
        if made := splice(old, new, shared):
            spliced += 1
            assert bytes(made.apply(Rope.of(old), shared)) == new
    assert spliced > 2500


def test_a_file_that_grows_is_stored_once_also_after_a_snapshot():
    rng, writer, reader, file, stored = random.Random(1), SharedBytes(), SharedBytes(), b"", 0
    for number in range(60):
        file += rng.randbytes(20_000)
        for value in (b"%d" % number + file, rng.randbytes(10_000)):
            pieces = writer.split(value)
            writer.add(pieces)
            reader.add(pieces)
            assert reader.join(pieces) == value
            parts = pieces if isinstance(pieces, list) else [pieces]
            stored += sum(len(part) for part in parts if isinstance(part, bytes))
        if number % 16 == 15:
            writer = SharedBytes(writer.largest())
    assert stored < 60 * 30_000 * 1.01


def test_pieces_that_were_stored_before_what_they_refer_to_can_be_read():
    rng, writer, reader, value, log = random.Random(2), SharedBytes(), SharedBytes(), b"", []
    for _ in range(4):
        value += rng.randbytes(20_000)
        log.append((stored := writer.split(value), value))
        writer.add(stored)
    for stored, _ in reversed(log):
        reader.add(stored)
    assert [reader.join(stored) for stored, _ in log] == [value for _, value in log]

"""Storing a value as its difference from the one before."""

import random

from runwire_worker.persistence.splice import splice


def test_a_splice_holds_only_what_changed():
    for seed in range(200):
        rng = random.Random(seed)
        old = rng.randbytes(rng.randint(1000, 3000))
        at, middle = rng.randint(64, len(old)), rng.randbytes(rng.randint(0, 50))
        new = old[:at] + middle + old[at + rng.randint(0, 50) :]
        found = splice(old, new)
        assert found.apply(old) == new
        assert len(found.middle) <= len(middle)

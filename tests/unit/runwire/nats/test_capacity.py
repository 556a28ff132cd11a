"""How much room each kind of write must leave."""

import pytest

from runwire.nats.capacity import is_nearly_full, margin_for, spare_for_run

SIZES = [4 << 20, 1 << 30, 1 << 40]


@pytest.mark.parametrize("size", SIZES)
def test_new_runs_can_start_after_one_that_never_stops(size):
    used = 0
    while used + spare_for_run(margin_for(used), stored=used) <= size:
        used += size // 1000
    used *= 2  # Its "ended" record holds its messages once more.
    assert used > size // 2
    assert used + margin_for(used) < size


@pytest.mark.parametrize("size", SIZES)
def test_the_warning_comes_before_any_refusal_and_a_small_run_ends_after_it(size):
    used = 0
    while not is_nearly_full(used, size):
        used += size // 1000
    assert used + 1.5 * margin_for(used) < size
    while used + margin_for(used) < size:
        used += size // 100_000
    assert used + spare_for_run(margin_for(used), stored=100_000) < size

"""Which runs a graph process starts."""

from contextlib import ExitStack

import pytest

from runwire_worker.execution.fairness import Load, UserShares, should_pass_on


@pytest.mark.parametrize(("slots", "share", "most"), [(64, 0.75, 48), (1, 0.1, 1), (100, 0.07, 7)])
def test_a_share_is_rounded_up(slots, share, most):
    shares = UserShares(slots, share)
    with ExitStack() as running:
        for _ in range(most):
            assert "ann" not in shares
            running.enter_context(shares.counting("ann"))
        assert "ann" in shares and "bob" not in shares
    assert "ann" not in shares


@pytest.mark.parametrize(
    ("own", "peers", "times", "passes"),
    [
        (9, [], 1, False),
        (2, [(1, 64)], 1, False),
        (2, [(0, 64)], 1, True),
        (9, [(0, 64)], 2, False),
        (9, [(0, 64), (9, 64)], 2, True),
        (9, [(1, 4)], 1, False),
    ],
)
def test_a_delivery_is_passed_to_a_clearly_lighter_peer(own, peers, times, passes):
    others = [Load("peer", [], busy, slots) for busy, slots in peers]
    assert should_pass_on(Load("own", [], own, 64), others, times) is passes

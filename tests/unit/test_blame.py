"""What becomes of the runs of a dead graph process, and which runs a process starts."""

from contextlib import ExitStack

import pytest

from runwire_worker.execution.fairness import Load, UserShares, should_pass_on
from runwire_worker.supervisor.blame import LostRun, judge
from runwire_worker.supervisor.messages import Hold


def lost(name, executing=None, **fields):
    return LostRun(Hold("agent", 1, name, 0, 0, name, name, **fields), executing)


@pytest.mark.parametrize(
    ("runs", "crashed", "blamed", "isolated"),
    [
        ([], True, None, []),
        ([lost("a")], False, "a", []),
        ([lost("a", 1)], True, "a", []),
        ([lost("a", 1, losses=1)], True, "a", ["a"]),
        ([lost("a", 1, losses=2, last_attempt=True)], True, "a", []),
        ([lost("a"), lost("b")], True, None, []),
        ([lost("a"), lost("b", 1)], True, "b", ["b"]),
        ([lost("a"), lost("b", 1)], False, "b", []),
        ([lost("a", 2), lost("b", 1), lost("c")], True, None, ["a"]),
        ([lost(name, losses=2) for name in "abc"] + [lost("d")], True, None, ["ac", "b"]),
    ],
)
def test_a_death_counts_only_with_evidence(runs, crashed, blamed, isolated):
    verdict = judge(runs, crashed=crashed)
    groups = ["".join(hold.run_id for hold in group) for group in verdict.isolated]
    assert (verdict.blamed and verdict.blamed.run_id, groups) == (blamed, isolated)
    every = "".join(groups + [hold.run_id for hold in verdict.given_back])
    assert sorted(every) == [run.hold.run_id for run in runs]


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

"""What becomes of the runs of a dead graph process."""

import pytest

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

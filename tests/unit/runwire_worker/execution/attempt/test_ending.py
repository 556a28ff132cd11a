"""How an attempt ends."""

import pytest

from runwire_worker.execution.attempt.ending import GraphEnd, conclude


@pytest.mark.parametrize(
    ("end", "by_itself", "must_stop", "giving_up"),
    [
        ("DONE", "FINISH", "FINISH", "FINISH"),
        ("DISMISSED", "DISMISS", "STOP", "HAND_OVER"),
        ("DRAINED", "HAND_OVER", "STOP", "HAND_OVER"),
        ("FAILED", "FAIL", "STOP", "HAND_OVER"),
        ("STILL_RUNNING", "HAND_OVER", "ABANDON", "HAND_OVER"),
    ],
)
def test_how_an_attempt_ends(end, by_itself, must_stop, giving_up):
    cases = [(False, False), (True, False), (True, True), (False, True)]
    found = [conclude(GraphEnd[end], must_stop=s, giving_up=g).name for s, g in cases]
    assert found == [by_itself, must_stop, must_stop, giving_up]

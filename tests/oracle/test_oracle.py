"""A quick batch of what `make oracle` runs."""

from collections import Counter

import pytest

from tests.oracle.campaign import run_batch
from tests.oracle.compare import view_faults
from tests.oracle.reference import Expected


@pytest.mark.parametrize(
    ("seeds", "kills"), [([*range(40), 1606, 1953, 104362], False), (range(40, 64), True)]
)
@pytest.mark.slow
async def test_generated_graphs_agree_with_plain_langgraph(quick, monkeypatch, seeds, kills):
    monkeypatch.setenv("TEST_LEDGER", str(quick.folder))
    faults, counts = await run_batch(quick, seeds, kills=kills)
    assert faults == {}
    assert counts["runs that ended as interrupt"] and bool(counts["takeovers"]) == kills


@pytest.mark.parametrize(
    ("shown", "fault"),
    [("old a b", None), ("a b", "lost"), ("old b a", "misplaces"), ("old a secret b", "keeps")],
)
def test_the_oracle_notices_a_wrong_view(shown, fault):
    old, kept = Counter([("user", "old")]), [("user", "a"), ("user", "b")]
    expected = Expected("success", 0, kept, old, old, [], [])
    found = list(
        view_faults(expected, [{"role": "user", "content": text} for text in shown.split()])
    )
    assert [fault in text for text in found] == ([True] if fault else [])

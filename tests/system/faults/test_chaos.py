import pytest

from tests.chaos.campaign import campaign
from tests.support.stack import Stack


@pytest.mark.timeout(600)
@pytest.mark.slow
async def test_a_short_campaign_breaks_no_promise(own):
    broken, counts = await campaign(own, runs=120, seed=1)
    assert broken == []
    assert counts["takeovers"] > 0


@pytest.mark.timeout(600)
@pytest.mark.slow
async def test_without_fencing_the_checker_finds_violations(tmp_path, fork_server):
    async with Stack(tmp_path, fork_server=fork_server) as stack:
        freezes = [("worker", "freeze")]
        broken, _ = await campaign(stack, runs=90, seed=1, fencing=False, faults=freezes)
    assert 5 in {promise for promise, _ in broken}

from runwire.rpc.claims import Claims


def test_a_write_belongs_to_its_first_claimant_for_good():
    claims = Claims("inbox", writes=True)
    assert claims.new_ticket().claim_first and claims.needs_copy()
    claims.new_ticket()
    assert [claims.grant(worker) for worker in (b"one", b"two", b"one")] == [True, False, True]
    assert [claims.needs_copy(), claims.needs_copy()] == [False, False]


def test_a_read_goes_to_another_worker_once_its_claimant_is_silent():
    claims = Claims("inbox", writes=False)
    assert not claims.new_ticket().claim_first
    assert claims.grant(b"one")
    assert [claims.needs_copy(), claims.needs_copy()] == [False, True]
    assert claims.new_ticket().claim_first
    assert [claims.grant(worker) for worker in (b"two", b"one")] == [True, False]

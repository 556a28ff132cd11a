"""A handler's filter narrows a search of the store, and never widens it."""

import pytest

from runwire_edge.catalog.items import both_filters


@pytest.mark.parametrize(
    ("sent", "both"),
    [
        ({"n": 1}, {"n": 1, "owner": "ann"}),
        ({"owner": {"$eq": "ann"}}, {"owner": {"$eq": "ann"}}),
        ({"owner": {"$ne": "bob"}}, {"owner": {"$ne": "bob", "$eq": "ann"}}),
        ({"owner": "bob"}, None),
    ],
)
def test_both_filters_hold(sent, both):
    assert both_filters(sent, {"owner": "ann"}) == both

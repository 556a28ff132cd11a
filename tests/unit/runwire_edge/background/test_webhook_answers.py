"""What a receiver's answer means, and the URL that it is sent to."""

import math

import pytest

from runwire_edge.background.webhooks import as_written, failure_of


@pytest.mark.parametrize(
    ("status", "retry_after", "wait"),
    [
        (204, "9", None),
        (500, "", 0),
        (410, "9", math.inf),
        (429, " 120", 120),
        (503, "Thu, 01 Jan 1970 00:01:40 GMT", 90),
        (503, "soon", 0),
        (503, "-1", 0),
    ],
)
def test_the_wait_after_an_answer(status, retry_after, wait):
    failure = failure_of(status, retry_after, now=10)
    assert (failure.wait if failure else None) == wait


def test_a_url_keeps_its_escapes():
    assert as_written("http://h:1/a%2Fb c?s=%2F%3d+").raw_path_qs == "/a%2Fb%20c?s=%2F%3d+"

"""A JavaScript client's copy of a large integer is not a change."""

import pytest

from runwire.core.planning.rounding import without_rounding

EXACT, ROUNDED = 1234567890123456789, 1234567890123456800


@pytest.mark.parametrize(
    ("sent", "known", "expected"),
    [
        ({"id": ROUNDED, "n": 2}, {"id": EXACT, "n": 1}, {"id": EXACT, "n": 2}),
        ([1, ROUNDED], [EXACT], [1, EXACT]),
        ([ROUNDED, ROUNDED], [EXACT, EXACT + 1], [EXACT, EXACT + 1]),
        (ROUNDED + 1, EXACT, ROUNDED + 1),
    ],
)
def test_the_known_integer_takes_the_place_of_its_rounded_form(sent, known, expected):
    assert without_rounding(sent, known) == expected

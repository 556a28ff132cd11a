import pytest

from runwire.agui.approvals import InterruptOrigin, as_metadata
from runwire.agui.messages import Interrupt
from runwire.agui.wording import as_text


@pytest.mark.parametrize(
    ("message", "value", "text"),
    [
        ("Pay?", "Pay?", "Pay?"),
        ("Pay?", {"question": "Pay?"}, "Pay?"),
        ("Pay?", {"question": "Pay?", "sum": 9}, 'Pay? {"question":"Pay?","sum":9}'),
        (None, {"sum": 9}, '{"sum":9}'),
    ],
)
def test_a_question_shows_all_that_the_graph_gave(message, value, text):
    about = as_metadata(InterruptOrigin(kind="question", source="i", value=value))
    assert as_text(Interrupt(id="i", reason="r", message=message, metadata=about)) == text

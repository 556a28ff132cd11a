"""Which of the agent's messages viewers keep, and in which order."""

import pytest

from runwire.agui.messages import Message
from runwire_worker.translation.retention import Provenance, in_order, withdrawn

HISTORY = [
    Message(id=name, role="user" if name[0] == "u" else "assistant", content=name)
    for name in ("u1", "a1", "u2", "a2")
]


def provenance(**ids):
    sets = {"doubtful": "", "opened": "", "turn_over": ""} | ids
    return Provenance(**{field: set(names.split()) for field, names in sets.items()})


@pytest.mark.parametrize(
    ("kept", "known", "gone"),
    [
        pytest.param("a2", provenance(opened="u1 a1 u2"), "", id="old messages are trimmed"),
        pytest.param("u1 a1 u2", provenance(opened="u1 a1 u2"), "a2", id="never saved"),
        pytest.param(
            "u1 u2 a2",
            provenance(opened="u1 a1 u2", doubtful="a1", read="a1", saved="a1"),
            "a1",
            id="a guard takes one message",
        ),
        pytest.param(
            "u2 a2",
            provenance(opened="u1 a1 u2", doubtful="a1", turn_over="a1"),
            "",
            id="a last answer goes with its question",
        ),
        pytest.param(
            "u1 u2 a2", provenance(answered="a1", saved="a1"), "", id="a model answered with it"
        ),
    ],
)
def test_what_is_withdrawn(kept, known, gone):
    assert withdrawn(HISTORY, set(kept.split()), known) == set(gone.split())


def test_a_trimmed_message_stays_before_all_that_followed_it():
    ordered = in_order(HISTORY, {"a2": 0, "u2": 1}, exact=False)
    assert [message.id for message in ordered] == ["u1", "a1", "a2", "u2"]

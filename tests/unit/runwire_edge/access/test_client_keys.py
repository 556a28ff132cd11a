"""Which of the context and config in `forwardedProps` reach the graph."""

import pytest

from runwire.core.config import RunConfig
from runwire.core.records import Identity
from runwire_edge.access.caller import ANYONE, Caller
from runwire_edge.access.client_keys import ClientKeys

USER, ADMIN = Caller(Identity(sub="ann")), Caller(Identity(sub="root"), admin=True)
PROPS = {
    "context": {"region": "eu", "thread_id": "x"},
    "config": {"configurable": {"tone": "dry"}, "tags": ["t"]},
}
EVERYTHING = RunConfig(context={"tone": "dry", "region": "eu"}, tags=["t"])


@pytest.mark.parametrize(
    ("setting", "caller", "expected"),
    [
        ("", USER, None),
        ("", ANYONE, None),
        ("region, tags", USER, RunConfig(context={"region": "eu"}, tags=["t"])),
        ("*", USER, EVERYTHING),
        ("", ADMIN, EVERYTHING),
    ],
)
def test_only_listed_keys_pass(setting, caller, expected):
    assert ClientKeys(setting).config_of(PROPS, caller) == expected


def test_a_key_that_is_left_out_is_logged_once(caplog):
    keys = ClientKeys("region tags")
    for _ in range(2):
        keys.config_of(PROPS, USER)
    assert [record.args[0] for record in caplog.records] == ["'tone'", "'thread_id'"]


@pytest.mark.parametrize("props", [None, [], {"config": "mine"}, {"config": {"tags": "mine"}}])
def test_a_clients_own_props_of_the_same_names_are_no_mistake(props):
    assert ClientKeys("region").config_of(props, USER) is None

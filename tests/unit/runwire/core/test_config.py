"""The one parser of a run's config, and the one rule for what a client may set."""

import pytest

from runwire.core.config import SERVER_KEYS, RunConfig, admit, parse
from runwire.errors import Refusal


def admitted(config=None, context=None, may_set=lambda _: True, defaults=None):
    return admit(parse(config, context), may_set, defaults)


def test_the_place_of_a_key_decides_which_value_wins_and_not_the_order():
    for config in ({"configurable": {"a": 1}, "a": 2}, {"a": 2, "configurable": {"a": 1}}):
        assert admitted(config)[0].context == {"a": 2}
        assert admitted(config, {"a": 3})[0].context == {"a": 3}


def test_a_key_with_two_values_is_reported():
    sent = parse({"configurable": {"a": 1, "b": 1, "run_id": 1}}, {"a": 2, "b": 1, "run_id": 2})
    assert sent.conflicts == ["a"]


@pytest.mark.parametrize(
    "key", [*sorted(SERVER_KEYS), "__x", "langgraph_auth_user", "runwire_x", "ls_x"]
)
def test_nobody_sets_a_key_of_the_server(key):
    defaults = RunConfig(context={key: 1}, metadata={key: 1})
    config, left_out = admitted({"metadata": {key: 2}}, {key: 2}, defaults=defaults)
    assert (config, left_out) == (RunConfig(), [key, key])


def test_a_run_overlays_its_assistant():
    defaults = RunConfig(context={"a": 1, "b": 1}, tags=["x"], recursion_limit=5, run_name="n")
    config, _ = admitted({"tags": ["y"], "recursionLimit": 7}, {"b": 2}, defaults=defaults)
    assert (config.context, config.tags) == ({"a": 1, "b": 2}, ["x", "y"])
    assert (config.recursion_limit, config.run_name) == (7, "n")


@pytest.mark.parametrize(
    "config", [{"recursion_limit": 0}, {"tags": "x"}, {"configurable": 1}, {"callbacks": [1]}]
)
def test_a_malformed_option_is_refused_only_if_it_may_be_set(config):
    [name] = config
    with pytest.raises(Refusal, match=f"`config.{name}`"):
        admitted(config)
    assert admitted(config, may_set=lambda _: False) == (RunConfig(), [name])

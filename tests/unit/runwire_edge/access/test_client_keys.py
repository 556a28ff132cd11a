"""Which of the context and config in `forwardedProps` reach the graph."""

import pytest

from runwire.core.config import RunConfig, parse
from runwire.core.records import Identity
from runwire.project.config import HeaderPatterns
from runwire_edge.access.caller import UNRESTRICTED, Caller
from runwire_edge.access.client_keys import ClientKeys, forwarded_headers

USER, ADMIN = Caller(Identity(sub="ann")), Caller(Identity(sub="root"), admin=True)
SENT = parse({"configurable": {"tone": "dry"}, "tags": ["t"]}, {"region": "eu", "thread_id": "x"})
EVERYTHING = RunConfig(context={"tone": "dry", "region": "eu"}, tags=["t"])


@pytest.mark.parametrize(
    ("setting", "caller", "expected"),
    [
        ("", USER, RunConfig()),
        ("", UNRESTRICTED, RunConfig()),
        ("region, tags", USER, RunConfig(context={"region": "eu"}, tags=["t"])),
        ("*", USER, EVERYTHING),
        ("", ADMIN, EVERYTHING),
    ],
)
def test_only_listed_keys_pass(setting, caller, expected):
    assert ClientKeys(setting).admit_listed(SENT, caller) == expected


def test_a_key_that_is_left_out_is_logged_once(caplog):
    keys = ClientKeys("region tags")
    for _ in range(2):
        keys.admit_listed(SENT, USER)
    assert [record.args[0] for record in caplog.records] == ["'tone'", "'thread_id'"]


def test_a_malformed_option_that_is_not_listed_is_no_mistake():
    assert ClientKeys("region").admit_listed(parse({"tags": "mine"}), USER) == RunConfig()


@pytest.mark.parametrize(
    ("setting", "caller", "may_set"),
    [
        ("*", USER, False),
        ("user_id", USER, True),
        ("", ADMIN, True),
        ("", Caller(Identity(sub="key:ci")), True),
        ("*", Caller(Identity(sub="key:ci"), project_user={}), False),
        ("*", UNRESTRICTED, True),
        ("", UNRESTRICTED, False),
    ],
)
def test_who_may_set_user_id(setting, caller, may_set):
    assert ClientKeys(setting).may_set("user_id", caller) is may_set


@pytest.mark.parametrize(
    ("includes", "passed"),
    [
        (["*"], ["x-org"]),
        (["X-*", "Authorization"], ["authorization", "x-org"]),
        (["x-api-ke?"], []),
    ],
)
def test_a_credential_is_passed_on_only_by_its_full_name(includes, passed):
    headers = dict.fromkeys(["Authorization", "Cookie", "X-API-Key", "X-Org", "thread_id"], "v")
    assert list(forwarded_headers(headers, HeaderPatterns(includes=includes))) == passed

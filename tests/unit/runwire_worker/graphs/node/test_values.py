"""Errors that come from Node."""

import pytest

from runwire_worker.graphs.node.values import Decoder


@pytest.mark.parametrize(("name", "refuses_value"), [("ValiError", True), ("NotZodAtAll", False)])
def test_an_error_of_a_schema_is_known_by_its_issues_and_not_by_its_name(name, refuses_value):
    about = {
        "number": 0,
        "name": name,
        "message": "",
        "task": None,
        "stack": "",
        "status": 0,
        "cause": None,
        "headers": {},
        "codes": "",
    }
    assert (
        Decoder().error(about | {"refuses_value": refuses_value}).is_schema_error is refuses_value
    )

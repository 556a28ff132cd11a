"""Errors that come from Node."""

import pytest

from runwire_worker.graphs.node.values import Decoder


@pytest.mark.parametrize(("name", "has_issues"), [("ValiError", True), ("NotZodAtAll", False)])
def test_an_error_of_a_schema_is_known_by_its_issues_and_not_by_its_name(name, has_issues):
    about = {"number": 0, "name": name, "message": "", "stack": "", "status": 0, "cause": None}
    assert Decoder().error(about | {"has_issues": has_issues}).is_schema_error is has_issues

"""This runs before `tests/conftest.py` imports the support modules."""

import pytest

pytest.register_assert_rewrite("tests.support")

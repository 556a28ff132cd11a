"""Here every fixture has the JavaScript graphs."""

import pytest


@pytest.fixture
def language():
    return "javascript"


@pytest.fixture
def own(quick):
    return quick

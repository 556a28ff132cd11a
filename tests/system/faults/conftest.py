import pytest


@pytest.fixture
def own(quick):
    return quick

import pytest

from tests.harness.forking import Zygote
from tests.harness.stack import Stack


@pytest.fixture(scope="session")
def zygote():
    with Zygote() as zygote:
        yield zygote


@pytest.fixture
async def own(tmp_path, official, zygote):
    async with Stack(tmp_path, official, zygote) as stack:
        yield stack
        assert "Failed to" not in stack.logs() and "set aside" not in stack.logs()

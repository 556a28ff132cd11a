import pytest

from tests.support.drivers import DRIVERS


@pytest.fixture(params=DRIVERS, ids=lambda driver: driver.__name__)
def new_driver(request):
    return request.param


@pytest.fixture
def client(new_driver, api):
    return new_driver(api)

import shutil

import pytest


@pytest.fixture(scope="session")
def program():
    def find(name):
        path = shutil.which(name)
        assert path, f"{name} is missing: see `make test-deploy` in docs/how-to/deploying.md"
        return path

    return find

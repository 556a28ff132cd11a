"""The pytest plugin. pytest loads it in every session, so it imports Runwire only when used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from runwire_testing import Server


@pytest.fixture
def runwire_server() -> Iterator[Callable[..., "Server"]]:
    """A function that takes the arguments of `serve()`. Its servers stop when the test ends."""
    from runwire_testing import serve

    with ExitStack() as servers:

        def start(*targets: Any, **settings: Any) -> "Server":
            return servers.enter_context(serve(*targets, **settings))

        yield start

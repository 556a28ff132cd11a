"""The fixtures of tests/conftest.py, with the agents' JavaScript twins."""

import pytest

from tests.harness.processes import ROOT
from tests.harness.sdk import API, sdk_for
from tests.harness.stack import Stack, javascript_targets


@pytest.fixture(scope="package")
async def shared_stack(tmp_path_factory, node, fork_server):
    async with Stack(tmp_path_factory.mktemp("javascript"), node, fork_server) as stack:
        stack.targets = javascript_targets
        agents = ("deep", "front", "plain", "configured")
        yield await stack.start(edges=2, agents=agents, edge=API, worker=("--show-errors",))


@pytest.fixture
def api(stack):
    return stack


@pytest.fixture
async def sdk(stack):
    async with sdk_for(stack) as client:
        yield client


@pytest.fixture
def gated(thread):
    return thread


@pytest.fixture
def quick(quick):
    quick.targets = javascript_targets
    quick.env["NODE_OPTIONS"] = f"--import {(ROOT / 'tests/js/preload.mjs').as_uri()}"
    return quick


@pytest.fixture
def own(quick):
    return quick

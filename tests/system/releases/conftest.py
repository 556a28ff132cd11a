import signal

import pytest

from tests.support.access import SECRET, as_user
from tests.support.drivers import DRIVERS
from tests.support.sdk import API


class Releases:
    """An edge with authentication, and workers of several versions of the agent `deep`."""

    def __init__(self, stack, language):
        self.stack, self._language = stack, language
        self.admin = as_user(stack, "root", scope="runwire:admin")
        self.user = as_user(stack, "ann")
        self.url = f"{stack.edges[0].url}/agents/deep"

    def target(self, graph="released"):
        module = (
            "tests.agents.released" if self._language == "python" else "tests/js/agents/released.ts"
        )
        return f"deep={module}:{graph}"

    async def start(self, version, *flags, graph="released", **env):
        env |= {"RUNWIRE_AGENT_VERSION": version, "RUNWIRE_LEASE": "1"}
        return await self.stack.add_worker(self.target(graph), *flags, env=env)

    async def stop(self, worker):
        worker.signal(signal.SIGTERM)
        await worker.exited()

    async def replace(self, version, *flags, **how):
        for worker in self.stack.workers:
            await self.stop(worker)
        return await self.start(version, *flags, **how)

    async def roll_out(self, **weights):
        return await self.admin.request("PUT", f"{self.url}/rollout", json={"weights": weights})

    async def versions(self):
        listed = (await self.admin.request("GET", f"{self.url}/versions")).body["versions"]
        return {entry.pop("version"): entry for entry in listed}

    async def command(self, *arguments, **env):
        """Run a command as the admin. Give its exit code and its output."""
        token = self.admin.headers["Authorization"].split()[1]
        env |= {"RUNWIRE_URL": self.stack.edges[0].url, "RUNWIRE_TOKEN": token}
        process = self.stack.keep(self.stack.runwire(*arguments, env=env))
        return await process.exited(60), process.output


@pytest.fixture
async def releases(quick, language):
    return Releases(await quick.start(workers=0, edge=(*API, "--jwt-secret", SECRET)), language)


@pytest.fixture(params=DRIVERS, ids=lambda driver: driver.__name__)
def client(request, releases):
    return request.param(releases.user)

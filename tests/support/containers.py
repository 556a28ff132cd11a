"""NATS from testcontainers."""

import os
from pathlib import Path

import docker
from testcontainers.core.container import DockerContainer

from tests.support.processes import eventually

_SOCKETS = (Path("/var/run/docker.sock"), Path.home() / ".docker/run/docker.sock")


def docker_answers():
    if not (os.environ.get("DOCKER_HOST") or any(path.exists() for path in _SOCKETS)):
        return False
    try:
        client = docker.from_env(timeout=3)
        client.ping()
        client.close()
    except (docker.errors.DockerException, OSError):
        return False
    return True


class NatsContainer:
    def __init__(self, folder):
        container = DockerContainer("nats:2.10.27-alpine").with_command("--jetstream")
        self._container = container.with_exposed_ports(4222).start()
        host, port = container.get_container_host_ip(), container.get_exposed_port(4222)
        self.url = f"nats://{host}:{port}"

    @property
    def output(self):
        return b"".join(self._container.get_logs()).decode()

    async def ready(self):
        await eventually(lambda: "Server is ready" in self.output)
        return self

    def kill(self):
        self._container.stop()

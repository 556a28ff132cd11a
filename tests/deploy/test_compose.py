"""The compose file and the Dockerfile, as far as they go without a Docker engine."""

import asyncio
import json
import re
import shutil
import string
import subprocess
import sys

import pytest

from tests.deploy.nginx import start_nginx
from tests.support.collector import Collector
from tests.support.processes import (
    NEWEST_NATS,
    ROOT,
    Process,
    clean_env,
    eventually,
    free_port,
)
from tests.support.script import approve


@pytest.fixture(scope="module")
def services(program):
    command = [program("docker-compose"), "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=clean_env()))["services"]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The Dockerfile's first stage, run in a folder."""
    source, venv = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("venv")
    _, build, final, *_ = (
        (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").split("FROM ")
    )
    assert re.search(r"^USER [1-9]", final, re.M)
    for *names, target in map(str.split, re.findall(r"^COPY (.*)", build, re.M)):
        for name in names:
            assert f"!{name}" in (ROOT / ".dockerignore").read_text().split()
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, source / target)
    for step in re.findall(r"^RUN (.*)", build, re.M):
        step = step.replace("/opt/runwire", str(venv)).replace("python ", f"{sys.executable} ")
        subprocess.run(step, shell=True, check=True, cwd=source)
    return venv / "bin"


def entrypoint(stack, service):
    """The stack's folder stands in for the volume that holds the token."""
    words = service["entrypoint"]
    return [word.replace("/run/nats", str(stack.folder)).replace("$$", "$") for word in words]


async def start_nats(stack, service, *more_flags):
    port = free_port()
    flags = ["--jetstream", "--store_dir", stack.folder, "--addr", "127.0.0.1", "--port", port]
    env = service["environment"] | {"PATH": f"{NEWEST_NATS.parent}:{clean_env()['PATH']}"}
    command = [*entrypoint(stack, service), *flags, *more_flags]
    await stack.keep(Process(stack.folder, command, env)).says("is ready")
    stack.env["RUNWIRE_NATS"] = f"nats://127.0.0.1:{port}"


async def start(stack, image, service, *flags, **env):
    env = service["environment"] | {"RUNWIRE_METRICS_PORT": str(free_port())} | stack.env | env
    env["PATH"] = f"{image}:{clean_env()['PATH']}"
    command = [*entrypoint(stack, service), *service["command"], *flags]
    process = stack.keep(Process(stack.folder, command, env, cwd=stack.folder))
    _, _, *check = service["healthcheck"]["test"]

    async def healthy():
        probe = Process(stack.folder, [image / "python", *check], env)
        assert process.popen.poll() is None, process.output
        return await probe.exited() == 0

    await eventually(healthy, 90)
    return process


async def start_proxy(stack, program, service):
    given = {f"EDGE_{n}": edge.url.removeprefix("http://") for n, edge in enumerate(stack.edges, 1)}
    template = string.Template((ROOT / "deploy/proxy.conf.template").read_text())
    site = template.safe_substitute(service["environment"] | given | {"LISTEN": "${LISTEN}"})
    return await start_nginx(stack, program("nginx"), site)


@pytest.mark.timeout(900)
async def test_the_services_as_plain_processes_behind_the_real_proxy(own, program, services, image):
    async with Collector() as collector:
        await start_nats(own, services["nats"])
        stranger = own.keep(own.runwire("edge", "--port", 0))
        assert await stranger.exited() == 1 and "Authorization" in stranger.output
        traces = collector.env()["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
        own.env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = traces
        for name in ("edge-1", "edge-2"):
            port = free_port()
            flags = ("--host", "127.0.0.1", "--port", port, "--index-dir", own.folder / name)
            edge = await start(own, image, services[name], *flags)
            edge.url = f"http://127.0.0.1:{port}"
            own.edges.append(edge)
        await asyncio.gather(*(start(own, image, services["worker"]) for _ in range(2)))
        await start(own, image, services["sink"], RUNWIRE_DIR=str(own.folder / "data"))
        proxy = await start_proxy(own, program, services["proxy"])
        edges, own.edges = own.edges, [proxy]

        thread = own.thread("researcher", "a/b ü")
        tab = thread.tab(client="runwire")
        run = tab.run("Event logs")
        await run.until("TEXT_MESSAGE_CONTENT")
        assert await thread.status(run.id) == "running"
        edges[0].kill()
        done = await tab.run(resume=[approve((await run).interrupts[0])])
        await thread.agrees(done)
        trace_id = (await thread.get(f"/runs/{done.id}?token=rwt_secret"))["traceId"]
        await collector.trace(trace_id)
        assert "/runs/" in proxy.output and "rwt_secret" not in proxy.output
        foreign = await own.request("GET", proxy.url + "/agents", headers={"Host": "evil.test"})
        assert foreign.status == 421
        # The health check's Host is not among RUNWIRE_HOSTS once those are set.
        unlisted = await own.request("GET", proxy.url + "/readyz", headers={"Host": "other.test"})
        assert unlisted.status == 200
        count = [image / "runwire", "analytics", "sql", "--dir", own.folder / "data", "--json"]
        await eventually(
            lambda: b":2}" in subprocess.check_output([*count, "SELECT count() FROM runs"])
        )


@pytest.mark.parametrize("interval", [None, "2m"])
async def test_nats_syncs_before_it_acknowledges_unless_told_otherwise(own, services, interval):
    port, service = free_port(), services["nats"]
    service = service | {"environment": {"NATS_SYNC_INTERVAL": interval}} if interval else service
    await start_nats(own, service, "--http_port", port)
    config = (await own.request("GET", f"http://127.0.0.1:{port}/jsz")).body["config"]
    assert config.get("sync_always", False) is (interval is None)


def test_only_loopback_is_published_and_workers_can_scale(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    assert not services["worker"].keys() & {"ports", "container_name"}


def test_only_runwire_reaches_nats_and_each_edge_keeps_its_own_index(services):
    near = {name for name, one in services.items() if "broker" in one["networks"]}
    assert near == {"nats", "edge-1", "edge-2", "worker", "sink"}
    assert list(services["nats"]["networks"]) == ["broker"]
    for number in (1, 2):
        edge = services[f"edge-{number}"]
        mounted = {volume["target"]: volume["source"] for volume in edge["volumes"]}
        assert mounted[edge["environment"]["RUNWIRE_INDEX_DIR"]] == f"index-{number}"

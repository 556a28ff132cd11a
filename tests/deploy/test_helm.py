"""The chart's own templates. The NATS chart is not fetched."""

import shutil
import subprocess

import pytest
import yaml

from tests.harness.processes import ROOT, free_port
from tests.operating.test_metrics import scrape, value


@pytest.fixture
def render(program, tmp_path):
    chart = shutil.copytree(ROOT / "deploy/helm/runwire", tmp_path / "runwire")
    subprocess.run([program("helm"), "lint", chart], check=True)
    about = yaml.safe_load((chart / "Chart.yaml").read_text())
    assert [needed["name"] for needed in about.pop("dependencies")] == ["nats"]
    (chart / "Chart.yaml").write_text(yaml.dump(about))

    def render(*settings):
        command = [program("helm"), "template", "app", chart, *(f"--set={s}" for s in settings)]
        made = yaml.safe_load_all(subprocess.check_output(command))
        return {(item["kind"], item["metadata"]["name"]): item["spec"] for item in made}

    return render


def container_of(deployment):
    [container] = deployment["template"]["spec"]["containers"]
    return container, {variable["name"]: variable["value"] for variable in container["env"]}


async def test_its_commands_start_and_its_probes_and_scaler_find_answers(render, own):
    made = render("streamReplicas=1", "drainTimeout=100", "edge.env.RUNWIRE_MAX_BODY=67108864")
    await own.start(edges=0, workers=0)
    for role, flags in (("worker", []), ("edge", ["--host", "127.0.0.1", "--port", 0])):
        deployment, port = made["Deployment", f"app-{role}"], free_port()
        container, env = container_of(deployment)
        assert env["RUNWIRE_NATS"] == "nats://app-nats:4222"
        assert deployment["template"]["spec"]["terminationGracePeriodSeconds"] >= 110
        assert made["PodDisruptionBudget", f"app-{role}"]["selector"] == deployment["selector"]
        here = {"RUNWIRE_METRICS_HOST": "127.0.0.1", "RUNWIRE_METRICS_PORT": str(port)}
        env |= own.env | here | {"RUNWIRE_API_KEYS": "key"}
        process = own.keep(own.runwire(*container["args"], *flags, env=env))
        process.url = f"http://127.0.0.1:{port}"
        await process.says("serves|Edge listens")
        await (own.edge_ready(process) if role == "edge" else process.says("serves"))
        for probe in ("startupProbe", "readinessProbe"):
            path = container[probe]["httpGet"]["path"]
            assert (await own.request("GET", process.url + path)).status == 200
    samples, triggers = (
        await scrape(own, process.url),
        made["ScaledObject", "app-worker"]["triggers"],
    )
    assert [trigger["metadata"]["valueLocation"] for trigger in triggers] == [
        f'runwire_runs_{kind}{{gen_ai_agent_name="researcher"}}' for kind in ("queued", "running")
    ]
    for kind in ("queued", "running"):
        assert value(samples, f"runwire_runs_{kind}", gen_ai_agent_name="researcher") == 0
    assert "replicas" not in made["Deployment", "app-worker"]


def test_without_keda_and_with_a_broker_of_ones_own(render):
    made = render("keda.enabled=false", "nats.enabled=false", "natsUrl=tls://mine:4222")
    worker = made["Deployment", "app-worker"]
    assert worker["replicas"] == 2 and ("ScaledObject", "app-worker") not in made
    assert container_of(worker)[1]["RUNWIRE_NATS"] == "tls://mine:4222"

"""The chart's own templates. The NATS chart is not fetched."""

import base64
import shutil
import subprocess

import pytest
import yaml

from tests.support.docs import samples
from tests.support.metrics import scrape, value
from tests.support.processes import ROOT, free_port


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
        return {(item["kind"], item["metadata"]["name"]): item.get("spec", item) for item in made}

    return render


def container_of(deployment):
    [container] = deployment["template"]["spec"]["containers"]
    return container, {one["name"]: one["value"] for one in container["env"] if "value" in one}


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
        here |= {"RUNWIRE_INDEX_DIR": str(own.folder / "index")}
        env |= own.env | here | {"RUNWIRE_API_KEYS": "key"}
        process = own.keep(own.runwire(*container["args"], *flags, env=env))
        process.url = f"http://127.0.0.1:{port}"
        await process.says("serves|Edge listens")
        await (own.edge_ready(process) if role == "edge" else process.says("serves"))
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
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


def test_nats_is_closed_to_all_but_its_release(render):
    made = render()
    assert len(base64.b64decode(made["Secret", "app-nats-token"]["data"]["token"])) == 40
    clients, _ = made["NetworkPolicy", "app-nats"]["ingress"]
    for role in ("edge", "worker"):
        deployment = made["Deployment", f"app-{role}"]
        [token] = [v for v in container_of(deployment)[0]["env"] if "valueFrom" in v]
        assert token["valueFrom"]["secretKeyRef"] == {"name": "app-nats-token", "key": "token"}
        labels = deployment["template"]["metadata"]["labels"]
        assert clients["from"][0]["podSelector"]["matchLabels"].items() <= labels.items()


def test_values_become_settings(render):
    made = render(
        "shards=4", "worker.processes=2", "edge.langgraphApi=true", "edge.clientKeys={a,b}"
    )
    edge, env = container_of(made["Deployment", "app-edge"])
    assert [env[f"RUNWIRE_{n}"] for n in ("SHARDS", "LANGGRAPH_API", "CLIENT_KEYS")] == [
        "4",
        "true",
        "a,b",
    ]
    assert edge["volumeMounts"] == [{"name": "index", "mountPath": env["RUNWIRE_INDEX_DIR"]}]
    for kind, chart in (
        ("emptyDir", made),
        ("hostPath", render("edge.indexVolume.hostPath.path=/i")),
    ):
        [volume] = chart["Deployment", "app-edge"]["template"]["spec"]["volumes"]
        assert volume.keys() == {"name", kind}
    assert container_of(made["Deployment", "app-worker"])[1]["RUNWIRE_PROCESSES"] == "2"


def test_workers_scale_by_the_sum_of_their_agents(render):
    scaler = render("keda.agents={a,b-c,d}", "worker.processes=2")["ScaledObject", "app-worker"]

    def workers(**runs):
        """KEDA's expression language has this arithmetic in common with Python."""
        values = {
            trigger["name"]: runs[trigger["metadata"]["valueLocation"].split("{")[0].split("_")[-1]]
            for trigger in scaler["triggers"]
        }
        return eval(scaler["advanced"]["scalingModifiers"]["formula"], values)

    assert (workers(queued=0, running=96), workers(queued=16, running=96)) == (3, 6)


def test_a_canary_is_a_second_set_of_workers_with_its_own_image_and_version(render):
    [page] = samples("releasing.md", "yaml")
    values = yaml.safe_load(page)
    made = render(*(f"{top}.{k}={v}" for top, some in values.items() for k, v in some.items()))
    (stable, stable_env), (canary, canary_env) = (
        container_of(made["Deployment", f"app-{role}"]) for role in ("worker", "canary")
    )
    assert canary["args"] == stable["args"] and canary["image"] == values["canary"]["image"]
    assert canary_env == stable_env | {"RUNWIRE_AGENT_VERSION": "v2"} != stable_env
    assert made["Deployment", "app-canary"]["replicas"] == 1
    assert ("Deployment", "app-canary") not in render()

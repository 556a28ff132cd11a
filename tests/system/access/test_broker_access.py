"""Credentials, TLS and least privilege towards NATS."""

import base64
import json
import os
import re
import subprocess

import nats
import nkeys

from runwire.consumer import Consumer
from tests.support.access import SECRET, as_user
from tests.support.processes import ROOT, Nats, eventually
from tests.support.script import call, script, tokens
from tests.support.sink import holds, start_sink
from tests.support.stack import targets


async def refused(stack, *flags):
    edge = stack.keep(stack.runwire("edge", "--port", 0, *flags))
    assert await edge.exited() == 1 and "Traceback" not in edge.output, edge.output
    return edge.output


async def start_nats(stack, *options):
    stack.nats = await stack.keep(Nats(stack.folder, *options)).ready()
    stack.env["RUNWIRE_NATS"] = stack.nats.url


async def test_the_users_of_the_example_can_do_their_work_and_no_more(quick, monkeypatch):
    for role in ("edge", "worker", "analytics"):
        monkeypatch.setenv(f"{role.upper()}_PASSWORD", f'"1e5{role}pw"')
    config, found = re.subn(r"store_dir: .*", "", (ROOT / "deploy/nats.conf").read_text())
    assert found == 1
    (quick.folder / "nats.conf").write_text(config)
    await start_nats(quick, "-c", quick.folder / "nats.conf")

    def url(role):
        return quick.nats.url.replace("//", f"//{role}:1e5{role}pw@")

    serving = (*targets("deep"), "--nats", url("worker"), "--lease", "0.5")
    await quick.add_edge("--nats", url("edge"), "--jwt-secret", SECRET)
    await quick.add_worker(*serving), await quick.add_worker(*serving)
    await start_sink(quick, quick.folder / "data", "--nats", url("analytics"))
    thread = as_user(quick, "ann").thread()
    memory = call("memory", key="k", text="v")
    run = await thread.post(
        script([tokens(12, pause=0.05), memory], memory, call("wait", gate="g"))
    )
    quick.worker_of(await thread.at_gate("g")).kill()
    await thread.at_gate("g", 2)
    await thread.watch()
    assert (await thread.stack.request("GET", quick.edges[0].url + "/metrics")).status == 200
    agents = await thread.stack.request("GET", quick.edges[0].url + "/agents")
    assert agents.body["agents"][0]["workers"] == 1
    await thread.abort(run.id)
    await holds(quick.folder / "data", 1)
    async with Consumer("g", nats=url("analytics")) as consumer:
        await (await anext(consumer)).ack()
    assert (await thread.request("POST", "/tokens")).status == 201
    assert len(await thread.stack.listing()) == 1
    await thread.delete()
    assert (await thread.run("anew")).outcome == "success"
    assert "Violation" not in quick.nats.output

    async def ignore(error):
        pass

    for role, subject in (
        ("analytics", "runwire.events.a.b.c"),
        ("analytics", "$JS.API.STREAM.MSG.GET.runwire_checkpoints"),
        ("worker", "$JS.API.STREAM.MSG.GET.runwire_keys"),
        ("worker", "$JS.API.STREAM.CREATE.mirror"),
        ("edge", "$JS.API.STREAM.MSG.GET.runwire_store"),
        ("edge", "$JS.API.STREAM.DELETE.runwire_threads"),
    ):
        client = await nats.connect(url(role), error_cb=ignore)
        await client.publish(subject, b"{}")
        await eventually(lambda: f'Subject "{subject}"' in quick.nats.output)  # noqa: B023
        await client.close()
    output = await refused(quick, "--nats", url("edge").replace("edgepw", "hunter2"))
    assert "Check the user and password" in output and "hunter2" not in output


async def test_a_token_over_mutual_tls(quick):
    key, cert = quick.folder / "key.pem", quick.folder / "cert.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    tls = ("--tlsverify", "--tlscert", cert, "--tlskey", key, "--tlscacert", cert)
    await start_nats(quick, "--auth", "opensesame", *tls)
    assert "--nats-ca" in await refused(quick)
    assert "there is no file" in await refused(quick, "--nats-ca", "missing.pem")
    files = {"RUNWIRE_NATS_CA": cert, "RUNWIRE_NATS_CERT": cert, "RUNWIRE_NATS_KEY": key}
    quick.env |= {name: str(path) for name, path in files.items()}
    assert "--nats-token" in await refused(quick)
    quick.env["RUNWIRE_NATS_TOKEN"] = "opensesame"
    assert (await (await quick.start()).thread().run("hi")).outcome == "success"


def nats_jwt(issuer, subject, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, body | {"nats": claims | {"version": 2}})
    signed = ".".join(encoded(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{encoded(issuer.sign(signed.encode()))}"


async def test_a_credentials_file(quick):
    kinds = (nkeys.PREFIX_BYTE_OPERATOR, *[nkeys.PREFIX_BYTE_ACCOUNT] * 2, nkeys.PREFIX_BYTE_USER)
    seeds = [nkeys.encode_seed(os.urandom(32), kind) for kind in kinds]
    operator, system, account, person = map(nkeys.from_seed, seeds)
    free = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = free | {"conn": -1, "streams": -1, "consumer": -1, "wildcards": True}
    limits |= {"disk_storage": 1 << 30, "mem_storage": 1 << 20}
    accounts = {
        system.public_key.decode(): nats_jwt(operator, system, type="account"),
        account.public_key.decode(): nats_jwt(operator, account, type="account", limits=limits),
    }
    config, creds = quick.folder / "nats.conf", quick.folder / "user.creds"
    config.write_text(
        f"operator: {nats_jwt(operator, operator, type='operator')}\nresolver: MEMORY\n"
        f"system_account: {system.public_key.decode()}\nresolver_preload: {json.dumps(accounts)}\n"
    )
    parts = {"NATS USER JWT": nats_jwt(account, person, type="user", **free)}
    parts["USER NKEY SEED"] = seeds[3].decode()
    creds.write_text(
        "".join(f"-----BEGIN {k}-----\n{v}\n------END {k}------\n\n" for k, v in parts.items())
    )
    await start_nats(quick, "-c", config)
    assert "--nats-creds" in await refused(quick)
    assert "--nats-creds" in await refused(quick, "--nats-creds", config)
    quick.env["RUNWIRE_NATS_CREDS"] = str(creds)
    assert (await (await quick.start()).thread().run("hi")).outcome == "success"

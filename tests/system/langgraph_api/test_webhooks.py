"""Webhooks. Every listener is the test's own, on loopback, and names go to a stub resolver."""

import asyncio
import base64
import hmac
import json
import re
import socket
from contextlib import suppress

import aiohttp
import pytest
from aiohttp.abc import AbstractResolver
from langgraph_sdk import errors
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from runwire.project.config import WebhooksSection, WebhookUrlSection
from runwire_edge.access.webhook_rules import GuardedResolver, WebhookRules
from runwire_edge.background.webhooks import guarded_session
from tests.support.script import call, gate, script
from tests.support.sdk import API, SERVED, opened, saying, sdk_for
from tests.support.webhooks import LOCAL, Receiver

KEY = b"a key to sign with"


async def start(stack, *flags, domains=("127.0.0.1",), **more):
    webhooks = {
        "url": LOCAL | {"allowed_domains": domains},
        "headers": {"X-Team": "${{ env.LG_WEBHOOK_TEAM }}"},
    }
    project = {"graphs": {"steps": "tests.agents.served:steps"}, "webhooks": webhooks, **more}
    (stack.folder / "langgraph.json").write_text(json.dumps(project))
    stack.env |= {"LG_WEBHOOK_TEAM": "red"}
    stack.env |= {"RUNWIRE_WEBHOOK_SECRET": "whsec_" + base64.b64encode(KEY).decode()}
    await stack.start(workers=0, edge=(*API, "--project", stack.folder, *flags))
    await stack.add_worker(*SERVED)
    return sdk_for(stack)


async def test_a_delivery_is_signed_and_repeated_and_follows_no_redirect(quick):
    async with Receiver(500, 307) as receiver, await start(quick) as sdk:
        run = await sdk.runs.create(None, "steps", input={"trail": []}, webhook=receiver.url)
        *_, body = await receiver.bodies(3)
    page = (await quick.request("GET", quick.edges[0].url + "/metrics")).body
    assert re.search(rb'runwire_webhooks\S*"failed"\S* 2', page)
    assert (body["run_id"], body["status"]) == (run["run_id"], "success")
    assert body["values"] == {"trail": ["first", "last"]}
    assert len({(path, headers["webhook-id"]) for path, headers, _ in receiver.got}) == 1
    for _, headers, sent in receiver.got:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + sent
        digest = base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
        assert (headers["webhook-signature"], headers["X-Team"]) == (f"v1,{digest}", "red")


async def test_with_webhooks_disabled_only_the_operators_is_sent(quick):
    async with Receiver() as receiver, Receiver() as operator:
        flags, http = ("--webhook-url", operator.url), {"disable_webhooks": True}
        async with await start(quick, *flags, http=http) as sdk:
            output = await sdk.runs.wait(None, "steps", input={"trail": []}, webhook=receiver.url)
            await sdk.runs.wait(None, "deep", input=saying(script(call("send", to="a"))))
            await operator.bodies(1)
    assert (output, receiver.got) == ({"trail": ["first", "last"]}, [])


async def test_a_dead_receiver_delays_no_other(quick):
    async with Receiver(*[None] * 40) as dead, Receiver() as live, await start(quick) as sdk:
        for receiver in [dead] * 40 + [live]:
            await sdk.runs.wait(None, "steps", input={"trail": []}, webhook=receiver.url)
        await live.bodies(1)
        assert 0 < len(dead.got) < 40


@pytest.mark.parametrize("victim", ["worker", "edge", "nats"])
async def test_a_webhook_arrives_after_a_kill(quick, victim):
    """The edge dies while it delivers, and the others while the run goes on."""
    async with Receiver(*[None] * (victim == "edge")) as receiver, await start(quick) as sdk:
        thread = await opened(sdk, quick)
        await sdk.runs.create(
            thread.id, "deep", input=saying(script(gate("g"))), webhook=receiver.url
        )
        await thread.at_gate("g")
        if victim == "edge":
            thread.ledger.open("g")
            await receiver.bodies(1)
        process = {"worker": quick.workers[0], "edge": quick.edges[0], "nats": quick.nats}[victim]
        process.kill()
        process.start()
        thread.ledger.open("g")
        assert (await receiver.bodies(1 + (victim == "edge")))[-1]["status"] == "success"


async def test_the_operator_hears_of_failures_and_questions_from_both_apis(quick):
    async with Receiver() as receiver, await start(quick, "--webhook-url", receiver.url) as sdk:
        await quick.thread().run("succeeds")
        await quick.thread().run(script(call("send", to="ann")))
        [asked] = await receiver.bodies(1)
        await sdk.runs.create(None, "steps", input={"fails": True})
        _, failed = await receiver.bodies(2)
    assert (asked["type"], failed["type"]) == ("run.interrupted", "run.failed")
    assert "ann" in json.dumps(asked["interrupts"]) and failed["agent"] == "steps"


async def test_the_projects_headers_go_only_to_listed_domains(quick):
    async with Receiver() as receiver, await start(quick, domains=()) as sdk:
        await sdk.runs.create(None, "steps", input={"trail": []}, webhook=receiver.url)
        await receiver.bodies(1)
    assert "X-Team" not in receiver.got[0][1]


async def test_a_client_and_the_operator_have_secrets_of_their_own(quick):
    async with Receiver() as client, Receiver() as operator:
        flags = ("--webhook-url", operator.url, "--operator-webhook-secret", "old new")
        async with await start(quick, *flags) as sdk:
            await sdk.runs.create(None, "steps", input={"fails": True}, webhook=client.url)
        await asyncio.gather(client.bodies(1), operator.bodies(1))

    def verifies(receiver, key):
        [(_, headers, body)] = receiver.got
        with suppress(WebhookVerificationError):
            return bool(Webhook(key).verify(body, dict(headers)))
        return False

    assert [verifies(client, key) for key in (KEY, b"old", b"new")] == [True, False, False]
    assert [verifies(operator, key) for key in (KEY, b"old", b"new")] == [False, True, True]


async def test_by_default_a_local_address_is_refused(sdk):
    async with Receiver() as receiver:
        for url, cause in ((receiver.url, "HTTPS"), (receiver.url.replace("p:", "ps:"), "public")):
            with pytest.raises(errors.UnprocessableEntityError, match=cause):
                await sdk.runs.create(None, "steps", webhook=url)


@pytest.mark.parametrize(
    "host",
    ["localhost", "a.localhost.", "127.1", "2130706433", "[::1]", "[::ffff:127.0.0.1]", "10.0.0.1"],
)
def test_an_address_that_is_not_public_is_seen_in_any_form(host):
    assert "not public" in WebhookRules(WebhooksSection()).problem_with(f"https://{host}/")


def test_a_projects_rules():
    url = WebhookUrlSection(allowed_domains=["*.a.test"], allowed_ports=[443], max_url_length=30)
    problem = WebhookRules(WebhooksSection(url=url)).problem_with
    assert problem("https://x.a.test/hook") is None
    assert "allowed_domains" in problem("https://xa.test/hook")
    assert "allowed_ports" in problem("https://x.a.test:1/hook")
    assert "longer" in problem("https://x.a.test/" + "x" * 30)
    assert "whole URL" in problem("/hook")


class Stub(AbstractResolver):
    def __init__(self, *addresses):
        self._addresses = addresses

    async def resolve(self, host, port=0, family=socket.AF_INET):
        same = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [{"host": address, **same} for address in self._addresses]

    async def close(self):
        pass


async def test_the_address_that_is_dialled_is_checked():
    async with Receiver() as receiver:
        url = f"http://hooks.test:{receiver.port}/"
        strict = WebhookRules(WebhooksSection(url=WebhookUrlSection(require_https=False)))
        assert strict.problem_with(url) is None
        async with guarded_session(strict, Stub("127.0.0.1")) as session:
            with pytest.raises(aiohttp.ClientError, match="not public"):
                await session.post(url)
        assert receiver.got == []
        lax = WebhookRules(WebhooksSection(url=WebhookUrlSection(**LOCAL)))
        async with guarded_session(lax, Stub("127.0.0.1")) as session, session.post(url):
            assert len(receiver.got) == 1
    # This only resolves. One private address among the answers is enough.
    with pytest.raises(OSError, match="not public"):
        await GuardedResolver(lax, Stub("127.0.0.1", "10.0.0.1")).resolve("hooks.test")


@pytest.mark.slow
async def test_large_bodies_wait_for_each_other_and_delay_no_small_one(quick):
    large = saying("1 25000000")
    async with Receiver(None, None) as dead, Receiver() as live, await start(quick) as sdk:
        for _ in range(3):
            await sdk.runs.create(
                None, "looping", input=large, webhook=dead.url, stream_mode="custom"
            )
        await quick.edges[0].says("bytes of other webhooks")
        await sdk.runs.wait(None, "steps", input={"trail": []}, webhook=live.url)
        await live.bodies(1)

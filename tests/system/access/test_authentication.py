"""Who gets in."""

import asyncio
import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from runwire.errors import Refusal
from runwire.settings import EdgeSettings
from runwire_edge.access.jwts import Jwts
from runwire_edge.api.http.openapi import openapi_document
from tests.support.access import SECRET, token_for, with_token
from tests.support.collector import Collector
from tests.support.processes import free_port
from tests.support.routes import all_routes


async def status(stack, token=None, path="/agents/deep/threads", **headers):
    stack = with_token(stack, token) if token else stack
    return (await stack.request("GET", stack.edges[0].url + path, headers=headers)).status


async def test_every_route_but_health_needs_a_token(guarded):
    document = openapi_document(all_routes(langgraph_api=False, a2a=False, mcp=False))
    for path, operations in document["paths"].items():
        url = guarded.edges[0].url + path.format(agent="deep", thread="t", run="r", user="u")
        for method in operations:
            response = await guarded.request(method, url)
            assert response.status == (200 if path in ("/healthz", "/readyz") else 401), path
    assert response.headers["WWW-Authenticate"] == "Bearer"
    assert response.body["error"]["code"] == "unauthorized"


async def test_tokens_that_do_not_pass(guarded):
    for token in (
        token_for("ann", key=SECRET + "!"),
        token_for("ann", key=None, algorithm="none"),
        token_for("ann", exp=time.time() - 1),
        token_for("ann", exp="never"),
        token_for("ann", nbf=time.time() + 600),
        token_for(""),
        jwt.encode({}, SECRET),
        *("k", "a.b.c", "é", "rwt_" + token_for("ann"), "ci:k1"),
    ):
        assert await status(guarded, token) == 401, token
    assert await status(guarded, path=f"/agents?token={token_for('ann')}") == 401


async def test_tokens_and_keys_as_people_send_them(guarded):
    for token in (token_for("a.b *é", aud="any", iat=time.time() + 5), "bare", "k1", "k2"):
        assert await status(guarded, token) == 200
    assert await status(guarded, Authorization=f"bearer  {token_for('ann')}") == 200
    assert await status(guarded, **{"X-API-Key": "k1"}) == 200


async def test_a_providers_keys_and_their_rotation(quick):
    keys = {
        "old": rsa.generate_private_key(65537, 2048),
        "new": ec.generate_private_key(ec.SECP256R1()),
    }
    kinds, published, fetches = {"old": "RS256", "new": "ES256"}, ["old"], []

    async def jwks(request):
        fetches.append(request)
        public = {name: keys[name].public_key() for name in published}
        made = (
            jwt.get_algorithm_by_name(kinds[n]).to_jwk(k, True) | {"kid": n}
            for n, k in public.items()
        )
        return web.json_response({"keys": list(made)})

    def signed(name, kid=None, **claims):
        claims = {"iss": "idp", "aud": "runwire", **claims}
        return token_for("ann", keys[name], kinds[name], {"kid": kid or name}, **claims)

    app = web.Application()
    app.router.add_get("/", jwks)
    async with TestServer(app) as provider:
        flags = ["--jwt-issuer", "idp", "--jwt-audience", "runwire"]
        await quick.start(edge=["--jwks-url", provider.make_url("/"), *flags])
        assert await status(quick, signed("old")) == 200
        for token in (
            signed("old", iss="x"),
            signed("old", aud="x"),
            signed("new", "old"),
            token_for("a"),
        ):
            assert await status(quick, token) == 401
        flood = await asyncio.gather(*(status(quick, signed("new", f"k{n}")) for n in range(30)))
        assert set(flood) == {401} and len(fetches) <= 4
        published[:] = ["new"]
        assert [await status(quick, signed(name)) for name in ("new", "old")] == [200, 401]
    assert [await status(quick, signed(name)) for name in ("old", "new")] == [401, 200]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "--allow-unauthenticated"),
        (["--jwks-url", "http://127.0.0.1:1/"], "--jwt-audience"),
        (["--api-keys", "a:hunter2:root"], "Entry 1"),
    ],
)
async def test_an_unsafe_start_is_refused(quick, flags, cause):
    edge = quick.keep(
        quick.runwire("edge", "--port", 0, "--nats", f"127.0.0.1:{free_port()}", *flags)
    )
    assert await edge.exited() == 1 and cause in edge.output and "hunter2" not in edge.output


async def test_with_no_authentication_other_sites_cannot_drive_it(quick):
    thread = (await quick.start(edge=["--cors-origins", "https://app.test/"])).thread()
    await quick.add_edge("--allow-unauthenticated")
    for edge, headers, wanted in (
        (0, {"Origin": "https://evil.test"}, 403),
        (0, {"Origin": "null"}, 403),
        (0, {"Origin": "http://localhost.evil.test"}, 403),
        (0, {"Host": "evil.test", "Origin": "http://evil.test"}, 403),
        (0, {"Host": "127.0.0.1.evil.test"}, 403),
        (0, {"Origin": "http://localhost:3000", "Host": "[::1]:8420"}, 200),
        (1, {"Host": "agents.test", "Origin": "https://agents.test"}, 200),
        (1, {"Host": "agents.test", "Origin": "https://evil.test"}, 403),
        (0, {"Origin": "https://app.test"}, 200),
    ):
        sent = {"json": thread.body("hi"), "headers": headers}
        response = await quick.request("POST", thread.runs_url(edge), **sent)
        assert response.status == wanted, headers
    assert response.headers["Access-Control-Allow-Origin"] == "https://app.test"
    assert len(thread.ledger.read("model")) == 3


async def test_a_preflight_needs_no_token_and_no_token_reaches_a_log_or_a_trace(quick):
    async with Collector() as collector:
        quick.env |= collector.env()
        flags = [
            "--jwt-secret",
            SECRET,
            "--cors-origins",
            "https://app.test",
            "--log-level",
            "debug",
        ]
        token = token_for("ann")
        thread = with_token(await quick.start(edge=flags), token).thread()
        asks = {"Origin": "https://app.test", "Access-Control-Request-Headers": "authorization"}
        preflight = await quick.request("OPTIONS", thread.url(), headers=asks)
        assert "DELETE" in preflight.headers["Access-Control-Allow-Methods"]
        await thread.run("hi")
        shared = (await thread.request("POST", "/tokens")).body["token"]
        await (await quick.stream("GET", f"{thread.url()}/events?follow=false&token={shared}"))
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", quick.edges[0].url.split(":")[2]
        )
        writer.write(f"GET /?token={shared} \x01 HTTP/1.1\r\n\r\n".encode())
        assert b" 400 " in await reader.readline()
        writer.close()
        quick.edges[0].signal(15)
        await quick.edges[0].exited()
        assert b"/events" in collector.raw
        for secret in (token[-20:], shared[-20:]):
            assert secret not in quick.logs() and secret.encode() not in collector.raw


@pytest.mark.parametrize(
    ("claims", "admin"),
    [
        ({"client_id": "app"}, False),
        ({"azp": "app", "nbf": 5}, False),
        ({"aud": ["other", "app"], "realm": {"roles": ["ops"]}}, True),
        ({"aud": "other", "azp": "app"}, None),
        ({"client_id": "other"}, None),
        ({}, None),
        ({"aud": "app", "nbf": 600}, None),
    ],
)
async def test_tokens_as_providers_make_them(claims, admin):
    """`admin` is None for a token that is refused."""
    secret = "s" * 32
    settings = EdgeSettings(
        jwt_secret=secret, jwt_audience="app", admin_claim="realm.roles", admin_scope="ops"
    )
    claims = claims | {"sub": "ann", "nbf": int(time.time()) + claims.get("nbf", 0)}
    verifying = Jwts(settings).verify(jwt.encode(claims, secret))
    if admin is None:
        with pytest.raises(Refusal, match="not valid"):
            await verifying
    else:
        assert (await verifying).admin is admin


async def test_only_listed_origins_may_send_cookies(quick):
    await quick.start(workers=0, edge=("--cors-origins", "https://a.example,*"))
    for origin, credentials in (("https://a.example", "true"), ("https://b.example", None)):
        answer = await quick.request("GET", quick.edges[0].url + "/agents", {"Origin": origin})
        assert answer.headers["Access-Control-Allow-Origin"] == origin
        assert answer.headers.get("Access-Control-Allow-Credentials") == credentials

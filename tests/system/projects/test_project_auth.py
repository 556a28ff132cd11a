"""A project's own `auth` and `http` hold on an edge."""

import json
import shutil
from contextlib import suppress

import aiohttp
import pytest

from runwire_edge.access.metadata_filter import MetadataFilter
from tests.support.official import user
from tests.support.processes import eventually, free_port, runwire
from tests.support.projects import TEAMS
from tests.support.script import said
from tests.support.sdk import API
from tests.support.stack import Stack


@pytest.fixture(scope="module")
async def served(tmp_path_factory, node, fork_server):
    async with Stack(tmp_path_factory.mktemp("teams"), node, fork_server) as stack:
        await stack.start(workers=0, edge=("--project", TEAMS, "--client-keys", "*", *API))
        await stack.add_worker(TEAMS)
        yield stack


@pytest.fixture
async def teams(served, official):
    yield served
    await served.close_streams()
    served.headers = {}


def sign_in(stack, token, **headers):
    stack.headers = {"Authorization": f"Bearer {token}", **headers}


async def statuses(thread, run_id):
    """The status of each route of a thread, with DELETE last."""
    stack, kit = thread.stack, f"{thread.stack.edges[0].url}/copilotkit/agent/notes"
    reads = ("", "/runs", f"/runs/{run_id}", f"/runs/{run_id}/events", "/events?follow=false")
    found = [await thread.request("GET", path) for path in reads]
    found.append(await thread.request("POST", "/tokens"))
    found += [
        await stack.request("POST", url, json=thread.body("hi"))
        for url in (thread.runs_url(), f"{kit}/run")
    ]
    found.append(await thread.request("POST", f"/runs/{run_id}/abort"))
    found.append(await stack.request("POST", f"{kit}/stop/{thread.id}"))
    connected = await stack.request("POST", f"{kit}/connect", json=thread.body())
    found.append(await thread.request("DELETE"))
    return [response.status for response in found], b"dog" in str(connected.body).encode()


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("nobody", ([401] * 11, False)),
        ("blue-bob", ([404] * 11, False)),
        ("red-guest", ([200] * 5 + [201] + [403] * 5, True)),
        ("red-eve", ([200] * 5 + [201] + [200] * 4 + [204], True)),
    ],
)
async def test_the_handlers_decide_on_every_route(teams, token, expected):
    sign_in(teams, "red-ann")
    thread = teams.thread("notes")
    run = await thread.run("my dog")
    sign_in(teams, token)
    assert await statuses(thread, run.id) == expected


async def test_a_listing_has_full_pages_of_the_teams_threads_only(teams):
    mine = []
    for number in range(12):
        sign_in(teams, f"pink-{number}" if number % 4 == 0 else "grey-x")
        await (thread := teams.thread("notes")).run("hi")
        mine += [thread.id] * (number % 4 == 0)
    sign_in(teams, "pink-guest")
    url = f"{teams.edges[0].url}/agents/notes/threads?limit=2"
    first = (await teams.request("GET", url)).body
    second = (await teams.request("GET", f"{url}&cursor={first['nextCursor']}")).body
    assert [[t["threadId"] for t in page["threads"]] for page in (first, second)] == [
        mine[:0:-1],
        mine[:1],
    ]


async def test_a_client_cannot_claim_another_team_or_wait_for_its_thread(teams):
    thread = teams.thread("notes")
    sign_in(teams, "blue-bob")
    waiting = await thread.watch()
    sign_in(teams, "red-ann")
    await thread.run("my dog", forwardedProps={"config": {"metadata": {"team": "blue"}}})
    assert (await thread.get())["metadata"]["team"] == "red"
    assert (await waiting.ended()).events == []


async def test_the_graph_gets_the_user_its_memory_and_the_listed_headers(teams):
    sign_in(teams, "red-mem", **{"X-Desk": "north", "X-Desk-Secret": "1", "X-Other": "2"})
    tab = teams.thread("notes").tab()
    for text in ("a dog", "a car", "my pet?"):
        run = await tab.run(text)
    assert said(run.messages) == ["red red ['north']"] * 2 + ["a dog"]
    sign_in(teams, "red-other")
    assert said((await teams.thread("notes").tab().run("my pet?")).messages) == ["nothing"]


async def test_refusals_and_failures_of_authenticate(teams):
    url = teams.edges[0].url + "/agents"
    refused = await teams.request("GET", url)
    assert (refused.status, refused.body["error"]["message"]) == (401, "Who are you?")
    assert refused.headers["X-Sign-In"] == "/login"
    crashed = await teams.request("GET", url, {"Authorization": "Bearer crash"})
    assert crashed.status == 500 and "secret" not in str(crashed.body)


async def test_cookies_work_only_from_a_listed_origin(teams):
    url, cookie = teams.edges[0].url + "/agents", {"Cookie": "session=red-ann"}
    listed = await teams.request("GET", url, cookie | {"Origin": "https://app.example"})
    assert (listed.status, listed.headers["Access-Control-Allow-Credentials"]) == (200, "true")
    assert (
        await teams.request("GET", url, cookie | {"Origin": "https://other.example"})
    ).status == 403
    preflight = await teams.request("OPTIONS", url, {"Origin": "https://app.example"})
    assert (preflight.status, preflight.headers["Access-Control-Max-Age"]) == (204, "5")


async def test_the_projects_application_is_served_beside_ours(teams):
    url = teams.edges[0].url
    greeted = await teams.request("POST", url + "/greet?name=a%26b", json={"n": 1})
    assert greeted.body == ["hello", "a&b", {"n": 1}]
    assert len(greeted.headers.getall("Set-Cookie")) == 2
    assert (await teams.request("GET", url + "/count")).body == b"12"
    assert [(await teams.request("GET", url + path)).status for path in ("/broken", "/greet")] == [
        500,
        405,
    ]
    async with teams.http.ws_connect(url + "/echo") as socket:
        await socket.send_str("hi")
        assert await socket.receive_str() == "hi"


async def test_its_middleware_guards_our_routes_too(teams):
    sign_in(teams, "red-ann")
    thread = teams.thread("notes")
    assert (await thread.run("hi")).response.headers["X-Seen"] == "yes"
    blocked = await teams.request(
        "POST", thread.runs_url(), {"X-Blocked": "1"}, json=thread.body("no")
    )
    assert (blocked.status, blocked.body, len((await thread.get())["runs"])) == (418, b"blocked", 1)


async def test_its_middleware_can_tell_authenticate_who_calls(teams):
    teams.headers = {"X-Token": "red-ann"}
    assert (await teams.thread("notes").run("hi")).outcome == "success"


async def test_it_replaces_a_route_of_the_langgraph_api(teams):
    sign_in(teams, "red-ann")
    await (thread := teams.thread("notes")).run("hi")
    url = f"{teams.edges[0].url}/threads"
    pruned = await teams.request("POST", f"{url}/prune", json={"thread_ids": [thread.id]})
    assert (pruned.status, (await teams.request("GET", f"{url}/{thread.id}")).status) == (403, 200)


@pytest.mark.parametrize(
    "body",
    [{"messages": [user("FORBIDDEN"), user("hi")]}, {"state": {"note": "FORBIDDEN"}}],
    ids=["an earlier message", "the state"],
)
async def test_a_handler_sees_all_of_an_input(teams, body):
    sign_in(teams, "red-ann")
    thread = teams.thread("notes")
    refused = await teams.request("POST", thread.runs_url(), json=thread.body("hi") | body)
    assert refused.status == 403


@pytest.mark.slow
async def test_runwire_dev_applies_the_project_and_reloads_it(own):
    folder, port = shutil.copytree(TEAMS, own.folder / "teams"), free_port()
    config = json.loads((folder / "langgraph.json").read_text())
    config["http"]["enable_custom_route_auth"] = True
    (folder / "langgraph.json").write_text(json.dumps(config))
    dev = runwire(own.folder, "dev", "--port", port, cwd=folder)

    async def status(token):
        with suppress(aiohttp.ClientError):
            headers = {"Authorization": f"Bearer {token}"}
            return (await own.request("GET", f"http://127.0.0.1:{port}/count", headers)).status

    try:
        await dev.says("Runwire is ready")
        assert [await status(token) for token in ("red-ann", "nobody")] == [200, 401]
        url, red = f"http://127.0.0.1:{port}", {"Authorization": "Bearer red-ann"}
        await own.request("POST", f"{url}/threads", red, json={})
        counts = [
            (await own.request("GET", f"{url}/mine", headers)).body
            for headers in (red, {"Authorization": "Bearer blue-bob"})
        ]
        assert counts == [1, 0]
        code = folder / "security.py"
        code.write_text(code.read_text().replace('"-" not in token', "True"))

        async def is_refused():
            return await status("red-ann") == 401

        await eventually(is_refused, 60)
        assert "lifespan ended" in dev.output
    finally:
        dev.popen.terminate()
        await dev.exited()


@pytest.mark.parametrize(
    ("conditions", "matches"),
    [
        ({}, True),
        ({"owner": "ann", "tags": {"$contains": "a"}}, True),
        ({"tags": {"$contains": ["b", "a"]}}, True),
        ({"$or": [{"owner": "bob"}, {"owner": {"$eq": "ann"}}]}, True),
        ({"tags": {"$contains": ["a", "c"]}}, False),
        ({"owner": {"$contains": "a"}}, False),
        ({"missing": None}, False),
    ],
)
def test_filters(conditions, matches):
    assert MetadataFilter(conditions).matches({"owner": "ann", "tags": ["a", "b"]}) is matches


def test_an_unknown_operator_is_an_error():
    with pytest.raises(ValueError, match="unknown operator"):
        MetadataFilter({"owner": {"$ne": "ann"}})

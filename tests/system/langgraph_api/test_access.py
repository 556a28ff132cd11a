"""Who may do what on the LangGraph API."""

import pytest
from langgraph_sdk import errors

from tests.support.access import SECRET, as_user, with_token
from tests.support.projects import TEAMS
from tests.support.script import call, script
from tests.support.sdk import API, SERVED, saying, sdk_for


def thread_routes(thread_id, run_id):
    thread, run = f"/threads/{thread_id}", f"/threads/{thread_id}/runs/{run_id}"
    reads = [thread + rest for rest in ("", "/state", "/history", "/runs", "/stream")]
    reads += [run + rest for rest in ("", "/join", "/stream")]
    posts = ("/copy", "/state", "/history", "/runs", "/runs/wait", "/runs/stream", "/stream/events")
    return [
        *(("GET", path) for path in reads),
        *(("POST", thread + rest) for rest in posts),
        *(("POST", run + "/cancel"), ("PATCH", thread), ("DELETE", run), ("DELETE", thread)),
    ]


async def statuses(stack, routes, agent):
    body = {"assistant_id": agent, "if_not_exists": "create", "channels": ["values"]}
    url = stack.edges[0].url
    bodies = ((how, path, {} if path.endswith("/history") else body) for how, path in routes)
    return {(await stack.request(how, url + path, json=sent)).status for how, path, sent in bodies}


async def test_a_thread_is_its_users_alone(quick):
    quick.env |= {"RUNWIRE_JWT_SECRET": SECRET, "RUNWIRE_API_KEYS": "ops:k2:admin"}
    await quick.start(workers=0, edge=API)
    await quick.add_worker(*SERVED)
    ann, bob = sdk_for(as_user(quick, "ann")), sdk_for(as_user(quick, "bob"))
    async with ann, bob, sdk_for(with_token(quick, "k2")) as admin:
        await ann.threads.create(thread_id="anns")
        with pytest.raises(errors.NotFoundError):
            await bob.runs.create("anns", "steps", if_not_exists="create")
        run = await ann.runs.create("anns", "steps", input={"asks": True})
        await ann.runs.join("anns", run["run_id"])
        routes = thread_routes("anns", run["run_id"])
        assert await statuses(quick, routes, "steps") == {401}
        assert await statuses(as_user(quick, "bob"), routes, "steps") == {404}
        assert [await one.threads.count() for one in (ann, bob, admin)] == [1, 0, 1]
        for forbidden in (
            bob.store.search_items([]),
            bob.assistants.create("steps"),
            bob.crons.create("steps", schedule="0 0 * * *"),
        ):
            with pytest.raises(errors.PermissionDeniedError):
                await forbidden
        assert await admin.store.search_items([]) == {"items": []}
        values = await ann.runs.wait(None, "caller", input=saying(script(call("whoami"))))
        assert values["messages"][2]["content"] == "ann sees 1"
        values = await bob.runs.wait(None, "caller", input=saying(script(call("whoami"))))
        assert values["messages"][2]["content"] == "bob sees 0"


async def test_a_projects_handlers_hold(quick):
    await quick.start(workers=0, edge=("--project", TEAMS, *API))
    await quick.add_worker(TEAMS)
    ann, bob = sdk_for(with_token(quick, "red-ann")), sdk_for(with_token(quick, "red-bob"))
    async with ann, bob, sdk_for(with_token(quick, "red-guest")) as guest:
        made = await ann.threads.create(thread_id="shared")
        assert made["metadata"] == {"team": "red"}
        run = await bob.runs.create("shared", "notes", input=saying("hi"))
        await guest.runs.join("shared", run["run_id"])
        with pytest.raises(errors.PermissionDeniedError):
            await guest.runs.create("shared", "notes", input=saying("hi"))
        with pytest.raises(errors.PermissionDeniedError):
            await ann.store.search_items([])
        assert (await ann.crons.search(), await ann.crons.count()) == ([], 0)
    routes = thread_routes("shared", run["run_id"])
    assert await statuses(with_token(quick, "blue-eve"), routes, "notes") == {404}


async def test_an_exceptions_text_stays_on_the_server(quick):
    await quick.start(workers=0, edge=API)
    await quick.add_worker(*SERVED)
    body = {"assistant_id": "plain", "input": saying(script(call("explode")))}
    body |= {"if_not_exists": "create", "stream_mode": ["debug", "tasks", "events", "tools"]}
    url = quick.edges[0].url + "/threads/t"
    seen = [(await quick.request("POST", url + "/runs/stream", json=body)).body]
    seen += [(await quick.request("GET", url + path)).body for path in ("", "/state", "/history")]
    assert b"event: error" in seen[0] and "sk-12345" not in str(seen)

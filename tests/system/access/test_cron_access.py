"""A cron runs as whoever changed it last, and a change is checked as a new cron is."""

import pytest

from tests.support.access import SECRET, as_user
from tests.support.guarded import ok, send, signed_in
from tests.support.processes import eventually
from tests.support.sdk import saying
from tests.support.webhooks import Receiver

CRON = {"assistant_id": "echo", "input": saying("hi"), "schedule": "0 0 1 1 *"}


@pytest.fixture
def project():
    """It has no handler for crons, so one that has no thread is open to all users."""
    return "threads"


async def test_whoever_changes_a_cron_becomes_its_user(deployment):
    ann, bob = signed_in(deployment, "ann"), signed_in(deployment, "bob")
    own = CRON | {"context": {"user_id": "ann"}}
    path = (
        f"/runs/crons/{(await ok(ann, 'POST', '/runs/crons', own, **{'X-Org': 'anns'}))['cron_id']}"
    )
    async with Receiver() as receiver:
        change = {"webhook": receiver.url, "schedule": "* * * * * *"}
        assert (await ok(bob, "PATCH", path, change, **{"X-Org": "bobs"}))["user_id"] == "bob"
        [first, *_] = await receiver.bodies(1)
        await ok(bob, "DELETE", path)
    options = first["values"]["seen"]["configurable"]
    assert [options[key] for key in ("langgraph_auth_user_id", "user_id", "x-org")] == [
        "bob",
        "bob",
        "bobs",
    ]


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"context": {"user_id": "bob"}}, 403),
        ({"config": {"configurable": {"user_id": "bob"}}}, 403),
        ({"input": {"n": 1 << 64}}, 422),
        ({"webhook": "/relative"}, 422),
        ({"config": {"recursion_limit": "many"}}, 422),
        ({"metadata": {"large": "x" * 70_000}}, 413),
        ({"assistant_id": "missing"}, 422),
    ],
)
async def test_a_change_has_the_checks_of_a_new_cron(deployment, fields, status):
    ann = signed_in(deployment, "ann")
    cron = await ok(ann, "POST", "/runs/crons", CRON)
    path = f"/runs/crons/{cron['cron_id']}"
    assert (await send(ann, "POST", "/runs/crons", CRON | fields)).status == status
    assert (await send(ann, "PATCH", path, fields)).status == status
    assert await ok(ann, "GET", path) == cron


async def test_a_cron_on_a_thread_is_counted_only_for_its_readers(deployment):
    ann, bob = signed_in(deployment, "ann"), signed_in(deployment, "bob")
    named = {"thread_id": (await ok(ann, "POST", "/threads"))["thread_id"]}
    await ok(ann, "POST", f"/threads/{named['thread_id']}/runs/crons", CRON)
    assert [await ok(user, "POST", "/runs/crons/count", named) for user in (ann, bob)] == [1, 0]


async def test_a_cron_that_gets_another_user_forgets_its_last_run(quick):
    await quick.start(edge=("--langgraph-api", "--jwt-secret", SECRET))
    ann, bob = (as_user(quick, name, scope="runwire:admin") for name in ("ann", "bob"))
    cron = await ok(
        ann, "POST", "/runs/crons", CRON | {"assistant_id": "deep", "schedule": "* * * * * *"}
    )
    path = f"/runs/crons/{cron['cron_id']}"

    async def last_run():
        return (await ok(ann, "POST", "/runs/crons/search", {"select": ["last_run"]}))[0][
            "last_run"
        ]

    await eventually(last_run)
    await ok(ann, "PATCH", path, {"enabled": False})
    assert await last_run()
    await ok(bob, "PATCH", path, {"enabled": False})
    assert await last_run() is None

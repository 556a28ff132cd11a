"""A user's tokens of a day are counted across edges, and outlive their threads."""

import re
from datetime import UTC, datetime, timedelta

from tests.support.access import SECRET, as_user
from tests.support.script import call, script


async def test_the_run_that_crosses_the_limit_finishes_and_the_next_is_refused(quick):
    await quick.start(edges=2, edge=("--jwt-secret", SECRET, "--daily-tokens", 30))
    ann, bob = as_user(quick, "ann"), as_user(quick, "bob")
    first, second = ann.thread(), ann.thread()
    await first.run("12 tokens")
    await first.delete()
    body = second.body(script(call("echo", text="x"), "24 more"))
    assert (await second.run(edge=1, **body)).outcome == "success"
    for edge in (0, 1):
        refused = await ann.request("POST", second.runs_url(edge), json=second.body("more"))
        midnight = datetime.now(UTC).date() + timedelta(days=1)
        assert refused.status == 429 and 0 < int(refused.headers["Retry-After"]) <= 86_400
        assert re.search(f"36 tokens.*{midnight}T00:00:00Z", refused.body["error"]["message"])
    assert (await second.run(**body)).outcome == "success", "a repeat is not a new run"
    assert (await bob.thread().run("hello")).outcome == "success"


async def test_a_run_that_an_edge_ends_counts_too(quick):
    await quick.start(edge=("--daily-tokens", 5))
    thread = quick.thread()
    run = await thread.post(script(call("wait", gate="g")))
    await run.until("STEP_FINISHED")
    quick.workers[0].kill()
    await thread.abort(run.id)
    await run
    assert (await quick.request("POST", thread.runs_url(), json=thread.body("more"))).status == 429

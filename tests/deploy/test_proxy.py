"""An edge on its defaults, behind an nginx that nobody has set up for streams."""

import asyncio

from tests.deploy.nginx import start_nginx
from tests.harness.script import call, script

# By default nginx buffers a response, and gives up on one that is silent for 60 s.
SITE = "server { listen ${LISTEN}; access_log off; location / { proxy_pass %s; } }"


async def test_a_tool_that_is_silent_for_90_seconds_keeps_its_streams(own, program):
    await own.start()
    own.edges = [await start_nginx(own, program("nginx"), SITE % own.edges[0].url)]
    thread = own.thread()
    run = thread.tab().run(script(call("wait", gate="g")))
    await thread.at_gate("g")
    raw = await thread.watch(f"/runs/{run.id}/events")
    await raw.until("TOOL_CALL_END")

    await asyncio.sleep(90)
    thread.ledger.open("g")

    assert (await run).events == (await raw).events
    assert await thread.status(run.id) == "success"

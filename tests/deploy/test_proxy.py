"""An edge behind an nginx that nobody has set up for streams."""

from runwire.settings import EdgeSettings
from tests.deploy.nginx import start_nginx
from tests.support.processes import eventually
from tests.support.script import call, script

# By default nginx buffers a response, and gives up on one that is silent for 60 s.
NGINX_TIMEOUT, SHORT_TIMEOUT = 60, 2
SITE = (
    "server { listen ${LISTEN}; access_log off;"
    f" location / {{ proxy_pass %s; proxy_read_timeout {SHORT_TIMEOUT}s; }} }}"
)


async def test_a_tool_that_is_silent_for_longer_than_the_timeout_keeps_its_streams(own, program):
    """The proxy's timeout and the edge's default keep-alive are shortened by the same factor."""
    keepalive = EdgeSettings().keepalive * SHORT_TIMEOUT / NGINX_TIMEOUT
    await own.start(edge=("--keepalive", keepalive))
    own.edges = [await start_nginx(own, program("nginx"), SITE % own.edges[0].url)]
    thread = own.thread()
    run = thread.tab().run(script(call("wait", gate="g")))
    await thread.at_gate("g")
    raw = await thread.watch(f"/runs/{run.id}/events")
    await raw.until("TOOL_CALL_END")

    await eventually(lambda: raw.comments * keepalive > 1.5 * SHORT_TIMEOUT)
    thread.ledger.open("g")

    assert (await run).events == (await raw).events
    assert await thread.status(run.id) == "success"
